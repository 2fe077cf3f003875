//! The webhook inbox: verifies an event, stores it, answers its sender, and delivers it later and in order.

mod delivery;
mod extract;
mod pace;
mod payload;
mod upkeep;
mod worker;

use std::{sync::Arc, time::Duration};

pub use extract::read_event;
#[cfg(any(test, fuzzing))]
pub use payload::{pack as pack_payload, unpack as unpack_payload};
use tokio::sync::Notify;

use crate::{
    config::{Config, SharedConfig, WebhookPlan},
    failpoint::failpoint,
    inbox::{Admission, ChangeError, ChangeResult, EventChange, EventId, EventState, Original, QueueSize, Revision},
    problem::{Code, Problem},
    request::{Head, Request},
    route::Matched,
    signature::{SignedRequest, Verified},
    store::{self, SharedStore},
    telemetry::metrics::timed_store,
    upstream::Upstream,
};

/// The `Retry-After` for a full queue, which takes a while to drain.
const RETRY_WHEN_FULL: Duration = Duration::from_secs(30);

pub struct Inbox {
    config: SharedConfig,
    store: SharedStore,
    upstream: Arc<Upstream>,
    /// Tells the worker that an event may be due.
    wake: Notify,
}

/// An event that its sender need not send again, and what was read from it.
pub struct AcceptedEvent {
    pub acceptance: Acceptance,
    pub entry: Option<String>,
    pub revision: Option<Revision>,
    /// The setting whose field the event lacks, so that it cannot be put in order.
    pub unreadable: Option<&'static str>,
}

/// Why the sender need not send an event again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acceptance {
    Queued(EventId),
    Duplicate,
    Stale,
}

impl Acceptance {
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued(_) => "queued",
            Self::Duplicate => "duplicate",
            Self::Stale => "stale",
        }
    }
}

impl Inbox {
    pub fn new(config: SharedConfig, store: SharedStore, upstream: Arc<Upstream>) -> Self {
        Self { config, store, upstream, wake: Notify::new() }
    }

    pub fn verify(&self, webhook: &WebhookPlan, head: &Head, body: &[u8]) -> Result<Verified, Problem> {
        let target = String::from_utf8_lossy(&head.target);
        let message = SignedRequest { method: head.method.as_str(), target: &target, headers: &head.headers, body };
        let refuse = |fault| Problem::new(Code::BadSignature, format!("The event was refused: {fault}."));
        webhook.signer.verify(&message, self.store.now()).map_err(refuse)
    }

    pub async fn admit(
        &self,
        Matched { route, captures }: &Matched,
        webhook: &WebhookPlan,
        request: Request,
        verified: Verified,
    ) -> Result<AcceptedEvent, Problem> {
        let payload = payload::pack(&request, &webhook.signer, verified.secret)?;
        let (incoming, unreadable) =
            read_event(route.key_name(), webhook, &request, captures, verified.signed, payload.size());
        let (entry, revision) = (incoming.entry.as_ref().map(|entry| entry.name.clone()), incoming.revision);
        drop(request);
        failpoint("webhook.verified");

        let acceptance = match timed_store("admit", self.store.admit(incoming, payload)).await.map_err(unavailable)? {
            Admission::Queued(id) => {
                failpoint("webhook.admitted");
                self.wake.notify_one();
                Acceptance::Queued(id)
            }
            Admission::Duplicate(Some(original)) => self.requeue_if_dead(original, route.key_name()).await?,
            Admission::Duplicate(None) => Acceptance::Duplicate,
            Admission::Stale { .. } => Acceptance::Stale,
            Admission::Full(queue_size) => return Err(queue_full(webhook, queue_size)),
        };
        Ok(AcceptedEvent { acceptance, entry, revision, unreadable })
    }

    /// A sender that repeats a dead event wants it delivered. The stored event goes again, so that the handler gets
    /// the same `Idempotency-Key`, and under the rules of an operator's redelivery, so that it undoes nothing.
    async fn requeue_if_dead(&self, original: Original, route: &str) -> Result<Acceptance, Problem> {
        let event = timed_store("event", self.store.event(original.id)).await.map_err(unavailable)?;
        let event = event.filter(|event| event.received_at == original.received_at && event.route == route);
        let Some(dead) = event.filter(|event| event.state == EventState::Dead) else {
            return Ok(Acceptance::Duplicate);
        };
        let change = EventChange::IfVersion(dead.version(), EventChange::Redeliver { force: false }.into());
        match self.change(dead.id, change).await.map_err(unavailable)? {
            Ok(_) => Ok(Acceptance::Queued(dead.id)),
            Err(ChangeError::BeingDelivered) => Err(Problem::new(
                Code::Overloaded,
                "The event's last attempt is being recorded. Send it again shortly.",
            )),
            Err(_) => Ok(Acceptance::Duplicate),
        }
    }

    /// A redelivery or a drop.
    pub async fn change(&self, id: EventId, change: EventChange) -> store::Result<ChangeResult> {
        let changed = timed_store("change_event", self.store.change_event(id, change)).await;
        self.wake.notify_one();
        changed
    }
}

fn webhook_routes(config: &Config) -> impl Iterator<Item = &Arc<WebhookPlan>> {
    config.routes.iter().filter_map(|route| route.webhook())
}

fn unavailable(_: store::StoreError) -> Problem {
    Problem::new(Code::StoreUnavailable, "The gate's store is unavailable. Send the event again shortly.")
}

fn queue_full(WebhookPlan { queue, .. }: &WebhookPlan, queue_size: QueueSize) -> Problem {
    let limit = if queue_size.events >= queue.events.get() {
        format!("`queue.events` is {}", queue.events)
    } else {
        format!("`queue.size` is {}", queue.size)
    };
    let detail = format!(
        "The route's queue is full ({limit}). The event was not stored; send it again once the handler has caught up."
    );
    Problem::new(Code::Overloaded, detail).retry_after(Some(RETRY_WHEN_FULL))
}
