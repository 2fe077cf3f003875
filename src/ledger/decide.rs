//! What to do next with a request. Every decision to send, replay, hold or free a key is made here.
//!
//! The engine calls [`decide`] in a loop, with the key's record and the evidence that it has gathered so far.

use super::{
    Caller, Change, Done, Evidence, Fingerprint, Hold, HoldReason, KeyRecord, LookupResult, LookupSpec, OnMismatch,
    Policy, Purpose, Question, ResourceRef, State, StoredAnswer, Timestamp, Viewer,
};

/// What the rules know of a request.
#[derive(Clone, Copy)]
pub struct Incoming<'a> {
    pub caller: Caller,
    pub fingerprint: Fingerprint,
    pub host: &'a str,
    /// The lookup that would find what this request creates. It is not read for a key that is done.
    pub lookup: Option<&'a LookupSpec>,
    /// This request has gone to the CMS. It may still learn the result, but it is never sent twice.
    pub has_sent: bool,
}

/// Everything besides the key's record that a decision depends on.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub request: Incoming<'a>,
    pub evidence: &'a Evidence,
    pub policy: &'a Policy,
    /// When a DELETE last passed through a gate. Any resource may have been its target.
    pub deleted_at: Timestamp,
    pub now: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Claim the key, and send the request if the claim is stored.
    Send,
    /// Another request is in flight. Decide again shortly.
    Wait,
    /// Ask the CMS, and decide again.
    Ask(Question),
    /// Store the key as done with a resource that the CMS had before the first create, and decide again.
    AdoptExisting(ResourceRef),
    /// Store the change, and decide again.
    Update(Change),
    Replay(Replay),
    /// The key stays unknown.
    Hold(Hold),
    Refuse(Refusal),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replay {
    pub answer: StoredAnswer,
    pub mismatch: Option<Mismatch>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    AliasTaken(String),
    LookupUnavailable(String),
    /// The URL is given only to a caller that may see the resource.
    Mismatch {
        mismatch: Mismatch,
        url: Option<String>,
    },
    /// If the caller's lookup got no answer, a retry may succeed.
    OtherCaller {
        lookup_failure: Option<String>,
    },
    /// The request was sent, and the key has since been freed or claimed by another request.
    Superseded,
}

/// How a request differs from the one that a key record is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    Host,
    Payload,
}

/// A rule returns the question as its error when it needs evidence that has not been gathered yet.
type Ruled = Result<Decision, Question>;

pub fn decide(record: Option<&KeyRecord>, situation: &Situation) -> Decision {
    let ruled = match record {
        None => situation.when_free(),
        Some(record) => match &record.state {
            State::InFlight(_) => Ok(situation.when_in_flight()),
            State::Unknown(_) => situation.when_unknown(record),
            State::Done(done) => situation.when_done(record, done),
        },
    };
    ruled.unwrap_or_else(Decision::Ask)
}

impl Situation<'_> {
    fn when_free(&self) -> Ruled {
        if self.request.has_sent {
            return Ok(Decision::Refuse(Refusal::Superseded));
        }
        if !self.policy.before_create || self.request.lookup.is_none() {
            return Ok(Decision::Send);
        }
        Ok(match &self.evidence.require(Purpose::BeforeCreate, self.caller())?.result {
            LookupResult::Found(resource) => Decision::AdoptExisting(resource.clone()),
            LookupResult::Taken(why) => Decision::Refuse(Refusal::AliasTaken(why.clone())),
            LookupResult::Unavailable(why) => Decision::Refuse(Refusal::LookupUnavailable(why.clone())),
            // Credentials that may create but not read always get an unclear result, and must still be able to write.
            LookupResult::Empty | LookupResult::Unclear(_) => Decision::Send,
        })
    }

    fn when_in_flight(&self) -> Decision {
        if self.request.has_sent { Decision::Refuse(Refusal::Superseded) } else { Decision::Wait }
    }

    /// The last send may have been applied. It is sent again only on proof that it was not, or if that does no harm.
    fn when_unknown(&self, record: &KeyRecord) -> Ruled {
        if !record.can_look_up(self.policy) {
            return Ok(self.when_unknown_without_lookup(record));
        }
        let mut seen = self.evidence.require(Purpose::Recover, self.caller())?;
        if self.policy.has_own_credentials && !matches!(seen.result, LookupResult::Found(_)) {
            seen = self.evidence.require(Purpose::Recover, Viewer::Gate)?;
        }
        if let LookupResult::Found(resource) = &seen.result {
            let change = record.recover(record.last_send.attempt, resource.clone(), seen.question.viewer, self.now);
            return Ok(Decision::Update(change));
        }

        let is_harmless = self.policy.destination_deduplicates && !matches!(seen.result, LookupResult::Taken(_));
        let hold = match record.proves_absent(seen, self.policy, self.now) {
            Ok(()) => Hold::soon(HoldReason::ProvenAbsent),
            Err(hold) if is_harmless => hold.or_soon(),
            Err(hold) => return Ok(Decision::Hold(hold)),
        };
        Ok(if self.request.has_sent { Decision::Hold(hold) } else { self.resend(record) })
    }

    fn when_unknown_without_lookup(&self, record: &KeyRecord) -> Decision {
        if self.policy.destination_deduplicates {
            let wait_for_repeat = Decision::Hold(Hold::soon(HoldReason::Deduplicates));
            return if self.request.has_sent { wait_for_repeat } else { self.resend(record) };
        }
        if self.policy.keyed_by_header
            && let Some(mismatch) = self.mismatch(record)
        {
            return Decision::Refuse(Refusal::Mismatch { mismatch, url: None });
        }
        let reason = if self.policy.has_lookup { HoldReason::LookupLacksValue } else { HoldReason::NoLookup };
        Decision::Hold(Hold::for_operator(reason))
    }

    /// Another send is permitted. This decides whether this request may be the one.
    fn resend(&self, record: &KeyRecord) -> Decision {
        let mismatch = self.mismatch(record);
        if let Some(mismatch) = mismatch
            && self.policy.on_mismatch == OnMismatch::Reject
        {
            return Decision::Refuse(Refusal::Mismatch { mismatch, url: None });
        }
        // The key keeps the first request's lookup, which must be able to find what this request creates.
        let is_covered = match (&record.metadata.lookup, self.request.lookup) {
            (Some(first), Some(own)) => first.covers(own),
            (Some(_), None) => false,
            (None, _) => true,
        };
        if !is_covered || mismatch == Some(Mismatch::Host) {
            return Decision::Hold(Hold::for_operator(HoldReason::Differs));
        }
        Decision::Send
    }

    fn when_done(&self, record: &KeyRecord, done: &Done) -> Ruled {
        if let Some(viewer) = self.recheck_viewer(record, done)
            && self.evidence.require(Purpose::Recheck, viewer)?.result == LookupResult::Empty
        {
            return Ok(Decision::Update(Change::Free));
        }
        if let Some(answer) = record.answer_for(self.request.caller) {
            return Ok(self.replay(record, answer, done.url.as_ref()));
        }

        // A stored answer goes only to the caller that it was given to. Any other gets what the CMS shows it.
        let mut lookup_failure = None;
        if record.can_look_up(self.policy) {
            match &self.evidence.require(Purpose::Show, self.caller())?.result {
                LookupResult::Found(resource) => {
                    return Ok(
                        match record.recover(record.last_send.attempt, resource.clone(), self.caller(), self.now) {
                            Change::Keep => self.replay(record, &resource.answer, resource.url.as_ref()),
                            change => Decision::Update(change),
                        },
                    );
                }
                LookupResult::Unavailable(why) => lookup_failure = Some(why.clone()),
                LookupResult::Empty | LookupResult::Taken(_) | LookupResult::Unclear(_) => {}
            }
        }
        Ok(Decision::Refuse(match (self.mismatch(record), self.policy.on_mismatch) {
            (Some(mismatch), OnMismatch::Reject) => Refusal::Mismatch { mismatch, url: None },
            _ => Refusal::OtherCaller { lookup_failure },
        }))
    }

    /// Whose credentials should ask whether the resource still exists; `None` if no recheck is due or possible.
    fn recheck_viewer(&self, record: &KeyRecord, done: &Done) -> Option<Viewer> {
        let after = self.policy.recheck_after?;
        let is_due = self.now.since(done.confirmed_at) > after || self.deleted_at >= done.confirmed_at;
        if !is_due || done.id.is_none() || self.request.has_sent {
            return None;
        }
        let viewer = if self.policy.has_own_credentials { Viewer::Gate } else { self.caller() };
        record.is_visible_to(viewer, self.policy).then_some(viewer)
    }

    fn replay(&self, record: &KeyRecord, answer: &StoredAnswer, url: Option<&String>) -> Decision {
        match (self.mismatch(record), self.policy.on_mismatch) {
            (Some(mismatch), OnMismatch::Reject) => Decision::Refuse(Refusal::Mismatch { mismatch, url: url.cloned() }),
            (mismatch, _) => Decision::Replay(Replay { answer: answer.clone(), mismatch }),
        }
    }

    fn mismatch(&self, record: &KeyRecord) -> Option<Mismatch> {
        record.mismatch(self.request.fingerprint, self.request.host)
    }

    fn caller(&self) -> Viewer {
        Viewer::Caller(self.request.caller)
    }
}

impl KeyRecord {
    pub fn can_look_up(&self, policy: &Policy) -> bool {
        policy.has_lookup && self.metadata.lookup.is_some()
    }

    pub fn can_look_up_in_background(&self, policy: &Policy) -> bool {
        policy.has_own_credentials && self.can_look_up(policy)
    }

    pub fn mismatch(&self, fingerprint: Fingerprint, host: &str) -> Option<Mismatch> {
        // Without a namespace, only the host name tells two sites of one CMS apart.
        if self.metadata.namespace.is_none() && !host_name(host).eq_ignore_ascii_case(host_name(&self.metadata.host)) {
            return Some(Mismatch::Host);
        }
        (fingerprint != self.last_send.fingerprint).then_some(Mismatch::Payload)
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
