//! The part of a store that holds webhook events. The rules that it runs are in [`crate::inbox`].

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::Result;
use crate::{
    inbox::{
        Admission, ChangeResult, Digest, EventChange, EventId, EventState, HighWaterMark, InboxEvent, IncomingEvent,
        Payload, Receipt,
    },
    ledger::Timestamp,
};

#[async_trait]
pub trait InboxStore: Send + Sync {
    /// Stores what [`IncomingEvent::decide`] returns, and the payload if the event is queued.
    /// Events that share a digest or an entry are admitted one after the other.
    async fn admit(&self, incoming: IncomingEvent, payload: Payload) -> Result<Admission>;

    /// Applies [`InboxEvent::take`] to up to `limit` events of `route`, earliest `due_at` first, and returns them.
    ///
    /// An event can be taken if its slot is due, it is first in its entry's queue, and no other gate holds it under a
    /// live lease. `busy` lists the events that this gate is delivering, which are skipped. Any other event under this
    /// gate's lease was left behind by a failed write, and is taken again.
    async fn take_due(&self, route: &str, limit: usize, busy: &[EventId]) -> Result<Vec<InboxEvent>>;

    /// Stores and returns the result of [`EventChange::apply`], where `None` removes the event and its payload.
    /// It never overlaps with an admission for the same entry.
    async fn change_event(&self, id: EventId, change: EventChange) -> Result<ChangeResult>;

    async fn event(&self, id: EventId) -> Result<Option<InboxEvent>>;

    async fn payload(&self, id: EventId) -> Result<Option<Payload>>;

    /// Matching events in the order of their ids. Listing `queued` or `dead` events does not read the `delivered` ones.
    async fn events(&self, filter: &EventFilter) -> Result<Vec<InboxEvent>>;

    /// Removes a route's high-water marks, or only those whose `entry.name` is `entry`, and returns their number.
    async fn reset_marks(&self, route: &str, entry: Option<&str>) -> Result<u64>;

    /// Removes up to about `limit` receipts, marks and events whose `expires_at` has passed, and returns their number.
    async fn expire_inbox(&self, limit: usize) -> Result<u64>;

    /// Cheap enough to call every few seconds, whatever the size of the store.
    async fn inbox_counts(&self) -> Result<InboxCounts>;
}

/// What only an export or an import of the inbox needs.
#[async_trait]
pub trait InboxTransfer: Send + Sync {
    /// Receipts above `after`, in the order of their digests.
    async fn receipts(&self, after: Option<Digest>, limit: usize) -> Result<Vec<Receipt>>;

    /// High-water marks above `after`, in the order of `entry.key`.
    async fn marks(&self, after: Option<Digest>, limit: usize) -> Result<Vec<HighWaterMark>>;

    /// Adds items unchanged, never replaces one, and returns an outcome for each. Sequence numbers that are given out
    /// later are above every restored id and position.
    async fn restore_inbox(&self, items: Vec<InboxItem>) -> Result<Vec<RestoreOutcome>>;
}

#[derive(Clone, Debug, Default)]
pub struct EventFilter {
    pub state: Option<EventState>,
    pub route: Option<String>,
    /// Compared with `entry.name`.
    pub entry: Option<String>,
    /// Only events above this one.
    pub after: Option<EventId>,
    pub limit: usize,
}

impl EventFilter {
    pub fn matches(&self, event: &InboxEvent) -> bool {
        self.state.is_none_or(|state| state == event.state)
            && self.route.as_ref().is_none_or(|route| *route == event.route)
            && self.entry.as_ref().is_none_or(|name| event.entry.as_ref().is_some_and(|entry| entry.name == *name))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InboxCounts {
    pub queued: u64,
    pub delivered: u64,
    pub dead: u64,
    /// The earliest `queued_at` of any queued event.
    pub oldest_queued: Option<Timestamp>,
    /// Only routes that have queued events.
    pub queued_by_route: BTreeMap<String, u64>,
}

/// One piece of an inbox, as it is exported.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InboxItem {
    Receipt(Receipt),
    Event { event: Box<InboxEvent>, payload: Box<Payload> },
    Mark(HighWaterMark),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RestoreOutcome {
    Added,
    /// The store had exactly this already.
    Same,
    /// The store has something else under the same digest, id or entry, and keeps it.
    Differs,
}
