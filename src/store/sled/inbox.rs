//! The inbox's transactions. Each reads what a rule asks for, calls it, and writes the result.

mod events;
pub mod rows;

use async_trait::async_trait;
use rows::InboxRow;

use super::{
    SledStore,
    disk::{Read, Transaction},
    table::{Table, time_bytes},
};
use crate::{
    inbox::{
        Admission, AdmissionState, ChangeError, ChangeResult, Digest, EntryRef, EventChange, EventId, HighWaterMark,
        InboxEvent, IncomingEvent, Payload, Receipt,
    },
    store::{
        LeaseStore, Result,
        inbox::{EventFilter, InboxCounts, InboxItem, InboxStore, InboxTransfer, RestoreOutcome},
        system_time,
    },
};

/// A long scan takes a new snapshot or transaction after this many rows, so that it holds up nothing else.
const PAGE: usize = 256;

#[async_trait]
impl InboxStore for SledStore {
    async fn admit(&self, incoming: IncomingEvent, payload: Payload) -> Result<Admission> {
        let payload = rows::encode_payload(&payload)?;
        let admit = move |transaction: &mut Transaction| {
            let receipts = incoming.digests().filter_map(|digest| Receipt::load(transaction, &digest.0).transpose());
            let decision = incoming.decide(&AdmissionState {
                receipts: receipts.collect::<Result<_>>()?,
                mark: load_mark(transaction, incoming.entry.as_ref())?,
                queue_size: events::queue_size(transaction, &incoming.route)?,
                next_id: events::next_number(transaction)?,
                now: system_time(),
            });
            for receipt in &decision.receipts {
                receipt.save(transaction)?;
            }
            if let Some(mark) = &decision.mark {
                mark.save(transaction)?;
            }
            if let Some(event) = &decision.event {
                transaction.require_room()?;
                events::insert(transaction, event, &payload)?;
            }
            Ok(decision.admission)
        };
        self.disk.write(admit).await
    }

    async fn take_due(&self, route: &str, limit: usize, busy: &[EventId]) -> Result<Vec<InboxEvent>> {
        if self.disk.read(|snapshot| events::due(snapshot, route, 1, busy, self.now()))?.is_empty() {
            return Ok(Vec::new());
        }
        // Only one gate has the directory, so any other lease belongs to an earlier run.
        let (lease, route, busy) = (self.lease, route.to_owned(), busy.to_vec());
        let take = move |transaction: &mut Transaction| {
            let now = system_time();
            let due = events::due(transaction, &route, limit, &busy, now)?;
            let take = |id| {
                let before = events::load_indexed(transaction, id)?;
                let mut taken = before.clone();
                taken.take(lease, now);
                events::replace(transaction, Some(&before), Some(&taken)).map(|()| taken)
            };
            due.into_iter().map(take).collect()
        };
        self.disk.write(take).await
    }

    async fn change_event(&self, id: EventId, change: EventChange) -> Result<ChangeResult> {
        let change = move |transaction: &mut Transaction| {
            let Some(before) = InboxEvent::load(transaction, &id.to_be_bytes())? else {
                return Ok(Err(ChangeError::NotFound));
            };
            let mark = if change.may_requeue() { load_mark(transaction, before.entry.as_ref())? } else { None };
            let changed = change.apply(before.clone(), mark.as_ref(), events::next_number(transaction)?, system_time());
            if let Ok(after) = &changed {
                events::replace(transaction, Some(&before), after.as_ref())?;
            }
            Ok(changed)
        };
        self.disk.write(change).await
    }

    async fn event(&self, id: EventId) -> Result<Option<InboxEvent>> {
        self.disk.read(|snapshot| InboxEvent::load(snapshot, &id.to_be_bytes()))
    }

    async fn payload(&self, id: EventId) -> Result<Option<Payload>> {
        self.disk.read_blocking(move |snapshot| rows::load_payload(snapshot, id)).await
    }

    async fn events(&self, filter: &EventFilter) -> Result<Vec<InboxEvent>> {
        let (mut found, mut after, state) = (Vec::new(), filter.after, filter.state);
        while found.len() < filter.limit {
            let page = self.disk.read_blocking(move |snapshot| events::page(snapshot, state, after, PAGE)).await?;
            let is_last = page.len() < PAGE;
            after = page.last().map(|event| event.id);
            found.extend(page.into_iter().filter(|event| filter.matches(event)));
            if is_last {
                break;
            }
        }
        found.truncate(filter.limit);
        Ok(found)
    }

    async fn reset_marks(&self, route: &str, entry: Option<&str>) -> Result<u64> {
        let (mut count, mut after) = (0, None);
        loop {
            let mut marks = self.marks(after, PAGE).await?;
            let Some(last) = marks.last() else { return Ok(count) };
            after = Some(last.entry.key);
            marks.retain(|mark| mark.route == route && entry.is_none_or(|name| name == mark.entry.name));
            count += marks.len() as u64;
            let remove = move |transaction: &mut Transaction| {
                marks.iter().try_for_each(|mark| HighWaterMark::remove(transaction, &mark.row_key()))
            };
            self.disk.write(remove).await?;
        }
    }

    async fn expire_inbox(&self, limit: usize) -> Result<u64> {
        if !self.has_room_to_delete() {
            return Ok(0);
        }
        let expire = move |transaction: &mut Transaction| {
            let (now, mut count) = (time_bytes(system_time()), 0);
            let soonest = transaction.scan(&Table::InboxByExpiry.key(&[]), None, limit)?;
            for (index_key, _) in soonest.iter().take_while(|(index_key, _)| index_key.get(1..9) <= Some(&now)) {
                match index_key.get(9..).and_then(<[u8]>::split_first) {
                    Some((&table, name)) if table == Table::Receipts as u8 => Receipt::remove(transaction, name)?,
                    Some((&table, name)) if table == Table::Marks as u8 => HighWaterMark::remove(transaction, name)?,
                    _ => {
                        let event = events::load_indexed(transaction, events::id_in_index(index_key)?)?;
                        events::replace(transaction, Some(&event), None)?;
                    }
                }
                count += 1;
            }
            Ok(count)
        };
        self.disk.write(expire).await
    }

    async fn inbox_counts(&self) -> Result<InboxCounts> {
        self.disk.read(events::counts)
    }
}

#[async_trait]
impl InboxTransfer for SledStore {
    async fn receipts(&self, after: Option<Digest>, limit: usize) -> Result<Vec<Receipt>> {
        self.disk.read_blocking(move |snapshot| Receipt::page(snapshot, after.map(|digest| digest.0), limit)).await
    }

    async fn marks(&self, after: Option<Digest>, limit: usize) -> Result<Vec<HighWaterMark>> {
        self.disk
            .read_blocking(move |snapshot| HighWaterMark::page(snapshot, after.map(|digest| digest.0), limit))
            .await
    }

    async fn restore_inbox(&self, items: Vec<InboxItem>) -> Result<Vec<RestoreOutcome>> {
        self.disk.write(move |transaction| items.iter().map(|item| restore(transaction, item)).collect()).await
    }
}

fn load_mark(source: &impl Read, entry: Option<&EntryRef>) -> Result<Option<HighWaterMark>> {
    let Some(entry) = entry else { return Ok(None) };
    HighWaterMark::load(source, &entry.key.0)
}

fn restore(transaction: &mut Transaction, item: &InboxItem) -> Result<RestoreOutcome> {
    let restored = match item {
        InboxItem::Receipt(receipt) => compare(transaction, receipt)?,
        InboxItem::Mark(mark) => compare(transaction, mark)?,
        InboxItem::Event { event, payload } => match compare(transaction, &**event)? {
            RestoreOutcome::Same if rows::load_payload(transaction, event.id)?.as_ref() != Some(payload) => {
                RestoreOutcome::Differs
            }
            restored => restored,
        },
    };
    if restored != RestoreOutcome::Added {
        return Ok(restored);
    }
    match item {
        InboxItem::Receipt(receipt) => receipt.save(transaction)?,
        InboxItem::Mark(mark) => mark.save(transaction)?,
        InboxItem::Event { event, payload } => events::insert(transaction, event, &rows::encode_payload(payload)?)?,
    }
    Ok(restored)
}

fn compare<T: InboxRow + PartialEq>(source: &impl Read, row: &T) -> Result<RestoreOutcome> {
    Ok(match T::load(source, &row.row_key())? {
        None => RestoreOutcome::Added,
        Some(stored) if stored == *row => RestoreOutcome::Same,
        Some(_) => RestoreOutcome::Differs,
    })
}
