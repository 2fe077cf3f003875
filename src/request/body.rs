//! Works out what a body is. Its bytes decide before its Content-Type does, since `curl -d` calls JSON a form.

use bytes::Bytes;
use http::{HeaderMap, header::CONTENT_TYPE};

use crate::{
    config::Size,
    document::{
        Form, Json,
        encoding::{DecodeError, decode},
    },
    problem::{Code, Problem},
};

#[derive(Clone, Debug)]
pub enum Content {
    Empty,
    Json(Json),
    Form(Form),
    /// With the refusal for a route that needs its fields.
    Unreadable(Problem),
}

/// The decompressed body and its content.
pub fn read(headers: &HeaderMap, sent: &Bytes, limit: Size) -> (Bytes, Content) {
    let invalid = |fault: &str| {
        Problem::new(
            Code::BodyInvalid,
            format!("The body cannot be read: {fault}. Nothing was sent; correct it and try again."),
        )
    };
    match decode(headers, sent, limit.0) {
        Ok(decoded) => {
            let content = parse(headers, &decoded).unwrap_or_else(|fault| Content::Unreadable(invalid(&fault)));
            (decoded, content)
        }
        Err(DecodeError::TooLarge) => {
            let detail = format!(
                "Decompressed, the body is larger than `limits.body` ({limit}). Send less, or raise the limit."
            );
            (sent.clone(), Content::Unreadable(Problem::new(Code::BodyTooLarge, detail)))
        }
        Err(error) => (sent.clone(), Content::Unreadable(invalid(&error.to_string()))),
    }
}

fn parse(headers: &HeaderMap, body: &Bytes) -> Result<Content, String> {
    let content_type = headers.get(CONTENT_TYPE).map(|value| value.as_bytes()).unwrap_or_default();
    let media_type =
        content_type.split(|&byte| byte == b';').next().unwrap_or_default().trim_ascii().to_ascii_lowercase();
    let json = || Json::parse_repeatable(body).map(Content::Json).map_err(|error| error.to_string());
    match &media_type[..] {
        _ if body.trim_ascii().is_empty() => Ok(Content::Empty),
        _ if Json::is_suggested_by(body) => json(),
        b"application/x-www-form-urlencoded" => Form::url_encoded(body).map(Content::Form),
        b"multipart/form-data" => Form::multipart(body, content_type).map(Content::Form),
        claimed if claimed.ends_with(b"json") => json(),
        _ => json().map_err(|_| "it is not JSON, and its Content-Type is not that of a form".into()),
    }
}
