//! URL-encoded and multipart forms, and query strings. `posts[0][slug]` is read as `posts.0.slug`.

use std::{borrow::Cow, ops::Range};

use bytes::Bytes;

use super::{ContentType, Field, FieldPath, Members, Step, multipart, push_string};

/// Ten times PHP's default, and a bound on the memory that one body can ask for.
pub const MAX_FIELDS: usize = 10_000;

#[derive(Clone, Debug, Default)]
pub struct Form {
    pub entries: Vec<Entry>,
    /// Set for a multipart form.
    pub closing: Option<multipart::Closing>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: Bytes,
    pub value: Bytes,
    pub filename: Option<Bytes>,
    /// Where the value stands in the source, still encoded. `None` for a name without `=`.
    pub span: Option<Range<usize>>,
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
                entries.push(Entry { name, value, filename: None, span });
            }
            check_count(&entries)?;
            start = end + 1;
        }
        Ok(Self { entries, closing: None })
    }

    pub fn multipart(source: &Bytes, content_type: ContentType) -> Result<Self, String> {
        let boundary = content_type.boundary().ok_or("its Content-Type names no multipart boundary")?;
        multipart::parse(source, &boundary)
    }

    pub fn fields(&self, path: &FieldPath) -> Vec<Field> {
        let field = |entry: &Entry| {
            let depth = path.steps().len();
            match path.steps().last() {
                _ if !entry.is_under(path) => None,
                Some(Step::Names) => entry.names().nth(depth - 1).map(Field::from_bytes),
                _ if entry.names().nth(depth).is_some() || entry.filename.is_some() => Some(Field::Compound),
                _ => Some(Field::from_bytes(&entry.value)),
            }
        };
        self.entries.iter().filter_map(field).collect()
    }

    /// Appends the canonical form, which is that of a JSON object with the same strings.
    pub fn canonicalize(&self, is_ignored: impl Fn(&Entry) -> bool, out: &mut Vec<u8>) {
        let mut members = Members::begin(out);
        for entry in self.entries.iter().filter(|entry| !is_ignored(entry)) {
            let from = out.len();
            if let Some(filename) = &entry.filename {
                out.push(b'f');
                push_string(out, filename);
            }
            push_string(out, &entry.value);
            members.add(Cow::Borrowed(&entry.name), from, out);
        }
        members.finish(out);
    }
}

impl Entry {
    /// Whether this entry is the field at `path`, or lies inside it.
    pub fn is_under(&self, path: &FieldPath) -> bool {
        let mut names = self.names();
        path.steps().iter().all(|step| match (step, names.next()) {
            (Step::Name(own), Some(name)) => same_name(name, own.as_bytes()),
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

    fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.name.split(|&byte| byte == b'[').map(|name| name.strip_suffix(b"]").unwrap_or(name))
    }
}

fn same_name(sent: &[u8], wanted: &[u8]) -> bool {
    let fold = |byte: &u8| if matches!(byte, b'.' | b' ') { b'_' } else { *byte };
    sent.iter().skip_while(|&&byte| byte == b' ').map(fold).eq(wanted.iter().map(fold))
}

pub(super) fn check_count(entries: &[Entry]) -> Result<(), String> {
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
