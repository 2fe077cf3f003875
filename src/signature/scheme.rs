//! The ways in which senders sign: what is covered, and how it is written. All use HMAC-SHA256.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD},
};
use http::{HeaderMap, HeaderName};

use super::{SignedRequest, canonical, header_text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scheme {
    pub content: SignedContent,
    pub layout: HeaderLayout,
    pub encoding: Encoding,
    /// Whether the sender's own verifiers accept a header with several signatures.
    pub lists_several: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignedContent {
    Body,
    /// `T.body`
    TimeAndBody(TimeUnit),
    /// The body, and `T` straight after it.
    BodyAndTime(TimeUnit),
    /// `id.T.body`, with the id and the seconds in headers of their own. The key is written in base64.
    IdTimeAndBody,
    /// The method, the target, some headers and the body, with the milliseconds in one of those headers.
    Request,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderLayout {
    /// `t=T,v1=S`
    TimeFirst,
    /// `sha256=S, t=T`
    TimeLast,
    /// Signatures with spaces between them, each behind this prefix.
    Prefixed(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUnit {
    Seconds = 1000,
    Milliseconds = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Hex,
    Base64,
    Base64Url,
}

impl SignedContent {
    pub fn unit(self) -> Option<TimeUnit> {
        match self {
            Self::Body => None,
            Self::TimeAndBody(unit) | Self::BodyAndTime(unit) => Some(unit),
            Self::IdTimeAndBody => Some(TimeUnit::Seconds),
            Self::Request => Some(TimeUnit::Milliseconds),
        }
    }

    /// The header that holds the time, unless it stands in `header` beside the signature.
    pub fn time_header(self, header: &HeaderName) -> Option<HeaderName> {
        match self {
            Self::IdTimeAndBody => Some(related_header(header, "timestamp")),
            Self::Request => Some(canonical::TIMESTAMP),
            _ => None,
        }
    }

    /// The signed bytes that come before and after the body.
    pub fn around_body(self, request: &SignedRequest, header: &HeaderName, time: &str) -> (Vec<u8>, Vec<u8>) {
        let id = || header_text(request.headers, &related_header(header, "id")).unwrap_or_default();
        match self {
            Self::Body => (Vec::new(), Vec::new()),
            Self::TimeAndBody(_) => (format!("{time}.").into(), Vec::new()),
            Self::BodyAndTime(_) => (Vec::new(), time.into()),
            Self::IdTimeAndBody => (format!("{}.{time}.", id()).into(), Vec::new()),
            Self::Request => (canonical::head(request), Vec::new()),
        }
    }

    pub fn key(self, secret: &str) -> Result<Vec<u8>, &'static str> {
        if self != Self::IdTimeAndBody {
            return Ok(secret.into());
        }
        let key = Encoding::Base64.decode(secret.strip_prefix("whsec_").unwrap_or(secret));
        key.filter(|key| !key.is_empty()).ok_or("is not `whsec_` followed by base64; copy it whole from the sender")
    }
}

/// Another header of the same family, such as `svix-id` for `svix-signature`.
pub fn related_header(header: &HeaderName, ending: &str) -> HeaderName {
    let family = header.as_str().strip_suffix("signature").unwrap_or("webhook-");
    format!("{family}{ending}").parse().expect("both halves are parts of header names")
}

impl HeaderLayout {
    /// The time, if the header has one, and the signatures.
    pub fn read<'a>(self, headers: &'a HeaderMap, header: &HeaderName) -> (Option<&'a str>, Vec<&'a str>) {
        let (prefix, separators): (_, &[char]) = match self {
            Self::TimeFirst => ("v1=", &[',', ' ']),
            Self::TimeLast => ("sha256=", &[',', ' ']),
            Self::Prefixed(prefix) => (prefix, &[' ']),
        };
        let values = headers.get_all(header).iter().filter_map(|value| value.to_str().ok());
        let items: Vec<_> = values.flat_map(|value| value.split(separators)).collect();
        let time = items.iter().find_map(|item| item.strip_prefix("t="));
        (time, items.iter().filter_map(|item| item.strip_prefix(prefix)).collect())
    }

    pub fn write(self, time: &str, signatures: &[String]) -> String {
        match self {
            Self::TimeFirst => format!("t={time},v1={}", signatures.join(",v1=")),
            Self::TimeLast => format!("sha256={}, t={time}", signatures.join(", sha256=")),
            Self::Prefixed(prefix) => format!("{prefix}{}", signatures.join(&format!(" {prefix}"))),
        }
    }
}

impl Encoding {
    pub fn encode(self, bytes: &[u8]) -> String {
        match self {
            Self::Hex => hex::encode(bytes),
            Self::Base64 => STANDARD.encode(bytes),
            Self::Base64Url => URL_SAFE_NO_PAD.encode(bytes),
        }
    }

    pub fn decode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Hex => hex::decode(text).ok(),
            Self::Base64 => STANDARD_NO_PAD.decode(text.trim_end_matches('=')).ok(),
            Self::Base64Url => URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok(),
        }
    }
}
