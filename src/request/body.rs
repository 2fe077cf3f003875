//! Parses a request body. Its first bytes count for more than its Content-Type, since `curl -d` labels JSON a form.

use bytes::Bytes;
use http::HeaderMap;

use crate::{
    config::Size,
    document::{ContentType, Form, Json, XmlRpc, encoding::DecodeError, to_utf8},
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
    /// `body` has been decompressed already. The flag says whether it was converted from XML-RPC, or from a charset
    /// that it declares.
    pub(super) fn parse(headers: &HeaderMap, body: &Bytes) -> (Self, bool) {
        parse_as_declared(headers, body).unwrap_or_else(|cause| (Self::invalid(&cause), true))
    }

    /// Takes the bytes for UTF-8 whatever they declare, and does not read into a form's JSON.
    pub(super) fn parse_plainly(headers: &HeaderMap, body: &Bytes) -> Self {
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

fn parse_as_declared(headers: &HeaderMap, body: &Bytes) -> Result<(Content, bool), String> {
    if XmlRpc::has_root(body, "methodCall") {
        return Ok((Content::Json(XmlRpc::parse(body)?.to_json()?), true));
    }
    let content_type = ContentType::of(headers);
    // A form's structure is ASCII, and its files have no charset, so its fields are converted one by one.
    if let Some(charset) = content_type.charset().filter(|_| !content_type.is_form() || Json::looks_like_json(body))
        && let Some(text) = to_utf8(body, charset)?
    {
        return Ok((Content::parse_plainly(headers, &text), true));
    }
    match Content::parse_plainly(headers, body) {
        Content::Form(mut form) => {
            let is_converted = form.convert_to_utf8(content_type.charset())?;
            Ok((Content::Form(Form { reads_json: true, ..form }), is_converted))
        }
        content => Ok((content, false)),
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
