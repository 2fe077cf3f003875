//! Imports webhook events. Every store numbers its events from 1, so an export's ids may be taken.
//!
//! Events keep their ids while the store has nothing that they could collide with or overtake. Otherwise the store
//! admits them under new ids, each with an import receipt by which a second import knows it.

use std::collections::HashSet;

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{
    inbox::{Admission, Digest, EventState, InboxEvent, IncomingEvent, Payload},
    ledger::Key,
    store::{
        Result, SharedStore,
        inbox::{EventFilter, InboxItem, RestoreOutcome},
    },
};

/// The first bytes of an import receipt's digest. This is a stored format.
const RECEIPT_PREFIX: &[u8] = b"imported";
/// Leaves a running gate most of its connections.
const ADMISSIONS_AT_ONCE: usize = 4;

pub type ExportedEvent = (InboxEvent, Payload);

/// An import receipt is never copied: in another store it would stand for an event that is not there.
pub fn is_import_receipt(digest: Digest) -> bool {
    digest.0.starts_with(RECEIPT_PREFIX)
}

/// Takes events in the order of their ids, and returns how many were added. The store had the others already.
pub async fn add_events(store: &SharedStore, mut events: &[ExportedEvent]) -> Result<u64> {
    let mut added = 0;
    while !events.is_empty() {
        let (batch, rest) = events.split_at(batch_length(events));
        added += add_batch(store, batch).await?;
        events = rest;
    }
    Ok(added)
}

/// A batch has at most one waiting event of each entry, so the order within it does not matter.
fn batch_length(events: &[ExportedEvent]) -> usize {
    let mut entries = HashSet::new();
    let waits_for = |event: &InboxEvent| event.slot.and(event.entry.as_ref()).map(|entry| entry.key);
    events.iter().take_while(|(event, _)| waits_for(event).is_none_or(|entry| entries.insert(entry))).count()
}

async fn add_batch(store: &SharedStore, batch: &[ExportedEvent]) -> Result<u64> {
    let (mut added, mut to_admit) = (0, Vec::new());
    if can_keep_ids(store, &batch[0].0).await? {
        let item = |(event, payload): ExportedEvent| InboxItem::Event { event: event.into(), payload: payload.into() };
        let outcomes = store.restore_inbox(batch.iter().cloned().map(item).collect()).await?;
        for (exported, outcome) in batch.iter().zip(outcomes) {
            match outcome {
                RestoreOutcome::Added => added += 1,
                RestoreOutcome::Same => {}
                // A running gate has just given the id to an event of its own.
                RestoreOutcome::Differs => to_admit.push(admit(store, exported)),
            }
        }
    } else {
        to_admit.extend(batch.iter().map(|exported| admit(store, exported)));
    }
    let admitted: Vec<bool> = stream::iter(to_admit).buffered(ADMISSIONS_AT_ONCE).try_collect().await?;
    Ok(added + admitted.into_iter().map(u64::from).sum::<u64>())
}

/// An export's marks follow its events, so any mark is that of an entry which the store knew before.
async fn can_keep_ids(store: &SharedStore, first: &InboxEvent) -> Result<bool> {
    let from_first = EventFilter { after: first.id.checked_sub(1), limit: 1, ..EventFilter::default() };
    if !store.marks(None, 1).await?.is_empty() || !store.events(&from_first).await?.is_empty() {
        return Ok(false);
    }
    let next_receipt = store.receipts(Some(with_prefix([0; 32])), 1).await?.pop();
    Ok(!next_receipt.is_some_and(|receipt| is_import_receipt(receipt.digest)))
}

/// Says whether the event was new to the store.
async fn admit(store: &SharedStore, (event, payload): &ExportedEvent) -> Result<bool> {
    let digest = identity(event, payload);
    if let Some(stored) = store.event(event.id).await?
        && (stored.received_at, stored.revision) == (event.received_at, event.revision)
        && store.payload(event.id).await?.is_some_and(|payload| identity(&stored, &payload) == digest)
    {
        return Ok(false);
    }
    let Admission::Queued(id) = store.admit(IncomingEvent::imported(event.clone(), digest), payload.clone()).await?
    else {
        return Ok(false);
    };
    if event.state == EventState::Queued
        && let Some(stored) = store.event(id).await?
        && stored.state == EventState::Dead
    {
        tracing::warn!(route = event.route, event = id, cause = stored.last_failure, "an imported event is dead");
    }
    Ok(true)
}

/// Covers only what never changes, so that an event is known again after it has been delivered.
fn identity(event: &InboxEvent, payload: &Payload) -> Digest {
    let mut hasher = blake3::Hasher::new();
    hasher.update(&event.id.to_be_bytes()).update(&event.received_at.0.to_be_bytes());
    hasher.update(&event.entry.as_ref().map_or([0; 32], |entry| entry.key.0));
    hasher.update(event.route.as_bytes()).update(&[0]).update(&payload.body);
    with_prefix(hasher.finalize().into())
}

fn with_prefix(mut digest: [u8; 32]) -> Digest {
    digest[..RECEIPT_PREFIX.len()].copy_from_slice(RECEIPT_PREFIX);
    Key(digest)
}
