//! Repeats requests that are harmless to repeat.

mod backoff;
mod budget;

use std::{sync::Arc, time::Duration};

pub use backoff::backoff;
use budget::Budget;
use bytes::Bytes;
use http::{HeaderMap, Method};
use tokio_util::sync::CancellationToken;

use crate::{
    config::Retry,
    problem::{Code, Problem},
    request::Request,
    telemetry::metrics,
    upstream::{Answer, Outgoing, SendError, Upstream},
};

/// An answer that is cut off within this much can be asked for again. Beyond it, the answer streams.
const BUFFER: usize = 256 << 10;

pub struct Retrier {
    upstream: Arc<Upstream>,
    budget: Budget,
    draining: CancellationToken,
}

impl Retrier {
    pub fn new(upstream: Arc<Upstream>, draining: CancellationToken) -> Self {
        Self { upstream, budget: Budget::default(), draining }
    }

    /// The result, and the number of attempts that it took.
    pub async fn send(&self, route: &str, retry: &Retry, request: &Request) -> (Result<Answer, Problem>, u32) {
        let outgoing = Outgoing::from(request);
        let deletes = request.head.methods().effective() == Method::DELETE;
        let mut may_have_applied = false;
        let mut attempts = 0;
        self.budget.note_request();
        loop {
            attempts += 1;
            let timer = metrics::UPSTREAM_SECONDS.with_label_values(&[route]).start_timer();
            let result = self.upstream.send(&outgoing, self.upstream.timeout(), BUFFER).await;
            drop(timer);
            let asked_for = match result {
                Ok(ref answer @ Answer { status: 502..=504, .. }) => answer.retry_after(),
                Ok(answer) => {
                    self.budget.note_answer();
                    let was_deleted = deletes && may_have_applied && matches!(answer.status, 404 | 410);
                    return (Ok(if was_deleted { no_content() } else { answer }), attempts);
                }
                Err(_) => None,
            };
            may_have_applied |= !matches!(result, Err(SendError::NeverSent(_)));
            if !self.wait_for_retry(route, retry, attempts, asked_for).await {
                return (result.map_err(|failure| gave_up(&failure, may_have_applied, attempts)), attempts);
            }
        }
    }

    /// Says whether another attempt follows.
    async fn wait_for_retry(&self, route: &str, retry: &Retry, attempts: u32, asked_for: Option<Duration>) -> bool {
        if attempts >= retry.attempts || asked_for.is_some_and(|delay| delay > retry.max_backoff.0) {
            return false;
        }
        if !self.budget.take_retry() {
            metrics::RETRIES.with_label_values(&[route, "over_budget"]).inc();
            return false;
        }
        let delay = backoff(retry.backoff.0, retry.max_backoff.0, attempts, asked_for);
        let goes_on = self.draining.run_until_cancelled(tokio::time::sleep(delay)).await.is_some();
        if goes_on {
            metrics::RETRIES.with_label_values(&[route, "sent"]).inc();
        }
        goes_on
    }
}

fn no_content() -> Answer {
    Answer { status: 204, headers: HeaderMap::new(), body: Bytes::new(), is_framed: true, rest: None }
}

fn gave_up(failure: &SendError, may_have_applied: bool, attempts: u32) -> Problem {
    if !may_have_applied {
        return Problem::unreachable(&failure.to_string());
    }
    let detail = format!(
        "The gate gave up after attempt {attempts}: {failure}. The request may have been applied, and is safe to repeat."
    );
    Problem::new(Code::OutcomeUnknown, detail).retry_after(Some(Duration::from_secs(1)))
}
