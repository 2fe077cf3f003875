//! Finds the JSON in an answer, after the notices that PHP may print before it.

use bytes::Bytes;
use serde::de::IgnoredAny;

use super::{Json, strip_bom};

/// Each candidate may cost a walk over the whole answer.
const MOST_CANDIDATES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoJson {
    /// JSON begins, and the answer ends before it does.
    CutOff,
    Other,
}

impl Json {
    /// The value that ends `bytes`. A value within an unfinished one is never taken for it.
    pub fn parse_after_noise(bytes: &Bytes) -> Result<Self, NoJson> {
        if let Ok(json) = Self::parse(bytes) {
            return Ok(json);
        }
        let beginning = bytes.len() - strip_bom(bytes).trim_ascii_start().len();
        let mut from = beginning;
        for _ in 0..MOST_CANDIDATES {
            let mut brackets = memchr::memchr2_iter(b'{', b'[', &bytes[from..]).map(|offset| from + offset);
            let Some(start) = brackets.find(|&at| may_begin_json(bytes, at, beginning)) else { break };
            if let Ok(json) = Self::parse(&bytes.slice(start..)) {
                return Ok(json);
            }
            let mut values = serde_json::Deserializer::from_slice(&bytes[start..]).into_iter::<IgnoredAny>();
            from = match values.next() {
                Some(Ok(_)) => start + values.byte_offset(),
                Some(Err(error)) if !error.is_eof() && start != beginning => start + 1,
                _ => return Err(NoJson::CutOff),
            };
        }
        Err(NoJson::Other)
    }
}

fn may_begin_json(bytes: &[u8], at: usize, beginning: usize) -> bool {
    let next = || bytes[at + 1..].trim_ascii_start().first();
    // The `[]` that ends "expected string[]" is part of an error message, and must not pass for an empty list.
    let follows_notice = || at == beginning || matches!(bytes[at - 1], b'\n' | b'>' | b'.' | b'0'..=b'9');
    match bytes[at] {
        b'{' => matches!(next(), None | Some(b'"')),
        b'[' => matches!(next(), None | Some(b'{' | b']')) && follows_notice(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notices_are_skipped_and_a_part_never_passes_for_the_whole() {
        let notice = "<br />\n<b>Notice</b>: Undefined index [0] in {main} on line <b>3</b><br />\n";
        for (answer, expected) in [
            (format!("{notice}{{\"id\":7}}"), Ok("{\"id\":7}")),
            (format!("{notice}{{\n  \"id\": 7\n}}\n"), Ok("{\n  \"id\": 7\n}")),
            (format!("{notice}[{{\"id\":7}}]"), Ok("[{\"id\":7}]")),
            (format!("{notice}[]"), Ok("[]")),
            ("{\"debug\":{\"a\":1}}\n{\"id\":7}".into(), Ok("{\"id\":7}")),
            ("{\"id\":1,\"author\":{\"id\":7}".into(), Err(NoJson::CutOff)),
            ("{\"id\":NaN,\"author\":{\"id\":7}".into(), Err(NoJson::CutOff)),
            (format!("{notice}{{\"id\":1,\"author\":{{\"id\":7}}"), Err(NoJson::CutOff)),
            (format!("{notice}[{{\"id\":1}}"), Err(NoJson::CutOff)),
            ("Fatal error: expected string[]".into(), Err(NoJson::Other)),
        ] {
            let read = Json::parse_after_noise(&answer.clone().into()).map(|json| json.bytes().clone());
            assert_eq!(read, expected.map(Bytes::from), "{answer}");
        }
    }
}
