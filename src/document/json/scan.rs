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

/// Looks for quotes alone, since markup is full of other escapes. One behind an odd number of backslashes is escaped.
fn string_end(json: &[u8], start: usize) -> usize {
    let inner = &json[start + 1..];
    let closes = |&at: &usize| inner[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0;
    memchr::memchr_iter(b'"', inner).find(closes).map_or(json.len(), |at| start + at + 2)
}

/// Each bracket outside strings, with the depth after it.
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

/// A copy for the grammar check, with an empty list in the place of each `NaN` and `Infinity`, which Python
/// writes and reads. `None` if there are none. Unlike the rest of this file, it takes unchecked bytes.
pub fn without_non_finite(json: &[u8]) -> Option<Vec<u8>> {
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
    let could_be = memchr::memchr2_iter(b'{', b'[', json).nth(limit).is_some();
    could_be && brackets(json, 0).any(|(_, depth)| depth > limit)
}

/// The members of an object, each with its quoted name, or the items of a list. A scalar has none.
pub fn children(json: &[u8]) -> impl Iterator<Item = (Option<&[u8]>, &[u8])> {
    let mut at = if matches!(json[0], b'{' | b'[') { 1 } else { json.len() };
    let mut take = move || {
        let start = next_token(json, at);
        if matches!(json.get(start), None | Some(b'}' | b']')) {
            return None;
        }
        at = value_end(json, start);
        Some(&json[start..at])
    };
    std::iter::from_fn(move || {
        let name = if json[0] == b'{' { Some(take()?) } else { None };
        Some((name, take()?))
    })
}

/// The contents of a quoted string. A lone surrogate keeps its number, as bytes that are not valid UTF-8.
pub fn unescape(quoted: &[u8]) -> Cow<'_, [u8]> {
    let inner = &quoted[1..quoted.len() - 1];
    if memchr::memchr(b'\\', inner).is_none() { inner.into() } else { with_unescaped(quoted, <[u8]>::to_vec).into() }
}

/// The same without a second copy, for a string that may be most of the body.
pub fn with_unescaped<T>(quoted: &[u8], mut read: impl FnMut(&[u8]) -> T) -> T {
    let mut parser = serde_json::Deserializer::from_slice(quoted);
    let result = serde::Deserializer::deserialize_bytes(&mut parser, Reader(&mut read));
    result.unwrap_or_else(|_| read(&quoted[1..quoted.len() - 1]))
}

struct Reader<F>(F);

impl<T, F: FnOnce(&[u8]) -> T> serde::de::Visitor<'_> for Reader<F> {
    type Value = T;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<T, E> {
        Ok(self.0(bytes))
    }
}
