//! Puts the ledger's questions to the CMS, and keeps what the answers say about the key and its route.

use std::sync::Mutex;

use super::{
    Engine, GuardedRequest,
    lookup::{CreatedResource, LookupRequest, id_of},
    progress::Progress,
};
use crate::{
    config::OncePlan,
    failpoint::failpoint,
    ledger::{
        Drift, Key, KeyRecord, LookupResult, LookupSpec, Observation, Purpose, Question, ResourceRef, Trust, Viewer,
    },
    locked,
    store::Result,
    telemetry::metrics,
};

impl Engine {
    pub(super) async fn ask(
        &self,
        request: &GuardedRequest,
        record: Option<KeyRecord>,
        question: Question,
        progress: &mut Progress<'_>,
    ) {
        let (plan, key) = (&*request.plan, progress.location.key);
        let credentials = (question.viewer != Viewer::Gate).then_some(&request.request.head);
        let is_by_id = matches!(question.purpose, Purpose::Recheck | Purpose::Address);
        let seen = match &record {
            Some(record) => {
                let created = is_by_id.then(|| CreatedResource::new(&request.request, record));
                let query = LookupRequest::about(plan, key, record, credentials);
                self.observe(LookupRequest { created: created.as_ref(), ..query }, question).await
            }
            None => {
                let metadata = &match question.purpose {
                    Purpose::Mark => request.metadata(request.among_newest().cloned()),
                    _ => progress.new_metadata(request, request.lookup_before_create()),
                };
                self.observe(LookupRequest::new(plan, key, metadata, credentials), question).await
            }
        };
        let is_lookup = !is_by_id && question.purpose != Purpose::Mark;
        if is_lookup {
            count_lookup(plan, &seen);
        }
        failpoint("recovery.looked_up");

        // A lookup that only corroborates a recheck finds nothing new.
        let is_replay = record.as_ref().is_some_and(|record| record.answer_for(request.identity.caller).is_some());
        progress.has_found |= is_lookup && !is_replay && seen.is_found();
        if let (Purpose::Recover, LookupResult::Found(resource)) = (question.purpose, &seen.result) {
            self.note_owner(request, key, resource).await;
        }
        if let Some(record) = record {
            // If this is not stored, the next repeat asks again, and `settle` starts later.
            let _ = self.store_observation(plan, key, record, &seen).await;
        }
        progress.evidence.add(seen);
    }

    /// The id of a resource whose answer has none, as when the client did not select it. Later decisions need the id.
    pub(super) async fn learn_id(
        &self,
        request: &GuardedRequest,
        key: Key,
        claim: &KeyRecord,
        created: &ResourceRef,
    ) -> Option<String> {
        let (spec, has_views) = (claim.metadata.lookup.as_ref()?, request.plan.lookup.as_ref()?.reply.call().is_some());
        if claim.own_id().is_some() || !has_views || created.answer.body.is_empty() {
            return claim.own_id().map(str::to_owned);
        }
        let query = LookupRequest::about(&request.plan, key, claim, Some(&request.request.head));
        let found = match &spec.newest {
            Some(newest) => {
                let picked = self.pick_among_newest(query, spec, newest).await.ok()?;
                return id_of(query, &picked.resource);
            }
            None => self.lookups.ask(query, Purpose::Audit).await.0,
        };
        found.found::<()>().ok()?.id
    }

    /// Asks one question. Every query of a route goes through here, so that each stall is noticed.
    pub(super) async fn observe(&self, query: LookupRequest<'_>, question: Question) -> Observation {
        let asked_at = self.records.now();
        let mut seen = match &query.metadata.lookup {
            Some(spec @ LookupSpec { newest: Some(newest), .. }) if question.purpose == Purpose::Recover => {
                // Many quick requests are no stall, so only the slowest counts.
                let slowest = Mutex::default();
                let query = LookupRequest { slowest: Some(&slowest), ..query };
                let result = Box::pin(self.recover_among_newest(query, spec, newest)).await;
                let answered_at = asked_at + *locked(&slowest);
                Observation { question, asked_at, answered_at, result, drift: Drift::Unchanged }
            }
            _ => {
                let (result, drift) = self.lookups.ask(query, question.purpose).await;
                Observation { question, asked_at, answered_at: self.records.now(), result, drift }
            }
        };
        let is_about_own_resource = !matches!(question.purpose, Purpose::BeforeCreate | Purpose::Mark);
        if seen.is_empty() && is_about_own_resource {
            seen.result = Box::pin(self.lookups.unless_hidden(query)).await;
        }
        let has_timed_out = seen.answered_at.since(asked_at) >= self.lookups.timeout(query.plan);
        if has_timed_out || seen.is_slow(&query.plan.policy) {
            self.audits.note_stall(query.plan, seen.answered_at);
        }
        seen
    }

    pub(super) async fn store_observation(
        &self,
        plan: &OncePlan,
        key: Key,
        record: KeyRecord,
        seen: &Observation,
    ) -> Result<Option<KeyRecord>> {
        let (attempt, trust) = (record.last_send.attempt, self.audits.trust(plan, key));
        self.records.update(key, record, |record| record.observe(attempt, seen, &plan.policy, &trust)).await
    }

    /// How far the route's queries can be believed. An audit stores its verdict before it closes, so it is read last.
    pub(super) async fn trust(&self, plan: &OncePlan, key: Key) -> Result<Trust> {
        let of_this_gate = self.audits.trust(plan, key);
        Ok(Trust { is_blind: !self.verdicts_of(plan).await?.is_empty(), ..of_this_gate })
    }
}

pub fn count_lookup(plan: &OncePlan, seen: &Observation) {
    let label = match seen.result {
        LookupResult::Found(_) => "found",
        LookupResult::Empty => "absent",
        _ => "cannot_tell",
    };
    metrics::LOOKUPS.with_label_values(&[plan.name.as_str(), label]).inc();
}
