//! The `Content-Type` header. Parsing is lenient, because a CMS accepts values that a strict parser refuses.

use encoding_rs::{Encoding, UTF_8};
use http::{
    HeaderMap, HeaderValue,
    header::{CONTENT_DISPOSITION, CONTENT_TYPE},
};

/// The header's value, which is empty if the header is missing.
#[derive(Clone, Copy)]
pub struct ContentType<'a>(pub(super) &'a [u8]);

impl<'a> ContentType<'a> {
    pub const URL_ENCODED: &'static str = "application/x-www-form-urlencoded";
    pub const MULTIPART: &'static str = "multipart/form-data";

    pub fn of(headers: &'a HeaderMap) -> Self {
        Self(headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes).unwrap_or_default())
    }

    /// The type and subtype in lower case, without parameters.
    pub fn media_type(self) -> String {
        let end = memchr::memchr(b';', self.0).unwrap_or(self.0.len());
        String::from_utf8_lossy(self.0[..end].trim_ascii()).to_ascii_lowercase()
    }

    pub fn is_form(self) -> bool {
        matches!(self.media_type().as_str(), Self::URL_ENCODED | Self::MULTIPART)
    }

    pub fn is_event_stream(self) -> bool {
        self.media_type() == "text/event-stream"
    }

    /// The declared charset, unless it is UTF-8 or unknown.
    pub fn charset(self) -> Option<&'static Encoding> {
        Encoding::for_label_no_replacement(&parameter(self.0, "charset")?).filter(|charset| *charset != UTF_8)
    }

    pub fn boundary(self) -> Option<Vec<u8>> {
        parameter(self.0, "boundary").filter(|boundary| !boundary.is_empty())
    }
}

/// The name that a `Content-Disposition` header gives to a body that is one file.
pub fn file_name(headers: &HeaderMap) -> Option<Vec<u8>> {
    parameter(headers.get(CONTENT_DISPOSITION)?.as_bytes(), "filename")
}

/// The value of `; name=value` or `; name="value"` in a `Content-Type` or `Content-Disposition` header.
pub(super) fn parameter(header: &[u8], name: &str) -> Option<Vec<u8>> {
    let mut bytes = header.trim_ascii().iter().copied().peekable();
    let parameters = std::iter::from_fn(|| {
        bytes.peek()?;
        let (mut parameter, mut quoted) = (Vec::new(), false);
        while let Some(byte) = bytes.next() {
            match byte {
                b'"' => quoted = !quoted,
                b';' if !quoted => break,
                b'\\' if quoted => parameter.extend(bytes.next()),
                _ => parameter.push(byte),
            }
        }
        Some(parameter)
    });
    parameters.skip(1).find_map(|parameter| {
        let (key, value) = parameter.split_at(memchr::memchr(b'=', &parameter)?);
        key.trim_ascii().eq_ignore_ascii_case(name.as_bytes()).then(|| value[1..].trim_ascii().to_vec())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_spellings_are_read() {
        let odd = ContentType(b" Multipart/Form-Data ; name=caf\xE9;; Boundary = \"a;b\"");
        assert!(odd.is_form());
        assert_eq!(odd.boundary().unwrap(), b"a;b");
        assert_eq!(ContentType(b"Application/JSON;").media_type(), "application/json");
        assert!(!ContentType(b"text/plain; format=flowed").is_form());
    }
}
