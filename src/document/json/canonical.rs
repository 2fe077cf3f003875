//! The canonical form of JSON. Member order, white space and escapes do not change it; list order and digits do.

use blake3::Hasher;

use super::{Json, child_name, scan};
use crate::document::{
    FieldPath, PathStep,
    canonical::{CanonicalObject, push_string},
};

/// A list with a longer canonical form is reduced to its digest. The form of `[{},{},...]` is eleven times its text.
const MAX_INLINE_LIST: usize = 64 * 1024;

impl Json {
    /// Appends the canonical form, leaving out the `ignored` fields.
    pub fn canonicalize(&self, ignored: &[&FieldPath], out: &mut Vec<u8>) {
        let ignored: Vec<_> = ignored.iter().map(|path| path.steps()).collect();
        push_value(&self.bytes, 0, &ignored, out);
    }
}

/// Appends the value at `start` and returns its end. It reads the bytes once, however deep the nesting.
fn push_value(json: &[u8], start: usize, ignored: &[&[PathStep]], out: &mut Vec<u8>) -> usize {
    match json[start] {
        b'{' => push_object(json, start, ignored, out),
        b'[' => push_list(json, start, ignored, out),
        first => {
            let end = scan::value_end(json, start);
            if first == b'"' {
                scan::with_unescaped(&json[start..end], |text| push_string(out, text));
            } else {
                out.push(b'#');
                out.extend_from_slice(&json[start..end]);
                out.push(b';');
            }
            end
        }
    }
}

fn push_object(json: &[u8], start: usize, ignored: &[&[PathStep]], out: &mut Vec<u8>) -> usize {
    let mut members = CanonicalObject::begin(out);
    let mut at = scan::next_token(json, start + 1);
    while json[at] != b'}' {
        let name_end = scan::value_end(json, at);
        let name = scan::unescape(&json[at..name_end]);
        let (value, from) = (scan::next_token(json, name_end), out.len());
        let end = match ignored_below(ignored, &name) {
            Some(below) => {
                let end = push_value(json, value, &below, out);
                members.add(name, from, out);
                end
            }
            None => scan::value_end(json, value),
        };
        at = scan::next_token(json, end);
    }
    members.finish(out);
    at + 1
}

fn push_list(json: &[u8], start: usize, ignored: &[&[PathStep]], out: &mut Vec<u8>) -> usize {
    let (from, mut hasher) = (out.len(), None);
    out.push(b'[');
    let mut at = scan::next_token(json, start + 1);
    let mut index = 0;
    while json[at] != b']' {
        let below =
            if ignored.is_empty() { Some(Vec::new()) } else { ignored_below(ignored, &child_name(None, index)) };
        let end = match below {
            Some(below) => push_value(json, at, &below, out),
            None => scan::value_end(json, at),
        };
        at = scan::next_token(json, end);
        index += 1;
        if out.len() - from > MAX_INLINE_LIST {
            hash_list(&mut hasher, from, out);
        }
    }
    out.push(b']');
    if hasher.is_some() {
        let digest = hash_list(&mut hasher, from, out).finalize();
        out.push(b'L');
        out.extend_from_slice(digest.as_bytes());
    }
    at + 1
}

/// Moves `out[from..]` into the list's hash. It is not inlined, to keep the large hasher out of recursive frames.
#[inline(never)]
fn hash_list<'a>(hasher: &'a mut Option<Box<Hasher>>, from: usize, out: &mut Vec<u8>) -> &'a Hasher {
    let hasher = hasher.get_or_insert_default().update(&out[from..]);
    out.truncate(from);
    hasher
}

/// The ignored paths inside the child `name`, or `None` if the child itself is ignored.
fn ignored_below<'a>(ignored: &[&'a [PathStep]], name: &[u8]) -> Option<Vec<&'a [PathStep]>> {
    let mut below = Vec::new();
    for (step, rest) in ignored.iter().filter_map(|path| path.split_first()) {
        if step.matches(name) {
            if rest.is_empty() {
                return None;
            }
            below.push(rest);
        }
    }
    Some(below)
}
