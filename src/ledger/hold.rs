//! Why a key stays unknown, and when to come back.

use std::time::Duration;

use super::Timestamp;

pub const SOON: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub reason: HoldReason,
    /// `None` if only an operator can settle the key.
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HoldReason {
    #[error("the route has no lookup")]
    NoLookup,
    #[error("the request lacked a value that the lookup needs, or the CMS did not list its newest records to it")]
    LookupLacksValue,
    #[error("a repeat will be sent again")]
    Deduplicates,
    #[error("this request differs too much from the first to be sent in its place")]
    Differs,
    #[error("the CMS has no record, so the next repeat will be sent")]
    ProvenAbsent,
    #[error("the CMS shows no record, but may be working on it until {0}")]
    Settling(Timestamp),
    #[error("the CMS shows no record, and the route says `on_absent: hold`")]
    OnAbsentHold,
    #[error("the CMS shows no record, but may hide it or have stored it under another name{}", in_brackets(.0))]
    Inconclusive(Option<String>),
    #[error("the CMS shows no record, but to other credentials than the sender's")]
    OtherViewer,
    #[error("the CMS shows no record, but it called the write a success")]
    Acknowledged,
    #[error("the CMS shows no record, but the lookup has just missed one that exists, and is being checked")]
    Auditing,
    #[error("the CMS shows no record, but this route's lookup or recheck is blind (`oncegate audit list`)")]
    Blind,
    #[error("{0}")]
    CannotTell(String),
}

fn in_brackets(cause: &Option<String>) -> String {
    cause.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default()
}

impl Hold {
    pub fn soon(reason: HoldReason) -> Self {
        Self { reason, retry_after: Some(SOON) }
    }

    pub fn for_operator(reason: HoldReason) -> Self {
        Self { reason, retry_after: None }
    }

    pub(super) fn or_soon(self) -> Self {
        Self { retry_after: self.retry_after.or(Some(SOON)), ..self }
    }
}

impl HoldReason {
    pub fn settles_at(&self) -> Option<Timestamp> {
        if let Self::Settling(at) = self { Some(*at) } else { None }
    }

    /// Whether this is what a lookup found, which the key's record keeps for the operator.
    pub fn is_finding(&self) -> bool {
        !matches!(self, Self::NoLookup | Self::LookupLacksValue | Self::Deduplicates | Self::Differs)
    }
}
