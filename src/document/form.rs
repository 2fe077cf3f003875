//! URL-encoded and multipart forms, and query strings. `posts[0][slug]` is read as `posts.0.slug`.

use std::{borrow::Cow, ops::Range};

use bytes::Bytes;
use encoding_rs::Encoding;

use super::{
    ContentType, Field, FieldPath, Json, PathStep,
    canonical::{CanonicalObject, push_digest, push_string},
    multipart, to_utf8,
};

/// Bounds the memory that one form takes. It is ten times PHP's default limit.
pub const MAX_FIELDS: usize = 10_000;

#[derive(Clone, Debug, Default)]
pub struct Form {
    pub entries: Vec<FormEntry>,
    /// Only a multipart form has a delimiter.
    pub delimiter: Option<multipart::Delimiter>,
    /// Whether a path may go on into a field that holds JSON.
    pub reads_json: bool,
}

#[derive(Clone, Debug)]
pub struct FormEntry {
    pub name: Bytes,
    pub value: Bytes,
    pub filename: Option<Bytes>,
    /// Where the encoded value lies in the source. A name without `=` has no span.
    pub span: Option<Range<usize>>,
    /// The charset that a multipart part declares for itself.
    pub charset: Option<&'static Encoding>,
}

impl Form {
    pub fn url_encoded(source: &Bytes) -> Result<Self, String> {
        let mut entries = Vec::new();
        let mut start = 0;
        for pair in source.split(|&byte| byte == b'&') {
            let end = start + pair.len();
            let equals = memchr::memchr(b'=', pair).map(|offset| start + offset);
            let span = equals.map(|at| at + 1..end);
            if !pair.is_empty() {
                let name = decode(source.slice(start..equals.unwrap_or(end)));
                let value = span.clone().map(|span| decode(source.slice(span))).unwrap_or_default();
                entries.push(FormEntry { name, value, filename: None, span, charset: None });
            }
            check_count(&entries)?;
            start = end + 1;
        }
        Ok(Self { entries, delimiter: None, reads_json: false })
    }

    pub fn multipart(source: &Bytes, content_type: ContentType) -> Result<Self, String> {
        let boundary = content_type.boundary().ok_or("its Content-Type names no multipart boundary")?;
        multipart::parse(source, &boundary)
    }

    /// Converts the text fields to UTF-8, and says whether that changed any. `declared` is the whole body's charset.
    pub fn convert_to_utf8(&mut self, declared: Option<&'static Encoding>) -> Result<bool, String> {
        let mut has_changed = false;
        for entry in self.entries.iter_mut().filter(|entry| entry.filename.is_none()) {
            if let Some(charset) = entry.charset.or(declared)
                && let Some(text) = to_utf8(&entry.value, charset)?
            {
                (entry.value, has_changed) = (text, true);
            }
        }
        Ok(has_changed)
    }

    /// The last field on the way to `path` that holds JSON, and the rest of the path.
    pub fn json_on_way_to(&self, path: &FieldPath) -> Option<(&FormEntry, Json, FieldPath)> {
        self.entries.iter().filter(|_| self.reads_json).rev().find_map(|entry| {
            let (own, rest) = path.steps().split_at_checked(entry.names().count())?;
            let join =
                |steps: &[PathStep]| steps.iter().cloned().fold(FieldPath::default(), |path, step| path.then(step));
            let leads_on = !rest.is_empty() && entry.may_hold_json() && entry.is_at(&join(own));
            Some((entry, leads_on.then(|| Json::parse(&entry.value).ok())??, join(rest)))
        })
    }

    pub fn is_multipart(&self) -> bool {
        self.delimiter.is_some()
    }

    pub fn fields(&self, path: &FieldPath) -> Vec<Field> {
        if let Some((_, json, rest)) = self.json_on_way_to(path) {
            return json.fields(&rest);
        }
        let depth = path.steps().len();
        let field = |entry: &FormEntry| {
            if path.steps().last() == Some(&PathStep::Names) {
                return entry.names().nth(depth - 1).map(Field::from_bytes);
            }
            let is_compound = entry.names().nth(depth).is_some() || entry.filename.is_some();
            Some(if is_compound { Field::Compound } else { Field::from_bytes(&entry.value) })
        };
        self.entries.iter().filter(|entry| entry.is_under(path)).filter_map(field).collect()
    }

    /// Appends the canonical form, which is that of a JSON object with the same strings.
    pub fn canonicalize(&self, is_ignored: impl Fn(&FormEntry) -> bool, out: &mut Vec<u8>) {
        self.canonicalize_with_digests(is_ignored, |_| None, out);
    }

    /// `digest_of` gives the digest of the long value that a placeholder stands for.
    pub fn canonicalize_with_digests(
        &self,
        is_ignored: impl Fn(&FormEntry) -> bool,
        digest_of: impl Fn(&[u8]) -> Option<blake3::Hash>,
        out: &mut Vec<u8>,
    ) {
        let mut members = CanonicalObject::begin(out);
        for entry in self.entries.iter().filter(|entry| !is_ignored(entry)) {
            let from = out.len();
            if let Some(filename) = &entry.filename {
                out.push(b'f');
                push_string(out, filename);
            }
            match digest_of(&entry.value) {
                Some(digest) => push_digest(out, digest),
                None => push_string(out, &entry.value),
            }
            members.add(Cow::Borrowed(&entry.name), from, out);
        }
        members.finish(out);
    }
}

impl FormEntry {
    /// A browser sends a `Blob` of JSON with a file name, so files count too.
    pub fn may_hold_json(&self) -> bool {
        Json::looks_like_json(&self.value)
    }

    /// Whether this entry is the field at `path`, or lies inside it.
    pub fn is_under(&self, path: &FieldPath) -> bool {
        let mut names = self.names();
        path.steps().iter().all(|step| match (step, names.next()) {
            (PathStep::Name(wanted), Some(name)) => same_name(name, wanted.as_bytes()),
            (_, name) => name.is_some(),
        })
    }

    pub fn is_at(&self, path: &FieldPath) -> bool {
        self.is_under(path) && self.names().nth(path.steps().len()).is_none()
    }

    /// PHP drops leading spaces and reads `.` and ` ` in a name as `_`, so `rest.route` is `rest_route`.
    pub fn is_named(&self, name: &str) -> bool {
        same_name(&self.name, name.as_bytes())
    }

    /// The parts of a bracketed name: `posts[0][slug]` has `posts`, `0` and `slug`.
    fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.name.split(|&byte| byte == b'[').map(|name| name.strip_suffix(b"]").unwrap_or(name))
    }
}

fn same_name(sent: &[u8], wanted: &[u8]) -> bool {
    let fold = |byte: &u8| if matches!(byte, b'.' | b' ') { b'_' } else { *byte };
    sent.iter().skip_while(|&&byte| byte == b' ').map(fold).eq(wanted.iter().map(fold))
}

pub(super) fn check_count(entries: &[FormEntry]) -> Result<(), String> {
    if entries.len() > MAX_FIELDS { Err(format!("the form has more than {MAX_FIELDS} fields")) } else { Ok(()) }
}

fn decode(encoded: Bytes) -> Bytes {
    if memchr::memchr2(b'%', b'+', &encoded).is_none() {
        return encoded;
    }
    let spaced: Vec<u8> = encoded.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    percent_encoding::percent_decode(&spaced).collect::<Vec<u8>>().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(form: &'static str, path: &str) -> Vec<Field> {
        Form::url_encoded(&form.into()).unwrap().fields(&path.parse().unwrap())
    }

    #[test]
    fn bracketed_names_are_paths() {
        let form = "posts%5B0%5D%5Bslug%5D=a+b%26&tags[]=1&tags[]=2&rest.route=/x&bare";
        assert_eq!(fields(form, "posts.0.slug"), [Field::Text("a b&".into())]);
        assert_eq!(fields(form, "posts"), [Field::Compound]);
        assert_eq!(fields(form, "tags.*"), [Field::Text("1".into()), Field::Text("2".into())]);
        assert_eq!(fields(form, "rest_route"), [Field::Text("/x".into())]);
        assert_eq!(fields(form, "bare"), [Field::Text(String::new())]);
    }
}
