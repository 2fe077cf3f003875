//! Steps over JSON whose grammar has been checked already.

use std::borrow::Cow;

/// The position of the first byte from `at` on that is neither white space nor a separator.
pub fn next_token(json: &[u8], mut at: usize) -> usize {
    while matches!(json.get(at), Some(b' ' | b'\t' | b'\r' | b'\n' | b',' | b':')) {
        at += 1;
    }
    at
}

/// The position just past the value that starts at `start`.
pub fn value_end(json: &[u8], start: usize) -> usize {
    match json[start] {
        b'"' => string_end(json, start),
        b'{' | b'[' => brackets(json, start).find(|&(_, depth)| depth == 0).map_or(json.len(), |(at, _)| at + 1),
        _ => {
            let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.');
            start + json[start..].iter().take_while(is_part).count()
        }
    }
}

/// Searches only for quotes, since markup is full of backslashes. A quote after an odd number of them is escaped.
fn string_end(json: &[u8], start: usize) -> usize {
    let inner = &json[start + 1..];
    let is_unescaped = |&at: &usize| inner[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0;
    memchr::memchr_iter(b'"', inner).find(is_unescaped).map_or(json.len(), |at| start + at + 2)
}

/// The position of each bracket outside strings, with the depth after it.
fn brackets(json: &[u8], mut at: usize) -> impl Iterator<Item = (usize, usize)> {
    let mut depth = 0;
    std::iter::from_fn(move || {
        loop {
            match json.get(at)? {
                b'"' => {
                    at = string_end(json, at);
                    continue;
                }
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {
                    at += 1;
                    continue;
                }
            }
            at += 1;
            return Some((at - 1, depth));
        }
    })
}

/// Python writes and reads `NaN` and `Infinity`, which `serde_json` refuses. This returns a copy for the grammar check
/// with an empty list in place of each, or `None` if there are none. It alone in this file takes unchecked bytes.
pub fn mask_non_finite(json: &[u8]) -> Option<Vec<u8>> {
    const WORDS: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];

    let (mut copy, mut at) = (None, 0);
    while at < json.len() {
        if json[at] == b'"' {
            at = string_end(json, at);
        } else if let Some(word) = WORDS.iter().find(|word| json[at..].starts_with(word)) {
            let list = &mut copy.get_or_insert_with(|| json.to_vec())[at..at + word.len()];
            list.fill(b' ');
            (list[0], list[word.len() - 1]) = (b'[', b']');
            at += word.len();
        } else {
            at += 1;
        }
    }
    copy
}

pub fn is_deeper_than(json: &[u8], limit: usize) -> bool {
    let has_enough_brackets = memchr::memchr2_iter(b'{', b'[', json).nth(limit).is_some();
    has_enough_brackets && brackets(json, 0).any(|(_, depth)| depth > limit)
}

/// The members of an object, each with its quoted name, or the items of a list. A scalar has no children.
pub fn children(json: &[u8]) -> impl Iterator<Item = (Option<&[u8]>, &[u8])> {
    let mut at = if matches!(json[0], b'{' | b'[') { 1 } else { json.len() };
    let mut next_value = move || {
        let start = next_token(json, at);
        if matches!(json.get(start), None | Some(b'}' | b']')) {
            return None;
        }
        at = value_end(json, start);
        Some(&json[start..at])
    };
    std::iter::from_fn(move || {
        let name = if json[0] == b'{' { Some(next_value()?) } else { None };
        Some((name, next_value()?))
    })
}

/// The contents of a quoted string. A lone surrogate keeps its number, as bytes that are not valid UTF-8.
pub fn unescape(quoted: &[u8]) -> Cow<'_, [u8]> {
    let inner = &quoted[1..quoted.len() - 1];
    if memchr::memchr(b'\\', inner).is_none() { inner.into() } else { with_unescaped(quoted, <[u8]>::to_vec).into() }
}

/// Like `unescape`, but lends the contents to `read`. That saves a copy of a string that may be most of the body.
pub fn with_unescaped<T>(quoted: &[u8], mut read: impl FnMut(&[u8]) -> T) -> T {
    let mut parser = serde_json::Deserializer::from_slice(quoted);
    let result = serde::Deserializer::deserialize_bytes(&mut parser, BytesVisitor(&mut read));
    result.unwrap_or_else(|_| read(&quoted[1..quoted.len() - 1]))
}

struct BytesVisitor<F>(F);

impl<T, F: FnOnce(&[u8]) -> T> serde::de::Visitor<'_> for BytesVisitor<F> {
    type Value = T;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<T, E> {
        Ok(self.0(bytes))
    }
}
