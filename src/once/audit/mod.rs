//! Audits each route's lookup and recheck on resources that the CMS has just created. `ledger/audit.rs` judges the results.

mod queue;
mod verdict;

use std::{sync::Arc, time::Duration};

pub use queue::Audits;
use queue::Next;
pub use verdict::{BlindVerdict, stored_verdicts};

use super::{
    Engine, GuardedRequest,
    lookup::{CreatedResource, LookupRequest},
    writes::addresses_of,
};
use crate::{
    config::OncePlan,
    document::ResourceAddress,
    ledger::{Audit, AuditRound, AuditStep, Audited, Key, KeyMetadata, KeyRecord, Purpose, Question, SOON, Viewer},
    request::Head,
    telemetry::metrics,
};

/// The labels of `oncegate_audits_total`.
pub const AUDIT_RESULTS: [&str; 3] = ["passed", "inconclusive", "blind"];
const ROUND_INTERVAL: Duration = Duration::from_secs(1);
/// How long the worker sleeps before it looks for new resources. A first round must follow its create closely.
const IDLE_POLL: Duration = Duration::from_millis(50);

/// A resource that is known to exist, and all that is needed to ask for it.
pub struct Subject {
    plan: Arc<OncePlan>,
    key: Key,
    metadata: KeyMetadata,
    id: Option<String>,
    created: CreatedResource,
    addresses: Vec<ResourceAddress>,
    viewer: Viewer,
    /// The sender's credentials are only ever held in memory.
    head: Head,
}

impl Subject {
    fn new(request: &GuardedRequest, key: Key, record: &KeyRecord) -> Self {
        let has_own_credentials = request.plan.policy.has_own_credentials;
        Self {
            plan: request.plan.clone(),
            key,
            metadata: record.metadata.clone(),
            id: record.done().and_then(|done| done.id.clone()),
            created: CreatedResource::new(&request.request, record),
            addresses: addresses_of(request, record),
            viewer: if has_own_credentials { Viewer::Gate } else { Viewer::Caller(request.identity.caller) },
            head: request.request.head.clone(),
        }
    }

    fn query(&self) -> LookupRequest<'_> {
        LookupRequest {
            id: self.id.as_deref(),
            created: Some(&self.created),
            ..LookupRequest::new(
                &self.plan,
                self.key,
                &self.metadata,
                (self.viewer != Viewer::Gate).then_some(&self.head),
            )
        }
    }

    /// The method and target that `query` asks with; `None` if it is not audited on this resource.
    fn target(&self, query: Audited) -> Option<String> {
        match query {
            // No decision rests on an inconclusive lookup, so it may miss.
            Audited::Lookup => {
                self.metadata.lookup.as_ref().filter(|it| it.conclusive).and(self.query().describe_lookup())
            }
            Audited::Recheck => self.query().describe(&self.id.as_ref().and(self.plan.recheck.as_ref())?.get),
        }
    }
}

impl Engine {
    /// Offers a create that the CMS has confirmed. Under load, only a sample is audited.
    pub(super) fn offer_for_audit(self: &Arc<Self>, request: &GuardedRequest, key: Key, record: &KeyRecord) {
        let plan = &request.plan;
        let has_id = record.done().is_some_and(|done| done.id.is_some());
        if plan.recheck.is_some() && !has_id {
            report_missing_id(plan);
        }
        let has_query = record.has_conclusive_lookup() || (plan.recheck.is_some() && has_id);
        let make_subject = || Subject::new(request, key, record);
        if plan.is_audited && has_query && self.audits.offer(plan, self.records.now(), make_subject) {
            tokio::spawn(self.clone().audit_route(plan.key_name.clone()));
        }
    }

    /// Runs one round at a time, until the route has nothing left to audit.
    async fn audit_route(self: Arc<Self>, key_name: String) {
        loop {
            match self.audits.next(&key_name, self.records.now()) {
                Next::Round(subject) => self.audit_round(&subject).await,
                Next::Wait => tokio::time::sleep(IDLE_POLL).await,
                Next::Stop => return,
            }
        }
    }

    async fn audit_round(&self, subject: &Arc<Subject>) {
        let plan = &subject.plan;
        // A verdict on settings that a reload has replaced would overwrite one on the new settings.
        let is_current = self.config.load().plan_of_keys(&plan.key_name).is_some_and(|now| now.is_audited_like(plan));
        if !is_current || self.verdicts_of(plan).await.is_ok_and(|verdicts| !verdicts.is_empty()) {
            return self.audits.close(subject);
        }
        let round = self.ask_round(subject).await;
        let now = self.records.now();
        let judge = |audit: &mut Audit| audit.judge(&round, &plan.policy, now);
        let Some(step) = self.audits.judge(subject, judge) else { return };
        let result = match step {
            AuditStep::Again(at) => return self.audits.postpone(subject, at),
            AuditStep::Passed => "passed",
            AuditStep::Inconclusive | AuditStep::NeverSeen(_) => "inconclusive",
            AuditStep::Blind(query) => match self.store_verdict(subject, query).await {
                Ok(()) => "blind",
                // The open audit holds the route's keys until the store takes the verdict.
                Err(_) => return self.audits.postpone(subject, now + SOON),
            },
        };
        metrics::AUDITS.with_label_values(&[plan.name.as_str(), result]).inc();
        self.audits.close(subject);
    }

    async fn ask_round(&self, subject: &Subject) -> AuditRound {
        let ask = async |purpose| self.observe(subject.query(), Question { purpose, viewer: subject.viewer }).await;
        let mut round = AuditRound::default();
        if subject.target(Audited::Lookup).is_some() {
            round.lookup = Some(ask(Purpose::Audit).await);
        }
        if subject.target(Audited::Recheck).is_some() {
            round.recheck = Some(ask(Purpose::Recheck).await);
        }
        if round.needs_address() {
            round.address = Some(ask(Purpose::Address).await);
        }
        round
    }
}

fn report_missing_id(plan: &OncePlan) {
    let counter = metrics::RECHECKS_WITHOUT_ID.with_label_values(&[&plan.name]);
    counter.inc();
    // Every create of the route may be like this one, so the lines get rarer.
    if counter.get().is_power_of_two() {
        tracing::warn!(
            route = plan.name,
            id = %plan.answer.id,
            creates = counter.get(),
            "the answer to a create has no id, so `recheck` cannot notice a deletion; set `id` to the field that holds it"
        );
    }
}
