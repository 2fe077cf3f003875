//! The way of a guarded request: read the key's record, let the ledger decide, act, and repeat until there is a response.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use tokio_util::task::TaskTracker;

use super::{
    GuardedRequest, GuardedResponse, LookupClient, Outcome, Reply, Undelivered,
    audit::Audits,
    locks::KeyLocks,
    messages,
    owners::Owners,
    progress::Progress,
    records::KeyRecords,
    send::{Flow, recording},
    writes::UnsavedNotes,
};
use crate::{
    config::SharedConfig,
    failpoint::failpoint,
    ledger::{
        self, Attempt, AttemptId, Caller, Change, Decision, Incoming, KeyEnds, KeyRecord, Replay, SeenWrites,
        Situation, Trust,
    },
    problem::Problem,
    random::random,
    store::{SharedStore, StoreError},
    telemetry::{metrics, traces::Span},
    upstream::Upstream,
};

pub struct Engine {
    pub(super) config: SharedConfig,
    pub(super) records: KeyRecords,
    pub(super) lookups: LookupClient,
    pub(super) locks: KeyLocks,
    /// A key is locked here while its result is being written to a client.
    pub(super) deliveries: KeyLocks,
    pub(super) audits: Audits,
    pub(super) unsaved_notes: UnsavedNotes,
    pub(super) owners: Owners,
    pub(super) upstream: Arc<Upstream>,
    is_draining: AtomicBool,
    /// Until the routes have been compared with the store's, a key may look free only because it is derived differently.
    routes_are_checked: AtomicBool,
    /// Shutdown waits for these tasks.
    pub(super) tasks: TaskTracker,
}

impl Engine {
    pub fn new(config: SharedConfig, store: SharedStore, upstream: Arc<Upstream>, tasks: TaskTracker) -> Self {
        Self {
            lookups: LookupClient::new(config.clone(), upstream.clone()),
            config,
            records: KeyRecords::new(store),
            locks: KeyLocks::default(),
            deliveries: KeyLocks::default(),
            audits: Audits::default(),
            unsaved_notes: UnsavedNotes::default(),
            owners: Owners::default(),
            upstream,
            is_draining: false.into(),
            routes_are_checked: false.into(),
            tasks,
        }
    }

    pub fn mark_routes_checked(&self) {
        self.routes_are_checked.store(true, Ordering::Release);
    }

    /// From now on, a request that has waited for another does not start a send of its own.
    pub fn begin_drain(&self) {
        self.is_draining.store(true, Ordering::Release);
    }

    /// Logs the outcomes that the store has not taken, since they end with the process.
    pub fn report_unsaved(&self) {
        self.records.report_unsaved();
    }

    /// `None` if the request turns out to need no guard. It has not been sent then.
    pub async fn handle(self: &Arc<Self>, request: Arc<GuardedRequest>) -> Option<GuardedResponse> {
        if !self.routes_are_checked.load(Ordering::Acquire) {
            return Some(Problem::from(StoreError::Unavailable(String::new())).into());
        }
        // The task outlives the client, so the CMS's answer is always recorded. A replay needs no task, but is no faster
        // without one: under load, the tasks make the responses leave in bursts, which wakes the clients less often.
        let engine = self.clone();
        let task = self.tasks.spawn(Span::current().around(Box::pin(async move {
            let mut progress = Progress::new(&request);
            let response = engine.run(&request, &mut progress).await.unwrap_or_else(|problem| Some(problem.into()));
            Some(progress.finish(&request, response?))
        })));
        // A task that panics drops its key's lock, so the next reader finds the claim abandoned and the key unknown.
        task.await.unwrap_or_else(|_| Some(messages::panicked().into()))
    }

    /// The steps that a replay does not take are boxed, since this future is allocated and moved for every request.
    async fn run<'a>(
        self: &'a Arc<Self>,
        request: &GuardedRequest,
        progress: &mut Progress<'a>,
    ) -> Result<Option<GuardedResponse>, Problem> {
        loop {
            let record = self.find_record(request, progress).await?;
            let key = progress.location.key;
            let decision = self.decide(request, record.as_ref(), progress).await?;
            let is_done = record.as_ref().is_some_and(|record| record.done().is_some());
            if matches!(decision, Decision::Send { .. } | Decision::Ask(_)) && !is_done {
                request.wait_for_cms()?;
            }
            if decision != Decision::Wait {
                progress.count_wait(request);
            }
            match (decision, record) {
                (Decision::Send { .. }, _) if progress.has_waited && self.is_draining.load(Ordering::Acquire) => {
                    return Err(messages::shutting_down());
                }
                (Decision::Send { was_absent, mark }, record) => {
                    let attempt = Attempt { was_absent, ..self.attempt(request) };
                    if let Flow::Respond(response) =
                        Box::pin(self.claim_and_send(request, record, attempt, mark, progress)).await?
                    {
                        return Ok(Some(response));
                    }
                }
                (Decision::Pass, _) => return Ok(None),
                (Decision::Wait, _) => progress.pause(request).await?,
                (Decision::Ask(question), record) => Box::pin(self.ask(request, record, question, progress)).await,
                (Decision::AdoptExisting(resource), _) => {
                    let metadata = progress.new_metadata(request, request.lookup_before_create());
                    let record = KeyRecord::existing(metadata, self.attempt(request), resource, self.records.now());
                    failpoint("existing.found");
                    recording(key, self.records.swap(key, None, &record)).await?;
                    failpoint("existing.recorded");
                }
                (Decision::Update(change), Some(record)) => {
                    recording(key, self.records.apply(key, &record, &change)).await?;
                    failpoint("recovery.recorded");
                }
                (Decision::Free(reason), Some(record)) => {
                    Box::pin(self.free(request, key, &record, reason)).await?;
                    failpoint("recovery.recorded");
                }
                (Decision::Update(_) | Decision::Free(_), None) => {}
                (Decision::Replay(replay), record) => {
                    let id = record.as_ref().and_then(|record| record.done()?.id.clone());
                    let undelivered = record.and_then(|record| Undelivered::of(request, key, &record));
                    let response = replayed(request, replay, progress.has_found);
                    return Ok(Some(GuardedResponse { id, undelivered, ..response }));
                }
                (Decision::Hold(hold), record) => {
                    let problem = messages::held(request, key, record.as_ref(), &hold);
                    if let Some(record) = record {
                        // The finding is only for the operator, so the response does not depend on storing it.
                        let note = |record: &KeyRecord| record.note_finding(&hold.reason, self.records.now());
                        let _ = Box::pin(self.records.update(key, record, note)).await;
                    }
                    return Err(problem);
                }
                (Decision::Refuse(refusal), _) => {
                    return Err(messages::refused(request, key, progress.has_sent(), refusal));
                }
            }
        }
    }

    /// The record of the write that the request repeats, and its place in `progress`. `None` means that its own key is free.
    async fn find_record<'a>(
        &'a self,
        request: &GuardedRequest,
        progress: &mut Progress<'a>,
    ) -> Result<Option<KeyRecord>, Problem> {
        loop {
            let (key, record) = (progress.location.key, self.read(request, progress).await?);
            if progress.has_sent() {
                return Ok(record);
            }
            let is_own_key = key == request.key();
            let location = self.locate(request, record.as_ref().filter(|_| is_own_key)).await?;
            if progress.move_to(location) {
                continue;
            }
            match record {
                // The write that this header was bound to is gone.
                Some(record) if record.metadata.binding.is_some() => {
                    self.records.apply(key, &record, &Change::Free).await?;
                }
                None if !is_own_key => {}
                record => return Ok(record),
            }
        }
    }

    /// Reads the key's record. Unless the key is done, the request then holds the key's lock.
    async fn read<'a>(
        &'a self,
        request: &GuardedRequest,
        progress: &mut Progress<'a>,
    ) -> Result<Option<KeyRecord>, Problem> {
        let key = progress.location.key;
        self.await_delivery(request, key).await;
        let record = match &progress.lock {
            Some(lock) => Box::pin(self.records.current(key, lock)).await?,
            None => match self.records.get(key).await? {
                Some(record) if record.done().is_some() && !record.is_expired(self.records.now()) => Some(record),
                record => {
                    let deadline = progress.started + request.plan.wait.0;
                    let lock = match self.locks.try_lock(key) {
                        None => {
                            progress.trace_wait();
                            let wait = self.locks.lock(key, deadline, request.config.limits.waiters);
                            request.wait_for_other(wait).await?.transpose()?.flatten()
                        }
                        lock => lock,
                    };
                    progress.is_waiting |= lock.as_ref().is_none_or(|lock| lock.waited);
                    let lock = progress.lock.insert(lock.ok_or_else(|| messages::in_progress(request))?);
                    // A free key needs no second read: if it has been claimed since, this request's claim fails.
                    let is_free = record.is_none() && !lock.waited && !self.records.has_unsaved(key);
                    if is_free { None } else { Box::pin(self.records.current(key, lock)).await? }
                }
            },
        };
        if record.as_ref().is_some_and(|record| record.done().is_some()) {
            // Repeats of a done key run side by side.
            progress.lock = None;
        }
        Ok(record)
    }

    /// Gathers what the ledger needs to know besides the record, and lets it decide.
    async fn decide(
        &self,
        request: &GuardedRequest,
        record: Option<&KeyRecord>,
        progress: &mut Progress<'_>,
    ) -> Result<Decision, Problem> {
        let (key, key_ends) = (progress.location.key, request.key_ends());
        progress.evidence.keep_if_about(record);
        let (mut trust, mut writes) = (Trust::default(), SeenWrites::default());
        match record {
            Some(record) => {
                writes = self.seen_writes(request, record).await?;
                // Trust only ever qualifies evidence, so a plain replay does not read it.
                if !progress.evidence.is_empty() {
                    trust = self.trust(&request.plan, key).await?;
                }
            }
            None if key_ends != KeyEnds::Never && request.lookup().is_some() => {
                progress.predecessors = self.predecessors(key).await?;
            }
            None => {}
        }

        // Preparing stamps the body and renders `verify`, which a replay or a waiter has no use for.
        let may_send = record.is_none_or(|record| record.unknown().is_some());
        let now = self.records.now();
        let incoming = Incoming {
            caller: request.identity.caller,
            user: request.identity.user,
            fingerprint: request.fingerprint_for(record),
            host: request.request.head.host(),
            lookup: if may_send && progress.predecessors.is_some() { request.lookup() } else { None },
            newest: if may_send { request.among_newest() } else { None },
            has_sent: progress.has_sent(),
            has_found: progress.has_found,
            arrived_at: now - request.age(),
            key_ends,
            is_declared_retry: record.is_some_and(|record| request.is_declared_retry_of(record)),
            has_other_alias: progress.location.has_other_alias,
        };
        let (evidence, policy) = (&progress.evidence, &request.plan.policy);
        Ok(ledger::decide(record, &Situation { request: incoming, evidence, policy, trust, writes, now }))
    }

    fn attempt(&self, request: &GuardedRequest) -> Attempt {
        Attempt {
            id: AttemptId(random()),
            caller: request.identity.caller,
            user: request.identity.user,
            fingerprint: request.identity.fingerprint,
            lease: self.records.store.lease_id(),
            // An item of a batch waits for the other items to be claimed before it is sent.
            timeout: self.upstream.timeout() * if request.is_in_batch() { 2 } else { 1 },
            was_absent: false,
        }
    }
}

fn replayed(request: &GuardedRequest, replay: Replay, has_found: bool) -> GuardedResponse {
    let outcome = if has_found { Outcome::Recovered } else { Outcome::Replayed };
    if has_found {
        count_if_anonymous(request);
    }
    let mismatch = replay.mismatch.map(|mismatch| messages::mismatch(request, mismatch));
    GuardedResponse { mismatch, ..GuardedResponse::new(outcome, Reply::Stored(replay.answer)) }
}

pub(super) fn count_if_anonymous(request: &GuardedRequest) {
    if request.identity.caller == Caller::ANONYMOUS && request.plan.key.caller_headers.is_none() {
        metrics::ANONYMOUS_RESULTS.with_label_values(&[&request.plan.name]).inc();
    }
}
