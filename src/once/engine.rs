//! The way of a guarded request: read the key's record, let the ledger decide, act, and repeat until there is a response.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http::{HeaderValue, header::ACCEPT_ENCODING};
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::{
    GuardedRequest, GuardedResponse, LookupClient, Outcome, Reply,
    answer::{self, SendResult},
    locks::{KeyGuard, KeyLocks},
    lookup::LookupRequest,
    messages,
    records::KeyRecords,
};
use crate::{
    config::SharedConfig,
    failpoint::failpoint,
    ledger::{
        self, Attempt, AttemptId, Caller, Change, Decision, Evidence, Incoming, KeyRecord, LeaseId, LookupResult,
        Observation, Purpose, Question, Replay, SendOutcome, Situation, Viewer,
    },
    problem::{Code, Problem},
    random::random,
    request::IDEMPOTENCY_KEY,
    store::{SharedStore, StoreError},
    telemetry::metrics,
    upstream::{Outgoing, Upstream},
};

const SHORTEST_POLL: Duration = Duration::from_millis(10);
const LONGEST_POLL: Duration = Duration::from_millis(100);
/// A store that is away must not hold up the response to a DELETE for long.
const NOTE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Engine {
    pub(super) config: SharedConfig,
    pub(super) records: KeyRecords,
    pub(super) lookups: LookupClient,
    pub(super) locks: KeyLocks,
    upstream: Arc<Upstream>,
    /// Until the routes have been compared with the store's, a key may look free only because it is derived differently.
    routes_are_checked: AtomicBool,
    /// Shutdown waits for these tasks.
    tasks: TaskTracker,
}

/// What a request carries from one round of the loop to the next.
struct Progress<'a> {
    started: Instant,
    lock: Option<KeyGuard<'a>>,
    /// The request has waited for another, and that wait has not been counted yet.
    is_waiting: bool,
    evidence: Evidence,
    /// A lookup of this request found the resource, so its response counts as `recovered`.
    has_found: bool,
    /// Set once the request has been sent without a result: what the client gets unless a lookup finds one.
    unsettled_send: Option<Reply>,
}

enum Flow {
    Respond(GuardedResponse),
    Reevaluate,
}

impl Engine {
    pub fn new(config: SharedConfig, store: SharedStore, upstream: Arc<Upstream>, tasks: TaskTracker) -> Self {
        Self {
            lookups: LookupClient::new(config.clone(), upstream.clone()),
            config,
            records: KeyRecords::new(store),
            locks: KeyLocks::default(),
            upstream,
            routes_are_checked: false.into(),
            tasks,
        }
    }

    pub fn mark_routes_checked(&self) {
        self.routes_are_checked.store(true, Ordering::Release);
    }

    /// Tells the engine that a DELETE has reached the CMS, before its client hears of it.
    pub async fn note_delete(&self) {
        if self.config.load().once_plans().any(|plan| plan.recheck.is_some()) {
            let _ = tokio::time::timeout(NOTE_TIMEOUT, self.records.note_delete()).await;
        }
    }

    pub async fn handle(self: &Arc<Self>, request: Arc<GuardedRequest>) -> GuardedResponse {
        if !self.routes_are_checked.load(Ordering::Acquire) {
            return Problem::from(StoreError::Unavailable(String::new())).into();
        }
        // The task outlives the client, so the CMS's answer is always recorded.
        let engine = self.clone();
        let task = self.tasks.spawn(async move {
            let mut progress = Progress::new();
            let response = engine.run(&request, &mut progress).await.unwrap_or_else(GuardedResponse::from);
            progress.finish(&request, response)
        });
        // A task that panics drops its key's lock, so the next reader finds the claim abandoned and the key unknown.
        task.await.unwrap_or_else(|_| messages::panicked().into())
    }

    async fn run<'a>(
        &'a self,
        request: &GuardedRequest,
        progress: &mut Progress<'a>,
    ) -> Result<GuardedResponse, Problem> {
        let key = request.key();
        loop {
            let record = self.read(request, progress).await?;
            let decision = self.decide(request, record.as_ref(), progress);
            if decision != Decision::Wait {
                progress.count_wait(request);
            }
            match (decision, record) {
                (Decision::Send, record) => match self.claim_and_send(request, record, progress).await? {
                    Flow::Respond(response) => return Ok(response),
                    Flow::Reevaluate => {}
                },
                (Decision::Wait, _) => progress.pause(request).await?,
                (Decision::Ask(question), record) => self.ask(request, record.as_ref(), question, progress).await,
                (Decision::AdoptExisting(resource), _) => {
                    let metadata = request.metadata(request.lookup_before_create());
                    let record = KeyRecord::existing(metadata, self.attempt(request), resource, self.records.now());
                    failpoint("existing.found");
                    self.records.swap(key, None, &record).await?;
                    failpoint("existing.recorded");
                }
                (Decision::Update(change), record) => {
                    let Some(record) = record else { continue };
                    if self.records.apply(key, &record, &change).await? && change == Change::Free {
                        let route = &request.plan.name;
                        tracing::info!(%key, route, "the record was deleted at the CMS, so its key is free");
                    }
                    failpoint("recovery.recorded");
                }
                (Decision::Replay(replay), _) => return Ok(replayed(request, replay, progress.has_found)),
                (Decision::Hold(hold), record) => {
                    let problem = messages::held(request, record.as_ref(), &hold);
                    if let Some(record) = record {
                        // The finding is only for the operator, so the response does not depend on storing it.
                        let note = |record: &KeyRecord| record.note_finding(&hold.reason, self.records.now());
                        let _ = self.records.update(key, record, note).await;
                    }
                    return Err(problem);
                }
                (Decision::Refuse(refusal), _) => return Err(messages::refused(request, refusal)),
            }
        }
    }

    /// Reads the key's record. Unless the key is done, the request then holds the key's lock.
    async fn read<'a>(
        &'a self,
        request: &GuardedRequest,
        progress: &mut Progress<'a>,
    ) -> Result<Option<KeyRecord>, Problem> {
        let key = request.key();
        let record = match &progress.lock {
            Some(lock) => self.records.current(key, lock).await?,
            None => match self.records.get(key).await? {
                Some(record) if record.done().is_some() && !record.is_expired(self.records.now()) => Some(record),
                record => {
                    let deadline = progress.started + request.plan.wait.0;
                    let lock = self.locks.lock(key, deadline, request.config.limits.waiters).await?;
                    progress.is_waiting |= lock.as_ref().is_none_or(|lock| lock.waited);
                    let lock = progress.lock.insert(lock.ok_or_else(|| messages::in_progress(request))?);
                    // A free key needs no second read: if it has been claimed since, this request's claim fails.
                    let is_free = record.is_none() && !lock.waited && !self.records.has_unsaved(key);
                    if is_free { None } else { self.records.current(key, lock).await? }
                }
            },
        };
        if record.as_ref().is_some_and(|record| record.done().is_some()) {
            // Repeats of a done key run side by side.
            progress.lock = None;
            if request.plan.recheck.is_some() {
                self.records.load_deleted_at().await?;
            }
        }
        Ok(record)
    }

    fn decide(&self, request: &GuardedRequest, record: Option<&KeyRecord>, progress: &mut Progress) -> Decision {
        progress.evidence.keep_if_about(record);
        // Preparing stamps the body and renders `verify`, which a replay or a waiter has no use for.
        let may_send = record.is_none_or(|record| record.unknown().is_some());
        let incoming = Incoming {
            caller: request.identity.caller,
            fingerprint: request.identity.fingerprint,
            host: request.request.head.host(),
            lookup: if may_send { request.lookup() } else { None },
            has_sent: progress.unsettled_send.is_some(),
        };
        let situation = Situation {
            request: incoming,
            evidence: &progress.evidence,
            policy: &request.plan.policy,
            deleted_at: self.records.deleted_at(),
            now: self.records.now(),
        };
        ledger::decide(record, &situation)
    }

    /// Claim, send, record, reply. `record` is `None` for a first send, and the unknown key's record for a resend.
    async fn claim_and_send(
        &self,
        request: &GuardedRequest,
        record: Option<KeyRecord>,
        progress: &mut Progress<'_>,
    ) -> Result<Flow, Problem> {
        let (key, attempt, is_first) = (request.key(), self.attempt(request), record.is_none());

        // 1. Claim. The deadline is taken first, so that the send ends by the claim's own however long the store takes.
        let deadline = Instant::now() + attempt.timeout;
        let claim = match &record {
            None => KeyRecord::claim(request.metadata(request.lookup().cloned()), attempt, self.records.now()),
            Some(record) => record.reclaim(attempt, self.records.now()),
        };
        failpoint("send.decided");
        match self.records.swap(key, record.as_ref(), &claim).await {
            Ok(true) => failpoint("send.claimed"),
            Ok(false) => return Ok(Flow::Reevaluate),
            Err(error) => {
                // A claim whose write failed may be in the store all the same, and is known to have sent nothing.
                self.records.save_later(key, attempt.id, SendOutcome::NotApplied("the claim was not stored".into()));
                return Err(error.into());
            }
        }

        // 2. Send.
        let SendResult { outcome, reply } = self.send(request, &claim, attempt.lease, deadline).await;
        failpoint("send.ended");

        // 3. Record.
        let stored = self.records.conclude(key, claim, outcome.clone()).await;
        failpoint("send.recorded");

        // 4. Reply. A success is reported only once it is in the store.
        match outcome {
            SendOutcome::NotApplied(_) => return Ok(Flow::Respond(GuardedResponse::not_applied(reply, is_first))),
            SendOutcome::Created(resource) => {
                let Ok(Some(stored)) = stored else { return Err(messages::unrecorded()) };
                if stored.answer_for(attempt.caller) == Some(&resource.answer) {
                    count_if_anonymous(request);
                    return Ok(Flow::Respond(GuardedResponse::new(Outcome::Created, reply)));
                }
                // A lookup or an operator settled the key first, and every caller must get that result.
                progress.unsettled_send = Some(Reply::Problem(messages::unrecorded()));
            }
            SendOutcome::Unknown(cause) => {
                let Ok(Some(_)) = stored else { return Err(messages::unrecorded()) };
                tracing::warn!(%key, route = request.plan.name, cause, "the outcome of a write is unknown");
                progress.unsettled_send = Some(reply);
            }
        }
        Ok(Flow::Reevaluate)
    }

    async fn send(&self, request: &GuardedRequest, claim: &KeyRecord, lease: LeaseId, deadline: Instant) -> SendResult {
        let route = request.plan.name.as_str();
        let mut outgoing = Outgoing::from(request.as_sent());
        outgoing.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        if let Ok(key) = HeaderValue::from_str(&claim.metadata.idempotency_key) {
            outgoing.headers.insert(IDEMPOTENCY_KEY, key);
        }

        let _timer = metrics::UPSTREAM_SECONDS.with_label_values(&[route]).start_timer();
        let connection = match self.upstream.connect(deadline).await {
            Ok(connection) => connection,
            Err(error) => return error.into(),
        };
        failpoint("send.connected");
        // The lease is checked last: a gate that was frozen since its claim may have lost the key to another.
        if !self.records.store.holds_lease(lease) {
            let outcome = SendOutcome::NotApplied("the gate could not be sure of its lease".into());
            return SendResult { outcome, reply: Reply::Problem(messages::lease_in_doubt()) };
        }
        if !claim.last_send.is_first {
            metrics::RESENDS.with_label_values(&[route]).inc();
        }
        let limit = answer::read_limit(&request.config);
        match connection.exchange(&outgoing, limit).await {
            Ok(answer) => answer::classify(request, answer.decompressed(limit)),
            Err(error) => error.into(),
        }
    }

    async fn ask(
        &self,
        request: &GuardedRequest,
        record: Option<&KeyRecord>,
        question: Question,
        progress: &mut Progress<'_>,
    ) {
        let before_create;
        let metadata = match record {
            Some(record) => &record.metadata,
            None => {
                before_create = request.metadata(request.lookup_before_create());
                &before_create
            }
        };
        let lookup = LookupRequest {
            plan: &request.plan,
            key: request.key(),
            metadata,
            id: record.and_then(KeyRecord::done).and_then(|done| done.id.as_deref()),
            credentials: (question.viewer != Viewer::Gate).then_some(&request.request.head),
        };
        let asked_at = self.records.now();
        let seen = Observation { question, asked_at, result: self.lookups.ask(lookup, question.purpose).await };
        failpoint("recovery.looked_up");

        if let Some(record) = record {
            // If this is not stored, the next repeat only asks again.
            let _ = self.records.apply(request.key(), record, &record.note_recheck(&seen)).await;
        }
        progress.has_found |= question.purpose != Purpose::Recheck && matches!(seen.result, LookupResult::Found(_));
        progress.evidence.add(seen);
    }

    fn attempt(&self, request: &GuardedRequest) -> Attempt {
        Attempt {
            id: AttemptId(random()),
            caller: request.identity.caller,
            fingerprint: request.identity.fingerprint,
            lease: self.records.store.lease_id(),
            timeout: self.upstream.timeout(),
        }
    }
}

impl Progress<'_> {
    fn new() -> Self {
        Self {
            started: Instant::now(),
            lock: None,
            is_waiting: false,
            evidence: Evidence::default(),
            has_found: false,
            unsettled_send: None,
        }
    }

    /// Another gate is sending. Only the holder of the lock polls, however many requests wait behind it.
    async fn pause(&mut self, request: &GuardedRequest) -> Result<(), Problem> {
        self.is_waiting = true;
        let waited = self.started.elapsed();
        let Some(left) = request.plan.wait.0.checked_sub(waited) else { return Err(messages::in_progress(request)) };
        tokio::time::sleep(waited.clamp(SHORTEST_POLL, LONGEST_POLL).min(left)).await;
        Ok(())
    }

    fn count_wait(&mut self, request: &GuardedRequest) {
        if std::mem::take(&mut self.is_waiting) {
            let seconds = self.started.elapsed().as_secs_f64();
            metrics::WAIT_SECONDS.with_label_values(&[&request.plan.name]).observe(seconds);
        }
    }

    fn finish(mut self, request: &GuardedRequest, response: GuardedResponse) -> GuardedResponse {
        self.count_wait(request);
        let (Some(unsettled), Reply::Problem(problem)) = (self.unsettled_send, &response.reply) else {
            return response;
        };
        // Any other problem would say that nothing was sent.
        let is_true_after_send = matches!(problem.code, Code::OutcomeUnknown | Code::OtherCaller);
        match unsettled {
            Reply::Problem(_) if is_true_after_send => response,
            reply => GuardedResponse::new(Outcome::Unknown, reply),
        }
    }
}

fn replayed(request: &GuardedRequest, replay: Replay, has_found: bool) -> GuardedResponse {
    let outcome = if has_found { Outcome::Recovered } else { Outcome::Replayed };
    if has_found {
        count_if_anonymous(request);
    }
    let mismatch = replay.mismatch.map(|mismatch| messages::mismatch(request, mismatch));
    GuardedResponse { outcome, reply: Reply::Stored(replay.answer), mismatch }
}

fn count_if_anonymous(request: &GuardedRequest) {
    if request.identity.caller == Caller::ANONYMOUS && request.plan.key.caller_headers.is_none() {
        metrics::ANONYMOUS_RESULTS.with_label_values(&[&request.plan.name]).inc();
    }
}
