//! Drives the ledger: claim, send, record, reply.

mod ask;
mod checks;
mod create;
mod identify;
mod job;
mod operator;
mod reading;
mod records;
mod repeat;
mod sweep;
mod trial;
mod turns;
mod unknown;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

pub use ask::LookupClient;
pub use identify::{Identity, identify};
pub use job::{GuardedRequest, GuardedResponse, Outcome, Reply};
pub use operator::OperatorError;
use records::Records;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;
use turns::KeyLocks;

use crate::{
    config::SharedConfig,
    ledger::{KeyRecord, Next, next_step},
    problem::{Code, Problem},
    store::{SharedStore, StoreError},
    telemetry::metrics,
    upstream::Upstream,
};

const SHORTEST_POLL: Duration = Duration::from_millis(10);
const LONGEST_POLL: Duration = Duration::from_millis(100);

pub struct Engine {
    config: SharedConfig,
    records: Records,
    upstream: Arc<Upstream>,
    asker: LookupClient,
    turns: KeyLocks,
    /// Set once the routes have been compared with the store's. Until then, a key may look free only because it is derived differently.
    is_vetted: AtomicBool,
    /// Shutdown waits for these.
    tasks: TaskTracker,
}

/// `None` when the record changed meanwhile, and the request must be decided again.
type Step = Result<Option<GuardedResponse>, Problem>;

impl Engine {
    pub fn new(config: SharedConfig, store: SharedStore, upstream: Arc<Upstream>, tasks: TaskTracker) -> Self {
        let asker = LookupClient { config: config.clone(), upstream: upstream.clone() };
        Self {
            config,
            asker,
            records: Records::new(store),
            upstream,
            turns: KeyLocks::default(),
            is_vetted: false.into(),
            tasks,
        }
    }

    pub fn mark_vetted(&self) {
        self.is_vetted.store(true, Ordering::Release);
    }

    pub async fn handle(self: &Arc<Self>, job: Arc<GuardedRequest>) -> GuardedResponse {
        if !self.is_vetted.load(Ordering::Acquire) {
            return Problem::from(StoreError::Unavailable(String::new())).into();
        }
        let started = Instant::now();
        loop {
            let step = match self.records.get(job.key()).await {
                Ok(Some(record)) if record.done().is_some() && !record.is_expired(self.records.now()) => {
                    self.repeat_of_done(&job, record).await
                }
                Ok(seen) => self.in_own_task(&job, started, seen.is_none()).await,
                Err(error) => Err(error.into()),
            };
            match step {
                Ok(Some(verdict)) => return verdict,
                Ok(None) => {}
                Err(problem) => return problem.into(),
            }
        }
    }

    /// Whatever may send runs in a task that outlives the client, so that the answer is always recorded.
    async fn in_own_task(self: &Arc<Self>, job: &Arc<GuardedRequest>, started: Instant, was_free: bool) -> Step {
        let (engine, job) = (self.clone(), job.clone());
        self.tasks.spawn(async move { Box::pin(engine.take_turn(&job, started, was_free)).await }).await.unwrap_or_else(
            |_| {
                // The task's turn went with it, so the next reader finds its claim abandoned and makes the key unknown.
                let detail =
                    "The gate failed while it handled this request, and cannot tell whether it was applied. Try again.";
                Err(Problem::new(Code::OutcomeUnknown, detail).retry_after(Some(Duration::from_secs(1))))
            },
        )
    }

    /// Deals with a key that is free, in flight or unknown. In one gate, one request at a time does so.
    async fn take_turn(&self, job: &GuardedRequest, started: Instant, was_free: bool) -> Step {
        let deadline = started + job.once().wait.0;
        let turn = self
            .turns
            .take(job.key(), deadline, job.config.limits.waiters)
            .await?
            .ok_or_else(|| in_progress(job, started))?;
        // No need to read again: if the key has been taken since, the claim's compare-and-swap fails.
        if was_free && !turn.waited && !self.records.has_unsaved(job.key()) {
            return self.create(job).await;
        }
        let mut pause = SHORTEST_POLL;
        loop {
            let record = self.records.current(job.key(), &turn).await?;
            let next = self.next_step(job, record.as_ref());
            if next != Next::Wait && (turn.waited || pause > SHORTEST_POLL) {
                metrics::WAIT_SECONDS.with_label_values(&[&job.route.name]).observe(started.elapsed().as_secs_f64());
            }
            return match (next, record) {
                (Next::Create, _) => self.create(job).await,
                (Next::LookUp, Some(record)) => self.repeat_of_unknown(job, record).await,
                (Next::Resend, Some(record)) => self.resend(job, record).await,
                (Next::Hold, Some(record)) => Err(unknown::held(job, &record)),
                (Next::Wait, _) if Instant::now() >= deadline => Err(in_progress(job, started)),
                // Another gate is sending. Only the holder of the turn polls, however many wait behind it.
                (Next::Wait, _) => {
                    tokio::time::sleep_until(deadline.min(Instant::now() + pause)).await;
                    pause = LONGEST_POLL.min(pause * 2);
                    continue;
                }
                // Done, which needs no turn.
                _ => Ok(None),
            };
        }
    }

    fn next_step(&self, job: &GuardedRequest, record: Option<&KeyRecord>) -> Next {
        next_step(record, job.identity.caller, &job.once().policy(), self.records.deleted_at(), self.records.now())
    }
}

fn in_progress(job: &GuardedRequest, started: Instant) -> Problem {
    metrics::WAIT_SECONDS.with_label_values(&[&job.route.name]).observe(started.elapsed().as_secs_f64());
    let wait = job.once().wait;
    let detail = format!(
        "An earlier request with this key is still under way after {wait} (`wait`). Try again to get its result."
    );
    Problem::new(Code::InProgress, detail)
}
