//! Splits a buffered `multipart/form-data` body in place, so that a file is not copied and a stamp can be spliced in.

use bytes::Bytes;
use encoding_rs::Encoding;
use memchr::memmem;

use super::{
    ContentType,
    content_type::parameter,
    form::{Form, FormEntry, check_count},
};

/// The delimiter between the parts of a multipart body.
#[derive(Clone, Debug)]
pub struct Delimiter {
    pub text: Vec<u8>,
    /// Where it begins the first file's part, or else where it ends the body.
    pub before_files: usize,
}

/// What the headers of a part say.
pub struct PartHeaders {
    /// From the part's delimiter to its content.
    pub length: usize,
    name: Vec<u8>,
    pub filename: Option<Vec<u8>>,
    charset: Option<&'static Encoding>,
}

/// Where a line of `bytes` begins with the whole `delimiter`. `starts_line` says whether `bytes` begin a new line.
pub fn delimiters<'a>(bytes: &'a [u8], delimiter: &'a [u8], starts_line: bool) -> impl Iterator<Item = usize> + 'a {
    memmem::find_iter(bytes, delimiter).filter(move |&at| {
        let ends_line = matches!(bytes[at + delimiter.len()..], [b'\r' | b'\n' | b' ' | b'\t', ..] | [b'-', b'-', ..]);
        ends_line && if at == 0 { starts_line } else { bytes[at - 1] == b'\n' }
    })
}

/// The line break before a delimiter is not content. A part that ends with its headers has none.
pub fn without_line_break(content: &[u8]) -> &[u8] {
    content.strip_suffix(b"\r\n").or(content.strip_suffix(b"\n")).unwrap_or(content)
}

pub fn parse(source: &Bytes, boundary: &[u8]) -> Result<Form, String> {
    let delimiter = [b"--", boundary].concat();
    let mut delimiters = delimiters(source, &delimiter, true);
    let mut at = delimiters.next().ok_or("the multipart boundary from its Content-Type is not in the body")?;
    let (mut entries, mut first_file) = (Vec::new(), None);
    while !source[at + delimiter.len()..].starts_with(b"--") {
        let next = delimiters.next().ok_or("the multipart body ends before its closing boundary")?;
        let entry = part(source, at, next).ok_or("a multipart part has no blank line after its headers")?;
        first_file = first_file.or(entry.filename.is_some().then_some(at));
        entries.push(entry);
        check_count(&entries)?;
        at = next;
    }
    drop(delimiters);
    let delimiter = Delimiter { text: delimiter, before_files: first_file.unwrap_or(at) };
    Ok(Form { entries, delimiter: Some(delimiter), reads_json: false })
}

/// Reads the part between the delimiters at `start` and `end`.
fn part(source: &Bytes, start: usize, end: usize) -> Option<FormEntry> {
    let PartHeaders { length, name, filename, charset } = PartHeaders::read(&source[start..end])?;
    let at = start + length;
    let span = at..at + without_line_break(&source[at..end]).len();
    Some(FormEntry {
        name: name.into(),
        value: source.slice(span.clone()),
        filename: filename.map(Bytes::from),
        span: Some(span),
        charset,
    })
}

impl PartHeaders {
    /// `part` begins with its delimiter. The result is `None` if it has no blank line.
    pub fn read(part: &[u8]) -> Option<Self> {
        let (mut disposition, mut charset): (&[u8], _) = (b"", None);
        let mut length = 0;
        loop {
            let line = &part[length..length + memchr::memchr(b'\n', &part[length..])?];
            length += line.len() + 1;
            if line.trim_ascii().is_empty() {
                break;
            }
            let is_header = |name: &[u8]| line.get(..name.len()).is_some_and(|own| own.eq_ignore_ascii_case(name));
            if is_header(b"content-disposition:") {
                disposition = line;
            } else if is_header(b"content-type:") {
                charset = Some(ContentType(line).charset().unwrap_or(encoding_rs::UTF_8))
                    .filter(|_| parameter(line, "charset").is_some());
            }
        }
        let (name, filename) = (parameter(disposition, "name").unwrap_or_default(), parameter(disposition, "filename"));
        Some(Self { length, name, filename, charset })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BODY: &str = "preamble\r\n--b\r\nContent-Disposition: form-data; filename=\"a; name=x\"; name=file\r\n\r\n\
        --bb is no boundary\r\n--b\ncontent-disposition: form-data; name=\"slug\"\n\nhello\n--b--\r\n";

    #[test]
    fn parts_are_split_at_whole_delimiters() {
        let form = parse(&BODY.into(), b"b").unwrap();
        let entries: Vec<_> = form.entries.iter().map(|entry| (&entry.name[..], &entry.value[..])).collect();
        assert_eq!(entries, [(&b"file"[..], &b"--bb is no boundary"[..]), (b"slug", b"hello")]);
    }

    #[test]
    fn a_cut_off_body_is_an_error() {
        let error = parse(&BODY[..BODY.len() - 8].into(), b"b").unwrap_err();
        assert!(error.contains("closing boundary"), "{error}");
    }
}
