//! Reads named fields out of JSON and forms, straight from the bytes.

mod content_type;
pub mod encoding;
mod form;
mod json;
mod multipart;
mod path;

pub use content_type::ContentType;
pub use form::Form;
pub use json::Json;
pub use path::{FieldPath, Step};

/// What stands at a field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Field {
    Null,
    /// A string, or a number or boolean as it was written.
    Text(String),
    /// A string that is not valid Unicode, repaired. Two different ones can repair to the same text.
    Garbled(String),
    /// An object, a list or an uploaded file.
    Compound,
}

impl Field {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        match std::str::from_utf8(bytes) {
            Ok(text) => Self::Text(text.to_owned()),
            Err(_) => Self::Garbled(String::from_utf8_lossy(bytes).into_owned()),
        }
    }

    /// The text, unless there is none or it is blank.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Garbled(text) if !text.trim().is_empty() => Some(text),
            _ => None,
        }
    }

    pub fn is_present(&self) -> bool {
        *self == Self::Compound || self.text().is_some()
    }
}

/// Text as keys and comparisons see it: trimmed, in Unicode NFC.
pub fn normalize(text: &str) -> String {
    use unicode_normalization::UnicodeNormalization;
    let text = text.trim();
    if text.is_ascii() { text.to_owned() } else { text.nfc().collect() }
}

/// Appends `bytes` behind their length, so that two neighbours cannot run together.
pub fn push_prefixed(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(&(bytes.len() as u64).to_le_bytes());
    out.extend_from_slice(bytes);
}

/// The canonical form of objects and forms: members sorted by name, repeated names in their order.
/// Stored fingerprints depend on it, so it must never change.
struct Members<'a> {
    start: usize,
    spans: Vec<(std::borrow::Cow<'a, [u8]>, std::ops::Range<usize>)>,
    /// Boxed, because a hasher in each frame of deep nesting would overflow the stack.
    earlier_runs: Option<Box<blake3::Hasher>>,
}

impl<'a> Members<'a> {
    /// Members are sorted in runs of this many, since sorting millions would take many times the body's memory.
    const RUN: usize = 65_536;

    fn begin(out: &[u8]) -> Self {
        Self { start: out.len(), spans: Vec::new(), earlier_runs: None }
    }

    /// Notes that `out[from..]` is the canonical value of the member `name`.
    #[inline(never)]
    fn add(&mut self, name: std::borrow::Cow<'a, [u8]>, from: usize, out: &mut Vec<u8>) {
        self.spans.push((name, from..out.len()));
        if self.spans.len() == Self::RUN {
            self.earlier_runs = Some(self.hash_run(out).into());
        }
    }

    /// Replaces the members' values in `out` with one digest, which keeps nesting linear in cost.
    #[inline(never)]
    fn finish(mut self, out: &mut Vec<u8>) {
        let digest = self.hash_run(out).finalize();
        out.push(b'o');
        out.extend_from_slice(digest.as_bytes());
    }

    fn hash_run(&mut self, out: &mut Vec<u8>) -> blake3::Hasher {
        self.spans.sort_by(|a, b| a.0.cmp(&b.0));
        let mut hasher = self.earlier_runs.take().map_or_else(blake3::Hasher::new, |earlier| *earlier);
        for (name, span) in self.spans.drain(..) {
            hasher.update(&(name.len() as u64).to_le_bytes());
            hasher.update(&name);
            hasher.update(&out[span]);
        }
        out.truncate(self.start);
        hasher
    }
}

/// The canonical form of a string. A long one is reduced to its digest, so that it is not copied.
fn push_string(out: &mut Vec<u8>, bytes: &[u8]) {
    match u8::try_from(bytes.len()) {
        Ok(length) => {
            out.extend_from_slice(&[b's', length]);
            out.extend_from_slice(bytes);
        }
        Err(_) => {
            out.push(b'S');
            out.extend_from_slice(blake3::hash(bytes).as_bytes());
        }
    }
}
