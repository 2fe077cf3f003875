//! Splits a buffered `multipart/form-data` body in place, so that a file is not copied and a stamp can be spliced in.

use bytes::Bytes;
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

pub fn parse(source: &Bytes, boundary: &[u8]) -> Result<Form, String> {
    let delimiter = [b"--", boundary].concat();
    let mut delimiters = memmem::find_iter(source, &delimiter).filter(|&at| {
        let ends_line =
            matches!(source[at + delimiter.len()..], [] | [b'\r' | b'\n' | b' ' | b'\t', ..] | [b'-', b'-', ..]);
        ends_line && (at == 0 || source[at - 1] == b'\n')
    });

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
    let (mut disposition, mut charset): (&[u8], _) = (b"", None);
    let mut at = start;
    loop {
        let line = &source[at..at + memchr::memchr(b'\n', &source[at..end])?];
        at += line.len() + 1;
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
    let line_break_length = if source[..end].ends_with(b"\r\n") { 2 } else { 1 };
    let span = at..(end - line_break_length).max(at);
    Some(FormEntry {
        name: parameter(disposition, "name").unwrap_or_default().into(),
        value: source.slice(span.clone()),
        filename: parameter(disposition, "filename").map(Bytes::from),
        span: Some(span),
        charset,
    })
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
