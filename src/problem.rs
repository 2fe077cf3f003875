//! The gate's own refusals and failures, as values. `proxy` turns them into HTTP.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    KeyMissing,
    KeyInvalid,
    BodyInvalid,
    PersistedQuery,
    BadSignature,
    BodyTimeout,
    InProgress,
    OtherCaller,
    BodyTooLarge,
    PayloadMismatch,
    AliasTaken,
    HeaderTooLarge,
    UpstreamUnreachable,
    OutcomeUnknown,
    LookupUnavailable,
    StoreUnavailable,
    Overloaded,
}

impl Code {
    pub fn name(self) -> &'static str {
        self.name_and_status().0
    }

    pub fn status(self) -> u16 {
        self.name_and_status().1
    }

    fn name_and_status(self) -> (&'static str, u16) {
        match self {
            Self::KeyMissing => ("key_missing", 400),
            Self::KeyInvalid => ("key_invalid", 400),
            Self::BodyInvalid => ("body_invalid", 400),
            Self::PersistedQuery => ("persisted_query_not_supported", 400),
            Self::BadSignature => ("bad_signature", 401),
            Self::BodyTimeout => ("body_timeout", 408),
            Self::InProgress => ("in_progress", 409),
            Self::OtherCaller => ("other_caller", 409),
            Self::BodyTooLarge => ("body_too_large", 413),
            Self::PayloadMismatch => ("payload_mismatch", 422),
            Self::AliasTaken => ("alias_taken", 422),
            Self::HeaderTooLarge => ("header_too_large", 431),
            Self::UpstreamUnreachable => ("upstream_unreachable", 502),
            Self::OutcomeUnknown => ("outcome_unknown", 503),
            Self::LookupUnavailable => ("lookup_unavailable", 503),
            Self::StoreUnavailable => ("store_unavailable", 503),
            Self::Overloaded => ("overloaded", 503),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub code: Code,
    /// The cause and the remedy.
    pub detail: String,
    pub retry_after: Option<Duration>,
    /// The URL of the existing resource, if the caller is allowed to know it.
    pub url: Option<String>,
}

impl Problem {
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        let is_transient =
            matches!(code, Code::InProgress | Code::LookupUnavailable | Code::StoreUnavailable | Code::Overloaded);
        Self { code, detail: detail.into(), retry_after: is_transient.then_some(Duration::from_secs(1)), url: None }
    }

    pub fn retry_after(self, retry_after: Option<Duration>) -> Self {
        Self { retry_after, ..self }
    }

    pub fn unreachable(cause: &str) -> Self {
        let detail = format!("The request was not sent: {cause}. It is safe to send again.");
        Self::new(Code::UpstreamUnreachable, detail)
    }

    pub fn too_large(limit: impl std::fmt::Display) -> Self {
        let detail = format!(
            "The body is larger than `limits.body` ({limit}). Nothing was sent. Send less, or raise the limit."
        );
        Self::new(Code::BodyTooLarge, detail)
    }

    /// `what` completes "The gate has too ...", and `setting` is the name of the limit.
    pub fn overloaded(what: &str, setting: &str, limit: impl std::fmt::Display) -> Self {
        let detail =
            format!("The gate has too {what} (`limits.{setting}` is {limit}). Nothing was sent; try again shortly.");
        Self::new(Code::Overloaded, detail)
    }
}
