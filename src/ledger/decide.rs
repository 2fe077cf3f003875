//! What to do with a request, given its key's record.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Caller, Fingerprint, KeyRecord, State, Timestamp};

/// The settings of a route that the rules depend on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Policy {
    pub on_mismatch: OnMismatch,
    pub destination_deduplicates: bool,
    pub has_lookup: bool,
    pub has_own_credentials: bool,
    pub absent_for: AbsentFor,
    pub on_absent: OnAbsent,
    pub settle: Duration,
    pub recheck_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnMismatch {
    #[default]
    Replay,
    Reject,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AbsentFor {
    #[default]
    SameCaller,
    AnyCaller,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnAbsent {
    #[default]
    Hold,
    Resend,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Create,
    Wait,
    /// Ask whether the record still exists, before anything is said about it.
    Recheck,
    /// Give the caller the answer that it earned.
    Replay,
    /// The key is done, but the answer is not this caller's: ask the CMS with the caller's own credentials.
    LookUpForCaller,
    OtherCaller,
    /// The key is unknown: ask the CMS.
    LookUp,
    Resend,
    /// The key is unknown, and only an operator can settle it.
    Hold,
}

/// A lookup that showed no record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Absence {
    pub asked_at: Timestamp,
    /// `None` for the gate's own credentials.
    pub seen_by: Option<Caller>,
}

/// Why an empty lookup allows no resend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// The CMS may have stored the record under another name.
    Inconclusive,
    /// These credentials might not see the record.
    OtherCaller,
    /// The CMS may still be working, until this time.
    Settling(Timestamp),
    /// The route says `on_absent: hold`.
    Policy,
}

/// `deleted_at` is when a DELETE last passed through, which any record may have fallen to.
pub fn next_step(
    record: Option<&KeyRecord>,
    caller: Caller,
    policy: &Policy,
    deleted_at: Timestamp,
    now: Timestamp,
) -> Next {
    let Some(record) = record else { return Next::Create };
    match &record.state {
        State::InFlight(_) => Next::Wait,
        State::Done(done) => {
            let is_due = |after| now.since(done.confirmed_at) > after || deleted_at >= done.confirmed_at;
            let can_ask = done.id.is_some() && (policy.has_own_credentials || record.is_visible_to(caller, policy));
            if can_ask && policy.recheck_after.is_some_and(is_due) {
                Next::Recheck
            } else {
                record.when_done(caller, policy)
            }
        }
        State::Unknown(_) if record.can_look_up(policy) => Next::LookUp,
        State::Unknown(_) if policy.destination_deduplicates => Next::Resend,
        State::Unknown(_) => Next::Hold,
    }
}

impl KeyRecord {
    /// The step for a done key that needs no recheck, or has had one.
    pub fn when_done(&self, caller: Caller, policy: &Policy) -> Next {
        if self.answer_for(caller).is_some() {
            Next::Replay
        } else if self.can_look_up(policy) {
            Next::LookUpForCaller
        } else {
            Next::OtherCaller
        }
    }

    pub fn can_look_up(&self, policy: &Policy) -> bool {
        policy.has_lookup && self.metadata.lookup.is_some()
    }

    /// Whether a request is not the one that this record is about.
    pub fn is_mismatch(&self, fingerprint: Fingerprint, host: &str) -> bool {
        fingerprint != self.last_send.fingerprint || self.is_other_site(host)
    }

    /// Without a namespace, only the host name tells two sites of one CMS apart.
    pub fn is_other_site(&self, host: &str) -> bool {
        self.metadata.namespace.is_none() && !host_name(host).eq_ignore_ascii_case(host_name(&self.metadata.host))
    }

    /// Whether `absence` is evidence that the last send did nothing.
    pub fn permits_resend(&self, absence: Absence, policy: &Policy) -> Result<(), Hold> {
        let conclusive = self.metadata.lookup.as_ref().is_some_and(|probe| probe.conclusive);
        let unknown = self.unknown().filter(|_| conclusive).ok_or(Hold::Inconclusive)?;
        if absence.seen_by.is_some_and(|caller| !self.is_visible_to(caller, policy)) {
            return Err(Hold::OtherCaller);
        }
        let settled_at = unknown.settle_from + policy.settle;
        if absence.asked_at < settled_at {
            return Err(Hold::Settling(settled_at));
        }
        if policy.on_absent == OnAbsent::Hold { Err(Hold::Policy) } else { Ok(()) }
    }

    /// Whether the CMS would show this key's record to `caller`, if it had one.
    fn is_visible_to(&self, caller: Caller, policy: &Policy) -> bool {
        caller == self.last_send.caller || (policy.absent_for == AbsentFor::AnyCaller && caller != Caller::ANONYMOUS)
    }
}

/// A Host without its port.
pub fn host_name(host: &str) -> &str {
    let name = match host.rsplit_once(':') {
        Some((name, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => name,
        _ => host,
    };
    name.trim_end_matches('.')
}
