//! What the CMS answered.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{
    HeaderMap,
    header::{CONTENT_ENCODING, CONTENT_LENGTH, RETRY_AFTER},
};
use pingora::protocols::http::v1::client::HttpSession;

use crate::document::{ContentType, Json, XmlRpc, encoding::decompress};

pub struct Answer {
    pub status: u16,
    /// The headers, without the hop-by-hop ones.
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Whether the answer has a Content-Length or chunks. Without either, a dropped connection looks like its end.
    pub is_framed: bool,
    /// The remainder of the body, if `body` is only its beginning.
    pub rest: Option<UnreadBody>,
}

pub struct UnreadBody(pub(super) Box<HttpSession>);

impl UnreadBody {
    pub async fn next(&mut self) -> pingora::Result<Option<Bytes>> {
        self.0.read_body_bytes().await
    }
}

impl Answer {
    /// A copy of as much as has been read.
    pub fn copy(&self) -> Self {
        Self { headers: self.headers.clone(), body: self.body.clone(), rest: None, ..*self }
    }

    /// Decompresses the answer of a CMS that was asked not to compress. Later callers may not accept its encoding.
    pub fn decompressed(mut self, limit: usize) -> Self {
        if self.rest.is_none()
            && self.headers.contains_key(CONTENT_ENCODING)
            && let Ok(body) = decompress(&self.headers, &self.body, limit)
        {
            self.body = body.unwrap_or(self.body);
            self.headers.remove(CONTENT_ENCODING);
            self.headers.remove(CONTENT_LENGTH);
        }
        self
    }

    /// Every answer is read by this, so that a create and its lookup cope with the same noise.
    pub fn json(&self) -> Option<Json> {
        if self.rest.is_some() {
            return None;
        }
        if self.is_xmlrpc() {
            return XmlRpc::parse(&self.body).and_then(|answer| answer.to_json()).ok();
        }
        Json::parse_after_noise(&self.body).ok()
    }

    pub fn is_xmlrpc(&self) -> bool {
        XmlRpc::has_root(&self.body, "methodResponse")
    }

    /// The code of an XML-RPC fault, which is a failure although its status is 200.
    pub fn fault(&self) -> Option<String> {
        let document = self.is_xmlrpc().then(|| self.json())??;
        let document: serde_json::Value = serde_json::from_slice(document.bytes()).ok()?;
        document.get("fault").map(|fault| fault["faultCode"].to_string())
    }

    /// PHP labels JSON `text/html` by default, so the Content-Type alone does not decide.
    pub fn is_html(&self) -> bool {
        let start = self.body.trim_ascii_start();
        let begins = |tag: &[u8]| start.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag));
        let is_labelled_html = ContentType::of(&self.headers).media_type().contains("html");
        begins(b"<!doctype html") || begins(b"<html") || (is_labelled_html && self.json().is_none())
    }

    /// Whether the status calls a write a success. A 200 in HTML is a login page, or a site whose API is elsewhere.
    pub fn is_acknowledgement(&self) -> bool {
        (200..300).contains(&self.status) && !(self.status == 200 && self.is_html()) && self.fault().is_none()
    }

    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
        if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Some(Duration::from_secs(text.parse().unwrap_or(u64::MAX)));
        }
        httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok()
    }
}
