//! One attempt to hand an event to its handler.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderName, header::HOST};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::payload;
use crate::{
    config::{Deliver, Route, Webhook},
    failpoint::failpoint,
    store::{
        SharedStore,
        inbox::{Attempted, Changed, EventChange, EventState, InboxEvent, Schedule},
    },
    telemetry::metrics::{self, timed_store},
    upstream::{Answer, Outgoing, SendError, Upstream},
};

const PAUSE_WITHOUT_STORE: Duration = Duration::from_millis(500);

/// An event that this gate has taken, and what it takes to deliver it.
pub struct Delivery {
    pub event: InboxEvent,
    pub route: Arc<Route>,
    pub handler: Arc<Upstream>,
    pub timeout: Duration,
    pub store: SharedStore,
    pub draining: CancellationToken,
}

/// How the attempt ended, and the pause that the handler asked for.
type DeliveryOutcome = (Attempted, Option<Duration>);

impl Delivery {
    /// Returns how long it is until the event is due again, if it will be.
    pub async fn run(self) -> Option<Duration> {
        let webhook = self.route.webhook()?;
        failpoint("delivery.taken");
        let (result, asked_for) = match self.event.state {
            EventState::Queued => {
                let panicked = |_| (Attempted::Lost("the gate failed during the attempt".into()), None);
                AssertUnwindSafe(self.send(webhook)).catch_unwind().await.unwrap_or_else(panicked)
            }
            // It held its entry's line while a lost attempt settled.
            _ => (Attempted::Nothing, None),
        };
        let schedule = Schedule {
            delay: delay(&webhook.deliver, self.event.attempts, asked_for),
            give_up_after: webhook.deliver.give_up_after.0,
            settle: webhook.deliver.settle.0,
            retention: webhook.retention.0,
        };
        failpoint("delivery.ended");
        let after = self.report(&result, schedule).await.and_then(Result::ok).flatten();
        failpoint("delivery.recorded");
        self.tell(&result, after.as_ref());
        Some(after?.turn?.due_at.since(self.store.now()))
    }

    async fn send(&self, webhook: &Webhook) -> DeliveryOutcome {
        let stored = match timed_store("payload", self.store.payload(self.event.id)).await {
            Ok(stored) => stored,
            Err(error) => return (Attempted::Failed(format!("the event cannot be read: {error}")), None),
        };
        let Some(unpacked) = stored.and_then(|stored| payload::unpack(stored, webhook.signer())) else {
            return (Attempted::Rejected("its stored request is missing or damaged".into()), None);
        };
        let deadline = Instant::now() + self.timeout;
        let connection = match self.handler.connect(deadline).await {
            Ok(connection) => connection,
            Err(failure) => return (failed(failure), None),
        };
        if unpacked.lacks_credentials {
            let message = "the event's credentials are left out, as the secret that they were encrypted under is gone; \
                           list it in `secrets` again, or give them in `deliver.headers`";
            tracing::warn!(route = self.route.name, event = self.event.id, "{message}");
        }
        let outgoing = self.prepare(unpacked.outgoing, webhook, unpacked.secret);

        // Last of all: if the gate was frozen or cut off, another may have delivered this event and the next.
        if !self.event.holder().is_some_and(|holder| self.store.holds_lease(holder)) {
            return (Attempted::Nothing, None);
        }
        let _timer = metrics::UPSTREAM_SECONDS.with_label_values(&[&self.route.name]).start_timer();
        match connection.exchange(&outgoing, 0).await {
            Ok(mut answer) => {
                // A handler that sends its status early is still at work, and may stop if the gate hangs up.
                if let Some(rest) = &mut answer.rest {
                    timeout_at(deadline, async { while let Ok(Some(_)) = rest.next().await {} }).await.ok();
                }
                (judge(&answer), answer.retry_after())
            }
            Err(failure) => (failed(failure), None),
        }
    }

    /// Signs last, since some senders' signatures cover the target and headers.
    fn prepare(&self, mut outgoing: Outgoing, webhook: &Webhook, secret: usize) -> Outgoing {
        let Outgoing { method, target, headers, body, .. } = &mut outgoing;
        if let Some(own) = webhook.deliver.url.as_ref().and_then(|url| url.target.as_ref()) {
            *target = with_query_of(own, target);
        }
        if let Some(host) = self.handler.host_instead_of(headers.get(HOST)) {
            headers.insert(HOST, host);
        }
        for (name, value) in &webhook.deliver.headers {
            let name: HeaderName = name.parse().expect("the name was checked");
            headers.insert(name, value.expose().parse().expect("the value was checked"));
        }
        webhook.signer().sign(
            method.as_str(),
            &String::from_utf8_lossy(target),
            headers,
            body,
            secret,
            self.store.now(),
        );
        outgoing
    }

    /// Waits out a failing store, since a delivery that is not recorded is made again.
    async fn report(&self, result: &Attempted, schedule: Schedule) -> Option<Changed> {
        let (holder, attempt) = (self.event.holder()?, self.event.attempts);
        loop {
            let change = EventChange::Report { holder, attempt, result: result.clone(), schedule };
            if let Ok(changed) = timed_store("change_event", self.store.change_event(self.event.id, change)).await {
                return Some(changed);
            }
            self.draining.run_until_cancelled(tokio::time::sleep(PAUSE_WITHOUT_STORE)).await?;
        }
    }

    fn tell(&self, result: &Attempted, after: Option<&InboxEvent>) {
        let (route, event, attempt) = (self.route.name.as_str(), self.event.id, self.event.attempts);
        let label = match result {
            Attempted::Nothing => return,
            Attempted::Delivered => {
                tracing::debug!(route, event, attempt, "delivered");
                "delivered"
            }
            Attempted::Failed(cause) | Attempted::Lost(cause) | Attempted::Rejected(cause) => {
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

fn judge(answer: &Answer) -> Attempted {
    let cause = format!("the handler answered {}", answer.status);
    match answer.status {
        200..=299 => Attempted::Delivered,
        // A wrong secret, a missing route or a busy handler can be put right without changing the event.
        401 | 403 | 404 | 408 | 429 => Attempted::Failed(cause),
        400..=499 => Attempted::Rejected(cause),
        // A server in front of the handler stopped waiting for it.
        504 => Attempted::Lost(cause),
        _ => Attempted::Failed(cause),
    }
}

fn failed(failure: SendError) -> Attempted {
    match failure {
        SendError::NeverSent(cause) => Attempted::Failed(cause),
        SendError::MaybeSent(cause) => Attempted::Lost(cause),
    }
}

fn delay(deliver: &Deliver, attempts: u32, asked_for: Option<Duration>) -> Duration {
    let longest = deliver.max_backoff.0;
    let doubled = deliver.backoff.0.saturating_mul(2u32.saturating_pow(attempts.saturating_sub(1))).min(longest);
    // Jitter goes downwards, so that events at the longest delay stay spread out too.
    doubled.mul_f64(1.0 - fastrand::f64() / 4.0).max(asked_for.unwrap_or_default().min(longest))
}

fn with_query_of(own: &str, original: &[u8]) -> Bytes {
    let Some(start) = memchr::memchr(b'?', original) else { return Bytes::copy_from_slice(own.as_bytes()) };
    [own.as_bytes(), if own.contains('?') { b"&" } else { b"?" }, &original[start + 1..]].concat().into()
}

#[cfg(test)]
mod tests;
