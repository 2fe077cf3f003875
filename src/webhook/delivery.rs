//! One attempt to hand an event to its handler.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderName, HeaderValue, header::HOST};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{pace::Health, payload};
use crate::{
    config::WebhookPlan,
    failpoint::failpoint,
    inbox::{ChangeResult, DeliveryOutcome, DeliverySchedule, EventChange, EventState, InboxEvent},
    retry::backoff,
    store::SharedStore,
    telemetry::{
        metrics::{self, timed_store},
        traces::Span,
    },
    upstream::{Answer, Outgoing, SendError, Upstream},
};

const STORE_RETRY_PAUSE: Duration = Duration::from_millis(500);

/// An event that this gate has taken, and everything needed to deliver it.
pub struct Delivery {
    pub event: InboxEvent,
    /// Shared by large events, which are read from the store only when it is their turn.
    pub one_at_a_time: Option<Arc<Semaphore>>,
    pub route: Arc<WebhookPlan>,
    pub handler: Arc<Upstream>,
    pub timeout: Duration,
    pub store: SharedStore,
    pub draining: CancellationToken,
}

#[derive(Default)]
pub struct Ended {
    /// How long it is until the event is due again, if it will be.
    pub due_in: Option<Duration>,
    /// `None` if nothing was tried.
    pub health: Option<Health>,
}

impl Delivery {
    pub async fn run(self) -> Ended {
        let webhook = &self.route;
        failpoint("delivery.taken");
        let (outcome, asked_for) = match self.event.state {
            EventState::Queued => {
                let panicked = |_| (DeliveryOutcome::Lost("the gate failed during the attempt".into()), None);
                AssertUnwindSafe(self.send_in_turn(webhook)).catch_unwind().await.unwrap_or_else(panicked)
            }
            // The event is finished, and only kept its slot while a lost attempt settled.
            _ => (DeliveryOutcome::NotAttempted, None),
        };
        let schedule = DeliverySchedule {
            delay: backoff(webhook.deliver.backoff.0, webhook.deliver.max_backoff.0, self.event.attempts, asked_for),
            give_up_after: webhook.deliver.give_up_after.0,
            settle: webhook.deliver.settle.0,
            retention: webhook.retention.0,
        };
        failpoint("delivery.ended");
        let after = self.report(&outcome, schedule).await.and_then(Result::ok).flatten();
        failpoint("delivery.recorded");
        self.log_and_count(&outcome, after.as_ref());
        let due_in = after.and_then(|after| after.slot).map(|slot| slot.due_at.since(self.store.now()));
        Ended { due_in, health: health(&outcome, asked_for) }
    }

    async fn send_in_turn(&self, webhook: &WebhookPlan) -> (DeliveryOutcome, Option<Duration>) {
        let Some(turns) = &self.one_at_a_time else { return self.send(webhook).await };
        match self.draining.run_until_cancelled(turns.acquire()).await {
            Some(_turn) if !self.draining.is_cancelled() => self.send(webhook).await,
            _ => (DeliveryOutcome::NotAttempted, None),
        }
    }

    /// Returns how the attempt ended and, if the handler is unavailable, the pause that it asked for, which may be zero.
    async fn send(&self, webhook: &WebhookPlan) -> (DeliveryOutcome, Option<Duration>) {
        let stored = match timed_store("payload", self.store.payload(self.event.id)).await {
            Ok(stored) => stored,
            Err(error) => return (DeliveryOutcome::Failed(format!("the event cannot be read: {error}")), None),
        };
        let Some(mut unpacked) = stored.and_then(|stored| payload::unpack(stored, &webhook.signer)) else {
            return (DeliveryOutcome::Rejected("its stored request is missing or damaged".into()), None);
        };
        // A signature may cover `traceparent`, so the span starts before the request is signed.
        let span = Span::client("delivery", &mut unpacked.outgoing)
            .with("oncegate.route", &self.route.name)
            .with("oncegate.event", self.event.id);
        span.set_number("oncegate.attempt", self.event.attempts);
        let deadline = Instant::now() + self.timeout;
        let connection = match self.handler.connect(deadline).await.inspect_err(|error| span.set_result(Err(error))) {
            Ok(connection) => connection,
            Err(error) => return (outcome_of_error(error), Some(Duration::ZERO)),
        };
        if unpacked.lacks_credentials {
            let message = "the event's credentials are left out, as the secret that they were encrypted under is gone; \
                           list it in `secrets` again, or give them in `deliver.headers`";
            tracing::warn!(route = self.route.name, event = self.event.id, "{message}");
        }
        let outgoing = self.prepare(unpacked.outgoing, webhook, unpacked.secret);

        // Check the lease last. If this gate was frozen or cut off, another may have delivered this event and the next.
        if !self.event.lease().is_some_and(|lease| self.store.holds_lease(lease)) {
            return (DeliveryOutcome::NotAttempted, None);
        }
        let _timer = metrics::UPSTREAM_SECONDS.with_label_values(&[&self.route.name]).start_timer();
        let result = connection.exchange(&outgoing, 0).await;
        span.set_result(result.as_ref());
        match result {
            Ok(mut answer) => {
                // A handler that sends its status early is still at work, and may stop if the gate hangs up.
                if let Some(rest) = &mut answer.rest {
                    timeout_at(deadline, async { while let Ok(Some(_)) = rest.next().await {} }).await.ok();
                }
                let is_unavailable = matches!(answer.status, 429 | 502 | 503);
                (outcome_of_answer(&answer), answer.retry_after().or(is_unavailable.then_some(Duration::ZERO)))
            }
            Err(error) => (outcome_of_error(error), None),
        }
    }

    /// Signs last, since some senders' signatures cover the target and headers.
    fn prepare(&self, mut outgoing: Outgoing, webhook: &WebhookPlan, secret: usize) -> Outgoing {
        let Outgoing { method, target, headers, body, .. } = &mut outgoing;
        if let Some(configured) = webhook.deliver.url.as_ref().and_then(|url| url.target.as_ref()) {
            *target = with_query_of(configured, target);
        }
        if let Some(host) = self.handler.host_override(headers.get(HOST)) {
            headers.insert(HOST, host);
        }
        for (name, value) in &webhook.deliver.headers {
            let name: HeaderName = name.parse().expect("the name was checked");
            headers.insert(name, HeaderValue::from_bytes(value.expose().as_bytes()).expect("the value was checked"));
        }
        webhook.signer.sign(method.as_str(), &String::from_utf8_lossy(target), headers, body, secret, self.store.now());
        outgoing
    }

    /// Retries until the store answers, since a delivery that is not recorded would be made again.
    async fn report(&self, outcome: &DeliveryOutcome, schedule: DeliverySchedule) -> Option<ChangeResult> {
        let (lease, attempt) = (self.event.lease()?, self.event.attempts);
        loop {
            let change = EventChange::Report { lease, attempt, outcome: outcome.clone(), schedule };
            if let Ok(changed) = timed_store("change_event", self.store.change_event(self.event.id, change)).await {
                return Some(changed);
            }
            self.draining.run_until_cancelled(tokio::time::sleep(STORE_RETRY_PAUSE)).await?;
        }
    }

    fn log_and_count(&self, outcome: &DeliveryOutcome, after: Option<&InboxEvent>) {
        let (route, event, attempt) = (self.route.name.as_str(), self.event.id, self.event.attempts);
        let label = match outcome {
            DeliveryOutcome::NotAttempted => return,
            DeliveryOutcome::Delivered => {
                tracing::debug!(route, event, attempt, "delivered");
                "delivered"
            }
            DeliveryOutcome::Failed(cause) | DeliveryOutcome::Lost(cause) | DeliveryOutcome::Rejected(cause) => {
                if after.is_some_and(|after| after.state == EventState::Dead) {
                    let remedy = format!("oncegate inbox redeliver {event}");
                    tracing::error!(route, event, attempt, cause, remedy, "the event is dead");
                    "dead"
                } else {
                    tracing::warn!(route, event, attempt, cause, "the delivery failed, and will be tried again");
                    "failed"
                }
            }
        };
        metrics::DELIVERIES.with_label_values(&[route, label]).inc();
    }
}

fn health(outcome: &DeliveryOutcome, asked_for: Option<Duration>) -> Option<Health> {
    match outcome {
        DeliveryOutcome::NotAttempted => None,
        DeliveryOutcome::Delivered | DeliveryOutcome::Rejected(_) => Some(Health::Working),
        DeliveryOutcome::Failed(_) | DeliveryOutcome::Lost(_) => {
            Some(asked_for.map_or(Health::Failing, |retry_after| Health::Unavailable { retry_after }))
        }
    }
}

fn outcome_of_answer(answer: &Answer) -> DeliveryOutcome {
    let cause = format!("the handler answered {}", answer.status);
    match answer.status {
        200..=299 => DeliveryOutcome::Delivered,
        // A wrong secret, a missing route or a busy handler can be put right without changing the event.
        401 | 403 | 404 | 408 | 429 => DeliveryOutcome::Failed(cause),
        400..=499 => DeliveryOutcome::Rejected(cause),
        // A server in front of the handler stopped waiting for it.
        504 => DeliveryOutcome::Lost(cause),
        _ => DeliveryOutcome::Failed(cause),
    }
}

fn outcome_of_error(error: SendError) -> DeliveryOutcome {
    match error {
        SendError::NeverSent(cause) => DeliveryOutcome::Failed(cause),
        SendError::MaybeSent(cause) | SendError::Acknowledged(cause) => DeliveryOutcome::Lost(cause),
    }
}

/// The configured target, with the query of the sender's `original` target appended.
fn with_query_of(configured: &str, original: &[u8]) -> Bytes {
    let Some(start) = memchr::memchr(b'?', original) else { return Bytes::copy_from_slice(configured.as_bytes()) };
    [configured.as_bytes(), if configured.contains('?') { b"&" } else { b"?" }, &original[start + 1..]].concat().into()
}

#[cfg(test)]
mod tests;
