//! What the CMS answered.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{
    HeaderMap,
    header::{CONTENT_ENCODING, CONTENT_LENGTH, RETRY_AFTER},
};
use pingora::protocols::http::v1::client::HttpSession;

use crate::document::{ContentType, Json, encoding::decode};

pub struct Answer {
    pub status: u16,
    /// End-to-end headers only.
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Whether it said how long it is. If not, a dropped connection looks like its end.
    pub is_framed: bool,
    /// Set if `body` is only the beginning.
    pub rest: Option<Rest>,
}

pub struct Rest(pub(super) Box<HttpSession>);

impl Rest {
    pub async fn next(&mut self) -> pingora::Result<Option<Bytes>> {
        self.0.read_body_bytes().await
    }
}

impl Answer {
    /// For a CMS that compresses although it was asked not to: later callers may not accept the encoding.
    pub fn decompressed(mut self, limit: usize) -> Self {
        if self.rest.is_none()
            && self.headers.contains_key(CONTENT_ENCODING)
            && let Ok(body) = decode(&self.headers, &self.body, limit)
        {
            self.body = body;
            self.headers.remove(CONTENT_ENCODING);
            self.headers.remove(CONTENT_LENGTH);
        }
        self
    }

    pub fn json(&self) -> Option<Json> {
        Json::parse(&self.body).ok().filter(|_| self.rest.is_none())
    }

    /// PHP calls JSON `text/html` unless told otherwise, so the bytes count too.
    pub fn is_html(&self) -> bool {
        let start = self.body.trim_ascii_start();
        let begins = |mark: &[u8]| start.get(..mark.len()).is_some_and(|start| start.eq_ignore_ascii_case(mark));
        let is_labelled_html = ContentType::of(&self.headers).media_type().contains("html");
        begins(b"<!doctype html") || begins(b"<html") || (is_labelled_html && self.json().is_none())
    }

    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
        let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
        let is_number = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        is_number.then(|| Duration::from_secs(text.parse().unwrap_or(u64::MAX))).or_else(until_date)
    }
}
