//! Events, and the per-entry queues, indexes and counts that change with them.

use super::rows::{InboxRow, unreadable};
use crate::{
    inbox::{EventId, EventState, InboxEvent, QueueSize},
    ledger::Timestamp,
    store::{
        Result,
        inbox::InboxCounts,
        sled::{
            disk::{Read, Transaction},
            table::{Table, time_bytes, time_from},
            to_array, to_text,
        },
    },
};

const QUEUED_BYTES: &[u8] = b"b";

pub fn insert(transaction: &mut Transaction, event: &InboxEvent, payload: &[u8]) -> Result<()> {
    transaction.put(&Table::Payloads.key(&[&event.row_key()]), payload)?;
    replace(transaction, None, Some(event))
}

/// Changes a stored event from `before` to `after`, where `None` is an event that is not stored.
pub fn replace(transaction: &mut Transaction, before: Option<&InboxEvent>, after: Option<&InboxEvent>) -> Result<()> {
    let Some(event) = after.or(before) else { return Ok(()) };
    let queue = queue_prefix(event);
    let first_before = first_in_queue(transaction, &queue)?;

    for (key, _) in before.iter().flat_map(|event| index_entries(event)) {
        transaction.delete(&key)?;
    }
    for (key, value) in after.iter().flat_map(|event| index_entries(event)) {
        transaction.put(&key, &value)?;
    }
    if before.map(|event| event.state) != after.map(|event| event.state) {
        if let Some(before) = before {
            update_counts(transaction, before, -1)?;
        }
        if let Some(after) = after {
            update_counts(transaction, after, 1)?;
        }
    }

    // Only the first event of each queue is in `Due`, so a long queue behind a failing event costs the worker nothing.
    let first_after = first_in_queue(transaction, &queue)?;
    if first_before != first_after {
        if let Some(due) = &first_before {
            transaction.delete(due)?;
        }
        if let Some(due) = &first_after {
            transaction.put(due, &[])?;
        }
    }

    let Some(event) = after else {
        transaction.delete(&Table::Payloads.key(&[&event.row_key()]))?;
        return InboxEvent::remove(transaction, &event.row_key());
    };
    let highest = event.slot.map_or(0, |slot| slot.position).max(event.id);
    if highest >= next_number(transaction)? {
        transaction.put(&Table::InboxSequence.key(&[]), &highest.to_be_bytes())?;
    }
    event.save(transaction)
}

/// An event without an entry has a queue to itself.
fn queue_prefix(event: &InboxEvent) -> Vec<u8> {
    match &event.entry {
        Some(entry) => Table::EntryQueues.key(&[b"e", &entry.key.0]),
        None => Table::EntryQueues.key(&[b"i", &event.row_key()]),
    }
}

/// The key in `Due` of the first event in a queue.
fn first_in_queue(source: &impl Read, queue: &[u8]) -> Result<Option<bytes::Bytes>> {
    Ok(source.scan(queue, None, 1)?.pop().map(|(_, due)| due))
}

fn index_entries(event: &InboxEvent) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> + use<> {
    let id = &event.row_key()[..];
    let in_queue = event.slot.map(|slot| {
        let due = [&due_prefix(&event.route), &time_bytes(slot.due_at)[..], id].concat();
        ([&queue_prefix(event), &slot.position.to_be_bytes()[..], id].concat(), due)
    });
    let without_values = [
        (event.state != EventState::Delivered).then(|| Table::EventsByState.key(&[state_byte(event.state), id])),
        (event.state == EventState::Queued).then(|| Table::QueuedByAge.key(&[&time_bytes(event.queued_at), id])),
    ];
    without_values.into_iter().flatten().map(|key| (key, Vec::new())).chain(in_queue)
}

fn update_counts(transaction: &mut Transaction, event: &InboxEvent, sign: i64) -> Result<()> {
    if event.state == EventState::Queued {
        transaction.add(&counter_key(QUEUED_BYTES, &event.route), sign * event.size.cast_signed())?;
    }
    transaction.add(&counter_key(state_byte(event.state), &event.route), sign).map(drop)
}

pub fn due(source: &impl Read, route: &str, limit: usize, busy: &[EventId], now: Timestamp) -> Result<Vec<EventId>> {
    let (prefix, now) = (due_prefix(route), time_bytes(now));
    let soonest = source.scan(&prefix, None, limit.saturating_add(busy.len()))?;
    let due = soonest.iter().take_while(|(index_key, _)| index_key.get(prefix.len()..prefix.len() + 8) <= Some(&now));
    let ids: Vec<_> = due.map(|(index_key, _)| id_in_index(index_key)).collect::<Result<_>>()?;
    Ok(ids.into_iter().filter(|id| !busy.contains(id)).take(limit).collect())
}

pub fn page(
    source: &impl Read,
    state: Option<EventState>,
    after: Option<EventId>,
    limit: usize,
) -> Result<Vec<InboxEvent>> {
    let after = after.map(EventId::to_be_bytes);
    let Some(state) = state.filter(|&state| state != EventState::Delivered) else {
        return InboxEvent::page(source, after, limit);
    };
    let prefix = Table::EventsByState.key(&[state_byte(state)]);
    let after = after.map(|id| [&prefix, &id[..]].concat());
    source
        .scan(&prefix, after.as_deref(), limit)?
        .iter()
        .map(|(index_key, _)| load_indexed(source, id_in_index(index_key)?))
        .collect()
}

pub fn counts(source: &impl Read) -> Result<InboxCounts> {
    let by_route = |state| {
        let prefix = counter_key(state_byte(state), "");
        let read = |(index_key, count): &(Vec<u8>, bytes::Bytes)| {
            Ok((to_text(&index_key[prefix.len()..])?, u64::from_be_bytes(to_array(count)?)))
        };
        source.scan(&prefix, None, usize::MAX)?.iter().map(read).collect::<Result<std::collections::BTreeMap<_, _>>>()
    };
    let oldest = source.scan(&Table::QueuedByAge.key(&[]), None, 1)?.pop();
    let queued_by_route = by_route(EventState::Queued)?;
    Ok(InboxCounts {
        queued: queued_by_route.values().sum(),
        delivered: by_route(EventState::Delivered)?.values().sum(),
        dead: by_route(EventState::Dead)?.values().sum(),
        oldest_queued: oldest
            .map(|(index_key, _)| to_array(index_key.get(1..9).unwrap_or_default()).map(time_from))
            .transpose()?,
        queued_by_route,
    })
}

pub fn queue_size(source: &impl Read, route: &str) -> Result<QueueSize> {
    let events = read_counter(source, &counter_key(state_byte(EventState::Queued), route))?;
    Ok(QueueSize { events, bytes: read_counter(source, &counter_key(QUEUED_BYTES, route))? })
}

/// The next sequence number. It is used up only when an event is stored with it.
pub fn next_number(source: &impl Read) -> Result<u64> {
    Ok(read_counter(source, &Table::InboxSequence.key(&[]))?.saturating_add(1))
}

/// Loads an event that an index names, and which therefore must exist.
pub fn load_indexed(source: &impl Read, id: EventId) -> Result<InboxEvent> {
    let event = InboxEvent::load(source, &id.to_be_bytes())?;
    event.ok_or_else(|| unreadable(format_args!("event {id} is in an index, but has no record")))
}

/// Every index key ends with the event's id.
pub fn id_in_index(index_key: &[u8]) -> Result<EventId> {
    to_array(&index_key[index_key.len().saturating_sub(8)..]).map(EventId::from_be_bytes)
}

fn read_counter(source: &impl Read, key: &[u8]) -> Result<u64> {
    source.get(key)?.map_or(Ok(0), |stored| to_array(&stored).map(u64::from_be_bytes))
}

fn counter_key(kind: &[u8], route: &str) -> Vec<u8> {
    Table::InboxCounts.key(&[kind, route.as_bytes()])
}

/// The zero keeps `hooks` from being a prefix of `hooks-2`.
fn due_prefix(route: &str) -> Vec<u8> {
    Table::Due.key(&[route.as_bytes(), &[0]])
}

fn state_byte(state: EventState) -> &'static [u8] {
    match state {
        EventState::Queued => b"q",
        EventState::Delivered => b"d",
        EventState::Dead => b"x",
    }
}
