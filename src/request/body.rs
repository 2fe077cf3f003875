//! Works out what a body is. Its bytes decide before its Content-Type does, since `curl -d` calls JSON a form.

use bytes::Bytes;
use http::HeaderMap;

use crate::{
    config::Size,
    document::{
        ContentType, Form, Json,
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
    let json = || Json::parse(body).map(Content::Json).map_err(|error| error.to_string());
    if body.trim_ascii().is_empty() {
        return Ok(Content::Empty);
    }
    if Json::is_suggested_by(body) {
        return json();
    }
    let content_type = ContentType::of(headers);
    match content_type.media_type().as_str() {
        ContentType::URL_ENCODED => Form::url_encoded(body).map(Content::Form),
        ContentType::MULTIPART => Form::multipart(body, content_type).map(Content::Form),
        media_type if media_type.ends_with("json") => json(),
        _ => json().map_err(|_| "it is not JSON, and its Content-Type is not that of a form".into()),
    }
}
