//! The decision for a key that is done. A repeat gets the result, unless the key no longer stands for this request.

use std::time::Duration;

use super::{
    Change, Decision, Done, Drift, FreeReason, Incoming, KeyEnds, KeyRecord, LookupResult, Mismatch, OnMismatch,
    Purpose, Question, Refusal, Replay, SOON, Situation, StoredAnswer, Timestamp, Viewer, decide::Ruled,
};

/// How long a response may take to be written to its client.
pub const DELIVERY_WAIT: Duration = Duration::from_secs(2);

impl Situation<'_> {
    pub(super) fn when_done(&self, record: &KeyRecord, done: &Done) -> Ruled {
        if !self.request.has_sent {
            if let Some(decision) = self.if_deleted(record, done)? {
                return Ok(decision);
            }
            if let Some(reason) = self.has_ended(record, done)? {
                return Ok(Decision::Free(reason));
            }
            if self.awaits_delivery(done) {
                return Ok(Decision::Wait);
            }
            if self.has_vacated_alias(record, done)? {
                return Ok(Decision::Free(FreeReason::AliasVacated));
            }
        }
        self.result_for_caller(record, done)
    }

    /// `None` unless a recheck is due and says that the resource is gone.
    fn if_deleted(&self, record: &KeyRecord, done: &Done) -> Result<Option<Decision>, Question> {
        let (Some(after), Some(viewer)) = (self.policy.recheck_after, self.recheck_viewer(record, done)) else {
            return Ok(None);
        };
        let is_recent = |at: Option<Timestamp>| at >= Some(done.confirmed_at);
        let was_deleted = is_recent(self.writes.deleted_at);
        // Until then a read may lag behind the create, and only a DELETE of this very resource explains a miss.
        let due_at = done.confirmed_at + after;
        if self.now < due_at && !was_deleted && !is_recent(self.writes.bulk_deleted_at) {
            return Ok(None);
        }
        let recheck = self.evidence.require(Purpose::Recheck, viewer)?;
        if !recheck.is_empty() {
            return Ok(None);
        }
        // A replay would report a success for a resource that is probably gone, so these two cases are refused.
        if was_deleted && self.trust.is_blind {
            return Ok(Some(Decision::Refuse(Refusal::MayBeDeleted { retry_after: None })));
        }
        if !was_deleted && recheck.asked_at < due_at {
            let retry_after = Some(due_at.since(self.now).max(SOON));
            return Ok(Some(Decision::Refuse(Refusal::MayBeDeleted { retry_after })));
        }
        let is_gone = was_deleted || (!self.trust.is_blind && self.is_corroborated(record, viewer)?);
        Ok(is_gone.then_some(Decision::Free(FreeReason::Deleted)))
    }

    /// A recheck by the wrong id calls every resource gone, so the other ways to the resource are tried too.
    fn is_corroborated(&self, record: &KeyRecord, viewer: Viewer) -> Result<bool, Question> {
        let mut another_agrees = false;
        if record.can_look_up(self.policy) {
            let listed = self.evidence.require(Purpose::LookUpDone, viewer)?;
            if listed.is_found() {
                return Ok(false);
            }
            another_agrees = listed.is_empty() && record.has_conclusive_lookup();
        }
        let at_address = self.evidence.require(Purpose::Address, viewer)?;
        Ok(!at_address.is_found() && (another_agrees || at_address.is_empty() || !self.trust.recheck_is_doubted))
    }

    /// A key that is made of content alone is a guess that two equal requests are one write. It can end early.
    fn has_ended(&self, record: &KeyRecord, done: &Done) -> Result<Option<FreeReason>, Question> {
        let Some(delivered_at) = done.delivered_at.filter(|_| !self.request.is_declared_retry) else { return Ok(None) };
        match self.request.key_ends {
            KeyEnds::Never => return Ok(None),
            KeyEnds::Answered => return Ok(Some(FreeReason::Answered)),
            // A request that came before any client had the answer may be a retry.
            KeyEnds::Changed if self.request.arrived_at < delivered_at => return Ok(None),
            KeyEnds::Changed => {}
        }
        if self.writes.updated_at >= Some(done.since()) {
            return Ok(Some(FreeReason::Changed));
        }
        let has_changed = !self.trust.is_blind && self.drift(record, done)? != Drift::Unchanged;
        Ok(has_changed.then_some(FreeReason::Changed))
    }

    /// A twin is the first request's repeat only if that one's client has left, which shows once its response is written.
    fn awaits_delivery(&self, done: &Done) -> bool {
        let Incoming { key_ends, has_found, is_declared_retry, .. } = self.request;
        key_ends == KeyEnds::Answered && !has_found && !is_declared_retry && self.now < done.since() + DELIVERY_WAIT
    }

    /// Whether other content may take the alias, because the resource that had it has been renamed.
    fn has_vacated_alias(&self, record: &KeyRecord, done: &Done) -> Result<bool, Question> {
        let is_new_content = self.policy.on_mismatch == OnMismatch::Reject
            && self.mismatch(record) == Some(Mismatch::Payload)
            && !self.request.is_declared_retry;
        let can_prove = record.can_look_up(self.policy) && record.has_conclusive_lookup() && !record.metadata.stand_in;
        let Some(viewer) = self.trusted_viewer(record) else { return Ok(false) };
        if !is_new_content || !can_prove {
            return Ok(false);
        }
        let listed = self.evidence.require(Purpose::LookUpDone, viewer)?;
        if !listed.is_empty() || self.trust.is_blind {
            return Ok(false);
        }
        // A lookup may lag behind the create for as long as `settle`. Before then, the rename itself must be seen.
        let settled_at = done.since() + self.policy.settle;
        if listed.asked_at >= settled_at && self.trust.check_lookup(settled_at).is_ok() {
            return Ok(true);
        }
        Ok(self.drift(record, done)? == Drift::Renamed)
    }

    /// A stored answer goes only to the caller that it was given to. Any other gets what the CMS shows it.
    fn result_for_caller(&self, record: &KeyRecord, done: &Done) -> Ruled {
        if let Some(answer) = record.answer_for(self.request.caller) {
            return Ok(self.replay(record, answer.clone(), done.url.as_ref()));
        }
        let mut lookup_failure = None;
        if record.can_look_up(self.policy) {
            match &self.evidence.require(Purpose::LookUpDone, self.caller())?.result {
                LookupResult::Found(resource) => {
                    let change = record.recover(record.last_send.attempt, resource.clone(), self.caller(), self.now);
                    return Ok(match change {
                        Change::Keep => self.replay(record, resource.answer.clone(), resource.url.as_ref()),
                        change => Decision::Update(change),
                    });
                }
                LookupResult::Unavailable(why) => lookup_failure = Some(why.clone()),
                LookupResult::Empty | LookupResult::Taken(_) | LookupResult::Unclear(_) => {}
            }
        }
        // The resource appeared after this caller's own send, so telling it where gives nothing older away.
        let is_sender = record.last_send.caller == self.request.caller;
        if is_sender && record.last_send.was_absent {
            return Ok(self.replay(record, StoredAnswer::of_reference(done), done.url.as_ref()));
        }
        Ok(self.rejection(record, None).unwrap_or(Decision::Refuse(Refusal::OtherCaller { lookup_failure, is_sender })))
    }

    fn replay(&self, record: &KeyRecord, answer: StoredAnswer, url: Option<&String>) -> Decision {
        self.rejection(record, url).unwrap_or(Decision::Replay(Replay { answer, mismatch: self.mismatch(record) }))
    }

    /// What a recheck shows of changes to the resource. Without a recheck, none is known.
    fn drift(&self, record: &KeyRecord, done: &Done) -> Result<Drift, Question> {
        let Some(viewer) = self.recheck_viewer(record, done) else { return Ok(Drift::Unchanged) };
        Ok(self.evidence.require(Purpose::Recheck, viewer)?.drift)
    }

    /// `None` if no recheck is possible.
    fn recheck_viewer(&self, record: &KeyRecord, done: &Done) -> Option<Viewer> {
        if self.policy.recheck_after.is_none() || done.id.is_none() {
            return None;
        }
        self.trusted_viewer(record)
    }

    /// Credentials that would see the resource if it existed, if this request has any at hand.
    fn trusted_viewer(&self, record: &KeyRecord) -> Option<Viewer> {
        let viewer = if self.policy.has_own_credentials { Viewer::Gate } else { self.caller() };
        record.is_visible_to(viewer, self.policy).then_some(viewer)
    }
}

impl KeyRecord {
    pub fn has_conclusive_lookup(&self) -> bool {
        self.metadata.lookup.as_ref().is_some_and(|lookup| lookup.conclusive)
    }
}
