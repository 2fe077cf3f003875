//! When an empty lookup proves that a send did nothing. A resend is safe because of the rules in this file.
//!
//! There are two steps. [`LookupBasis::is_conclusive`] judges the lookup itself, once, when the key is claimed.
//! [`KeyRecord::proves_absent`] judges one result of that lookup: who asked and when, whether the CMS has been
//! responsive for all of `settle`, and whether the audit trusts the lookup.

use std::time::Duration;

use super::{
    AbsentFor, Caller, CmsHas, Hold, HoldReason, KeyRecord, LookupResult, Observation, OnAbsent, Policy, Timestamp,
    Unknown, Viewer, hold::SOON,
};

/// The resource may show up at any moment, so callers come back before `settle` is over.
const LONGEST_WAIT_WHILE_SETTLING: Duration = Duration::from_secs(10);
const LONGEST_WAIT_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// What a gate has learnt about a route's queries from other keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Trust {
    /// An audit has shown that the lookup or the recheck misses resources that exist.
    pub is_blind: bool,
    /// When the lookup first missed a resource whose audit is still open.
    pub lookup_missed_at: Option<Timestamp>,
    /// The recheck has missed a resource whose audit is still open, or this key's own audit is not over.
    pub recheck_is_doubted: bool,
    /// When a query of the route was last slow or timed out.
    pub stalled_at: Option<Timestamp>,
}

impl Trust {
    /// Only a miss from before `settled_at` counts. Where reads lag there is always a newer one, and none would end.
    pub(super) fn check_lookup(&self, settled_at: Timestamp) -> Result<(), HoldReason> {
        if self.is_blind {
            return Err(HoldReason::Blind);
        }
        if self.lookup_missed_at.is_some_and(|missed_at| missed_at <= settled_at) {
            return Err(HoldReason::Auditing);
        }
        Ok(())
    }
}

impl Unknown {
    /// The state once the lookup `seen` is taken into account. A stall stops the clock, and an empty lookup starts it.
    pub(super) fn with_observation(&self, seen: &Observation, policy: &Policy, trust: &Trust) -> Self {
        let mut next = self.clone();
        if seen.shows_stall(policy) {
            next.stalled_at = next.stalled_at.max(Some(seen.answered_at));
        }
        if let LookupResult::Taken(_) = seen.result {
            next.cms_has = Some(CmsHas::SimilarResource);
        }
        let stalled_at = next.stalled_at.max(trust.stalled_at);
        if next.empty_since < stalled_at || seen.shows_stall(policy) {
            next.empty_since = None;
        }
        if seen.is_empty() && next.empty_since.is_none() {
            // The CMS may have sat on the lookup for a while. Without `settle`, the lookup is proof as it stands.
            next.empty_since = Some(seen.answered_at.min(seen.asked_at + policy.settle)).max(stalled_at);
        }
        next
    }
}

/// What a request's lookup asks for, and what is known about how the CMS will store it.
#[derive(Clone, Copy, Debug, Default)]
pub struct LookupBasis {
    /// The request has no alias, and its `Idempotency-Key` stands in.
    pub alias_is_stand_in: bool,
    pub alias_is_fingerprint: bool,
    /// The lookup asks for the trimmed NFC form of namespace and alias, while the CMS got what the client wrote.
    pub names_were_normalized: bool,
    /// The lookup asks for text that was read in the body's declared charset, and the CMS may have read it as UTF-8.
    pub charset_is_doubtful: bool,
    pub fails_stable_alias: bool,
    pub fits_unstable_if: bool,
    pub fails_shown_if: bool,
    pub get_uses_alias: bool,
    pub stamp: StampUse,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StampUse {
    #[default]
    NoStamp,
    /// `match` asks for the value in the stamp's field, whether the gate or the client put it there.
    Matched,
    /// The gate stamped the request, but `match` asks for something else.
    NotMatched,
    /// The gate could not stamp the request, and the lookup asks for the key, or not for the client's own value.
    Missing,
}

/// Why a lookup might miss a resource that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Doubt {
    #[error("the request has no alias that the CMS knows")]
    NoAlias,
    #[error("the alias or the namespace has white space around it, or is not in Unicode NFC")]
    Normalized,
    #[error("the body declares another charset, but is valid UTF-8 too")]
    Charset,
    #[error("the alias does not fit `stable_alias`")]
    UnstableAlias,
    #[error("the request fits `unstable_if`, or not `stable_if`")]
    UnstableRequest,
    #[error("the request does not fit `shown_if`")]
    MayBeHidden,
    #[error("the request could not be stamped")]
    Unstamped,
}

impl LookupBasis {
    /// Succeeds if the lookup asks only for values that the CMS stores just as they were sent.
    pub fn is_conclusive(&self) -> Result<(), Doubt> {
        if self.fails_shown_if {
            return Err(Doubt::MayBeHidden);
        }
        if self.stamp == StampUse::Missing {
            return Err(Doubt::Unstamped);
        }
        if self.stamp == StampUse::Matched && !self.get_uses_alias {
            return Ok(());
        }
        if self.alias_is_stand_in || self.alias_is_fingerprint {
            return Err(Doubt::NoAlias);
        }
        if self.names_were_normalized {
            return Err(Doubt::Normalized);
        }
        if self.charset_is_doubtful {
            return Err(Doubt::Charset);
        }
        if self.fails_stable_alias {
            return Err(Doubt::UnstableAlias);
        }
        if self.fits_unstable_if {
            return Err(Doubt::UnstableRequest);
        }
        Ok(())
    }
}

impl KeyRecord {
    /// Succeeds if `seen` proves that the last send of this unknown key did nothing.
    pub fn proves_absent(
        &self,
        seen: &Observation,
        policy: &Policy,
        trust: &Trust,
        now: Timestamp,
    ) -> Result<(), Hold> {
        let (Some(unknown), Some(lookup)) = (self.unknown(), &self.metadata.lookup) else {
            return Err(Hold::for_operator(HoldReason::NoLookup));
        };
        // A CMS that has stalled may hold the write in a queue for any time, so only time in which it answered counts.
        let empty_since = unknown.with_observation(seen, policy, trust).empty_since.unwrap_or(unknown.settle_from);
        let settled_at = unknown.settle_from.max(empty_since) + policy.settle;
        let is_early = seen.asked_at < settled_at;
        let while_settling = is_early.then(|| settled_at.since(now).clamp(SOON, LONGEST_WAIT_WHILE_SETTLING));

        match &seen.result {
            LookupResult::Empty => {}
            LookupResult::Found(_) => return Err(Hold::soon(HoldReason::CannotTell("the CMS has the record".into()))),
            LookupResult::Taken(why) => {
                return Err(Hold { reason: HoldReason::CannotTell(why.clone()), retry_after: while_settling });
            }
            LookupResult::Unclear(why) | LookupResult::Unavailable(why) => {
                let wait = while_settling.unwrap_or(LONGEST_WAIT_AFTER_FAILURE).min(LONGEST_WAIT_AFTER_FAILURE);
                return Err(Hold { reason: HoldReason::CannotTell(why.clone()), retry_after: Some(wait) });
            }
        }
        if unknown.acknowledged {
            return Err(Hold { reason: HoldReason::Acknowledged, retry_after: while_settling });
        }
        if !lookup.conclusive {
            return Err(Hold { reason: HoldReason::Inconclusive(lookup.doubt.clone()), retry_after: while_settling });
        }
        if !self.is_visible_to(seen.question.viewer, policy) {
            return Err(Hold::soon(HoldReason::OtherViewer));
        }
        if is_early {
            return Err(Hold { reason: HoldReason::Settling(settled_at), retry_after: while_settling });
        }
        if policy.on_absent == OnAbsent::Hold {
            return Err(Hold::for_operator(HoldReason::OnAbsentHold));
        }
        trust.check_lookup(settled_at).map_err(|reason| match reason {
            HoldReason::Blind => Hold::for_operator(reason),
            _ => Hold::soon(reason),
        })
    }

    /// Whether the CMS would show this key's resource to `viewer`, if it had one.
    pub(super) fn is_visible_to(&self, viewer: Viewer, policy: &Policy) -> bool {
        let Viewer::Caller(caller) = viewer else { return true };
        caller == self.last_send.caller || (policy.absent_for == AbsentFor::AnyCaller && caller != Caller::ANONYMOUS)
    }
}
