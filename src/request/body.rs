//! Parses a request body. Its first bytes count for more than its Content-Type, since `curl -d` labels JSON a form.

use bytes::Bytes;
use http::HeaderMap;

use crate::{
    config::Size,
    document::{ContentType, Form, Json, encoding::DecodeError},
    problem::{Code, Problem},
};

#[derive(Clone, Debug)]
pub enum Content {
    Empty,
    Json(Json),
    Form(Form),
    /// Holds the problem to respond with if the route needs fields of the body.
    Unreadable(Problem),
}

impl Content {
    /// `body` has been decompressed already.
    pub(super) fn parse(headers: &HeaderMap, body: &Bytes) -> Self {
        parse(headers, body).unwrap_or_else(|cause| Self::invalid(&cause))
    }

    pub(super) fn undecodable(error: &DecodeError, limit: Size) -> Self {
        if !matches!(error, DecodeError::TooLarge) {
            return Self::invalid(&error.to_string());
        }
        let detail =
            format!("Decompressed, the body is larger than `limits.body` ({limit}). Send less, or raise the limit.");
        Self::Unreadable(Problem::new(Code::BodyTooLarge, detail))
    }

    fn invalid(cause: &str) -> Self {
        let detail = format!("The body cannot be read: {cause}. Nothing was sent; correct it and try again.");
        Self::Unreadable(Problem::new(Code::BodyInvalid, detail))
    }
}

fn parse(headers: &HeaderMap, body: &Bytes) -> Result<Content, String> {
    let json = || Json::parse(body).map(Content::Json).map_err(|error| error.to_string());
    if body.trim_ascii().is_empty() {
        return Ok(Content::Empty);
    }
    if Json::looks_like_json(body) {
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
