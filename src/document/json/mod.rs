//! JSON, read in place.
//!
//! `serde_json` checks the grammar, and the rest walks the checked bytes. A tree would cost many times the
//! body's size, and would refuse or lose what a CMS accepts: lone surrogates, huge numbers, repeated names.

mod canonical;
mod scan;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, ops::Range, sync::Arc};

use bytes::Bytes;

use super::{Field, FieldPath, Step};

/// Deeper than PHP (512) and Python (under 1,000) go.
pub const MAX_DEPTH: usize = 1000;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("it is not valid JSON: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("its JSON is nested deeper than {MAX_DEPTH} levels")]
    TooDeep,
    #[error("it is UTF-16 text; send UTF-8")]
    Utf16,
}

/// One valid JSON value, without the white space around it.
#[derive(Clone, Debug)]
pub struct Json {
    bytes: Bytes,
    /// The members of a top-level object, so that reading a field need not step over the long values again.
    index: Option<Arc<[MemberSpans]>>,
}

/// Where one member of an object lies.
#[derive(Debug)]
struct MemberSpans {
    quoted_name: Range<usize>,
    value: Range<usize>,
}

impl Json {
    pub fn parse(bytes: &Bytes) -> Result<Self, JsonError> {
        if matches!(bytes[..], [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [b'{', 0, ..] | [0, b'{', ..]) {
            return Err(JsonError::Utf16);
        }
        let text = without_mark(bytes);
        let check = |text: &[u8]| serde_json::from_slice::<serde::de::IgnoredAny>(text);
        check(text).or_else(|error| scan::without_non_finite(text).map_or(Err(error), |text| check(&text)))?;
        let text = text.trim_ascii();
        if scan::is_deeper_than(text, MAX_DEPTH) {
            return Err(JsonError::TooDeep);
        }
        Ok(Self { bytes: bytes.slice_ref(text), index: index_members(text) })
    }

    /// Finds the object that ends `bytes`, behind the notices that PHP prints ahead of an answer.
    pub fn parse_after_noise(bytes: &Bytes) -> Option<Self> {
        const CANDIDATES: usize = 8;
        let starts = memchr::memmem::find_iter(bytes, b"{\"").take(CANDIDATES);
        std::iter::once(0).chain(starts).find_map(|start| Self::parse(&bytes.slice(start..)).ok())
    }

    /// Whether `bytes` begin like an object or a list.
    pub fn is_suggested_by(bytes: &[u8]) -> bool {
        matches!(without_mark(bytes).trim_ascii_start(), [b'{' | b'[', ..] | [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..])
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub fn is_object(&self) -> bool {
        self.bytes[0] == b'{'
    }

    pub fn is_list(&self) -> bool {
        self.bytes[0] == b'['
    }

    /// Where this value lies in `document`, from which it was taken.
    pub fn span_in(&self, document: &[u8]) -> Range<usize> {
        span(&self.bytes, document)
    }

    pub fn field(&self) -> Field {
        match self.bytes[0] {
            // `NaN` is how a missing value leaves Python, and must not become one alias for them all.
            b'n' | b'N' => Field::Null,
            b'{' | b'[' => Field::Compound,
            b'"' => Field::from_bytes(&scan::unescape(&self.bytes)),
            _ => Field::from_bytes(&self.bytes),
        }
    }

    pub fn fields(&self, path: &FieldPath) -> Vec<Field> {
        self.select(path).iter().map(Self::field).collect()
    }

    /// Every value at `path`. A name that is given twice yields two.
    pub fn select(&self, path: &FieldPath) -> Vec<Self> {
        let mut found = Vec::new();
        match (&self.index, path.steps()) {
            (Some(index), [step, rest @ ..]) => {
                let members = index.iter().map(|MemberSpans { quoted_name, value }| {
                    (Some(&self.bytes[quoted_name.clone()]), &self.bytes[value.clone()])
                });
                collect_among(members, step, rest, &mut found);
            }
            (_, steps) => collect(&self.bytes, steps, &mut found),
        }
        found.into_iter().map(|value| Self { bytes: self.bytes.slice_ref(value), index: None }).collect()
    }

    /// The items of a list, or the values of an object.
    pub fn items(&self) -> Vec<Self> {
        self.select(&FieldPath::default().then(Step::Every))
    }
}

impl Eq for Json {}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes)
}

/// Only an object with few members is indexed, which bounds the index's memory.
fn index_members(json: &[u8]) -> Option<Arc<[MemberSpans]>> {
    const MAX_MEMBERS: usize = 128;

    if json[0] != b'{' {
        return None;
    }
    let mut members = Vec::new();
    for (quoted_name, value) in scan::children(json) {
        if members.len() == MAX_MEMBERS {
            return None;
        }
        members.push(MemberSpans { quoted_name: span(quoted_name?, json), value: span(value, json) });
    }
    Some(members.into())
}

fn span(part: &[u8], whole: &[u8]) -> Range<usize> {
    let start = part.as_ptr() as usize - whole.as_ptr() as usize;
    start..start + part.len()
}

fn collect<'a>(value: &'a [u8], steps: &[Step], found: &mut Vec<&'a [u8]>) {
    match steps.split_first() {
        Some((step, rest)) => collect_among(scan::children(value), step, rest, found),
        None => found.push(value),
    }
}

fn collect_among<'a>(
    children: impl Iterator<Item = (Option<&'a [u8]>, &'a [u8])>,
    step: &Step,
    rest: &[Step],
    found: &mut Vec<&'a [u8]>,
) {
    /// Keeps a body of a million repeated names from costing a million values.
    const MOST_VALUES: usize = 10_000;

    for (index, (quoted_name, child)) in children.enumerate() {
        if found.len() >= MOST_VALUES {
            return;
        }
        match (step, quoted_name) {
            (Step::Names, name) => found.extend(name),
            _ if step.admits(&child_name(quoted_name, index)) => collect(child, rest, found),
            _ => {}
        }
    }
}

fn child_name(quoted_name: Option<&[u8]>, index: usize) -> Cow<'_, [u8]> {
    quoted_name.map_or_else(|| index.to_string().into_bytes().into(), scan::unescape)
}
