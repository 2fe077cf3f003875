//! A request whose target, headers and framing go out exactly as written.

use std::net::SocketAddr;

use serde_json::Value;

use super::wire::{self, Headers};

pub fn get(target: &str) -> Request {
    Request::new("GET", target)
}

pub fn post(target: &str) -> Request {
    Request::new("POST", target)
}

pub fn put(target: &str) -> Request {
    Request::new("PUT", target)
}

pub fn patch(target: &str) -> Request {
    Request::new("PATCH", target)
}

pub fn delete(target: &str) -> Request {
    Request::new("DELETE", target)
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub target: String,
    headers: Headers,
    body: Vec<u8>,
    chunk_size: Option<usize>,
}

impl Request {
    /// The request as the words of a curl command.
    pub fn as_curl(&self, origin: &str) -> Vec<String> {
        let headers = self.headers.0.iter().flat_map(|(name, value)| ["-H".into(), format!("{name}: {value}")]);
        let body = ["--data-raw".into(), String::from_utf8(self.body.clone()).unwrap()];
        ["curl".into(), format!("{origin}{}", self.target)].into_iter().chain(headers).chain(body).collect()
    }

    pub fn new(method: &str, target: &str) -> Self {
        let (method, target) = (method.to_owned(), target.to_owned());
        Self { method, target, headers: Headers::default(), body: Vec::new(), chunk_size: None }
    }

    /// Sets a header, replacing any of that name. `Host` and `Content-Length` are filled in unless set here.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.set(name, value);
        self
    }

    /// Adds a header line, keeping others of that name.
    pub fn repeat_header(mut self, name: &str, value: &str) -> Self {
        self.headers.add(name, value);
        self
    }

    pub fn bearer(self, token: &str) -> Self {
        self.header("Authorization", &format!("Bearer {token}"))
    }

    pub fn idempotency_key(self, key: &str) -> Self {
        self.header("Idempotency-Key", key)
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self
    }

    pub fn json(self, value: Value) -> Self {
        self.json_text(value.to_string())
    }

    /// A body labelled as JSON, whatever it holds.
    pub fn json_text(self, text: impl Into<Vec<u8>>) -> Self {
        self.header("Content-Type", "application/json").body(text)
    }

    pub fn form(self, fields: &[(&str, &str)]) -> Self {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.header("Content-Type", "application/x-www-form-urlencoded").body(body)
    }

    pub fn multipart(self, boundary: &str, fields: &[(&str, &str)]) -> Self {
        let part = |(name, value): &(&str, &str)| {
            format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n")
        };
        let parts: String = fields.iter().map(part).collect();
        self.header("Content-Type", &format!("multipart/form-data; boundary={boundary}"))
            .body(format!("{parts}--{boundary}--\r\n"))
    }

    pub fn chunked(mut self, chunk_size: usize) -> Self {
        self.chunk_size = Some(chunk_size);
        self.header("Transfer-Encoding", "chunked")
    }

    /// The request line and headers, as sent to `address`.
    pub fn head_bytes(&self, address: SocketAddr) -> Vec<u8> {
        let mut headers = self.headers.clone();
        if headers.get("host").is_none() {
            headers.add("Host", &address.to_string());
        }
        let expects_body = !self.body.is_empty() || matches!(self.method.as_str(), "POST" | "PUT" | "PATCH");
        if expects_body && !headers.has_framing() {
            headers.add("Content-Length", &self.body.len().to_string());
        }
        headers.encode(&format!("{} {} HTTP/1.1", self.method, self.target))
    }

    /// The body with its framing.
    pub fn body_bytes(&self) -> Vec<u8> {
        self.chunk_size.map_or_else(|| self.body.clone(), |size| wire::chunked(&self.body, size))
    }
}
