//! JSON, read in place.
//!
//! `serde_json` checks the grammar, and this module walks the checked bytes. A tree would cost many times the
//! body's size, and would refuse or lose what a CMS accepts: lone surrogates, huge numbers, repeated names.

mod canonical;
mod noise;
mod scan;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, ops::Range, sync::Arc};

use bytes::Bytes;
pub use noise::NoJson;

use super::{Field, FieldPath, PathStep};

/// No CMS accepts deeper nesting: PHP stops at 512 levels, and Python below 1,000.
pub const MAX_DEPTH: usize = 1000;
const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";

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
        let text = strip_bom(bytes);
        let check = |text: &[u8]| serde_json::from_slice::<serde::de::IgnoredAny>(text);
        if let Err(error) = check(text) {
            let Some(masked) = scan::mask_non_finite(text) else { return Err(error.into()) };
            check(&masked)?;
        }
        let text = text.trim_ascii();
        if scan::is_deeper_than(text, MAX_DEPTH) {
            return Err(JsonError::TooDeep);
        }
        Ok(Self { bytes: bytes.slice_ref(text), index: index_members(text) })
    }

    /// Whether `bytes` begin like an object or a list, or like UTF-16 text, which `parse` refuses by name.
    pub fn looks_like_json(bytes: &[u8]) -> bool {
        matches!(strip_bom(bytes).trim_ascii_start(), [b'{' | b'[', ..] | [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..])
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
            // Python writes a missing value as `NaN`. Read as text, it would give all such requests one alias.
            b'n' | b'N' => Field::Null,
            b'{' | b'[' => Field::Compound,
            b'"' => Field::from_bytes(&scan::unescape(&self.bytes)),
            _ => Field::from_bytes(&self.bytes),
        }
    }

    pub fn fields(&self, path: &FieldPath) -> Vec<Field> {
        self.select(path).iter().map(Self::field).collect()
    }

    /// Every value at `path`. A name that is given twice yields two values.
    pub fn select(&self, path: &FieldPath) -> Vec<Self> {
        let mut found = Vec::new();
        match (&self.index, path.steps()) {
            (Some(index), [step, rest @ ..]) => {
                let members = index.iter().map(|MemberSpans { quoted_name, value }| {
                    (Some(&self.bytes[quoted_name.clone()]), &self.bytes[value.clone()])
                });
                collect_from_children(members, step, rest, &mut found);
            }
            (_, steps) => collect(&self.bytes, steps, &mut found),
        }
        found.into_iter().map(|value| Self { bytes: self.bytes.slice_ref(value), index: None }).collect()
    }

    pub fn member(&self, name: &str) -> Option<Self> {
        self.select(&FieldPath::default().then(PathStep::Name(name.into()))).pop()
    }

    /// The members of an object, or the items of a list under their indexes.
    pub fn children(&self) -> Vec<(String, Self)> {
        if self.is_list() {
            return self.items().into_iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect();
        }
        let names = self.fields(&FieldPath::default().then(PathStep::Names));
        names.iter().map(|name| name.text().unwrap_or_default().to_owned()).zip(self.items()).collect()
    }

    /// The items of a list, or the values of an object.
    pub fn items(&self) -> Vec<Self> {
        self.select(&FieldPath::default().then(PathStep::Every))
    }
}

impl Eq for Json {}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

fn strip_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(UTF8_BOM).unwrap_or(bytes)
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

/// Where `part`, which is a slice of `whole`, lies in it.
fn span(part: &[u8], whole: &[u8]) -> Range<usize> {
    let start = part.as_ptr() as usize - whole.as_ptr() as usize;
    start..start + part.len()
}

fn collect<'a>(value: &'a [u8], steps: &[PathStep], found: &mut Vec<&'a [u8]>) {
    match steps.split_first() {
        Some((step, rest)) => collect_from_children(scan::children(value), step, rest, found),
        None => found.push(value),
    }
}

fn collect_from_children<'a>(
    children: impl Iterator<Item = (Option<&'a [u8]>, &'a [u8])>,
    step: &PathStep,
    rest: &[PathStep],
    found: &mut Vec<&'a [u8]>,
) {
    /// Keeps a body of a million repeated names from costing a million values.
    const MAX_VALUES: usize = 10_000;

    for (index, (quoted_name, child)) in children.enumerate() {
        if found.len() >= MAX_VALUES {
            return;
        }
        if *step == PathStep::Names {
            found.extend(quoted_name);
        } else if step.matches(&child_name(quoted_name, index)) {
            collect(child, rest, found);
        }
    }
}

/// The name of an object's member, or the index of a list's item as text.
fn child_name(quoted_name: Option<&[u8]>, index: usize) -> Cow<'_, [u8]> {
    quoted_name.map_or_else(|| index.to_string().into_bytes().into(), scan::unescape)
}
