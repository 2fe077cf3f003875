//! The inbox's transactions. Each reads what a rule asks for, calls it, and commits the result. If another gate has
//! changed what was read, it starts again.

mod restore;
pub mod rows;

use async_trait::async_trait;
use rows::{event_name, mark_name, queue_name, receipt_name};
use tokio::sync::{Mutex, MutexGuard};

use super::{
    RedisStore,
    records::{Found, PAGE, Range, parse},
    transaction::Transaction,
};
use crate::{
    inbox::{
        Admission, AdmissionState, ChangeError, ChangeResult, Digest, EventChange, EventId, EventState, HighWaterMark,
        InboxEvent, IncomingEvent, Payload, QueueSize, Receipt,
    },
    store::{
        LeaseStore, Result, StoreError,
        inbox::{EventFilter, InboxCounts, InboxStore},
    },
};

const LOCKS: usize = 32;

/// Lets one gate's writes to an entry take turns, since all but one of them would have to start again.
#[derive(Default)]
pub struct EntryLocks([Mutex<()>; LOCKS]);

impl EntryLocks {
    async fn lock(&self, digest: Option<Digest>) -> MutexGuard<'_, ()> {
        self.0[digest.map_or_else(|| fastrand::usize(..), |digest| digest.0[0].into()) % LOCKS].lock().await
    }
}

#[async_trait]
impl InboxStore for RedisStore {
    async fn admit(&self, incoming: IncomingEvent, payload: Payload) -> Result<Admission> {
        let entry = incoming.entry.as_ref().map(|entry| entry.key);
        let _turn = self.entry_locks.lock(entry.or(incoming.digests().next())).await;
        loop {
            let mut transaction = Transaction::new(self);
            let mut state = self.admission_state(&mut transaction, &incoming).await?;
            // Drawing a number costs a sync, which a repeat can do without.
            if incoming.decide(&state).event.is_some() {
                state.next_id = self.next_number().await?;
            }
            let decision = incoming.decide(&state);
            for receipt in &decision.receipts {
                rows::put(&mut transaction, receipt).await?;
            }
            if let Some(mark) = &decision.mark {
                rows::put(&mut transaction, mark).await?;
            }
            if let Some(event) = &decision.event {
                transaction.expect(&event_name(event.id), None);
                rows::set_event(&mut transaction, event.id, Some(event)).await?;
                rows::put_payload(&mut transaction, event.id, &payload)?;
            }
            if transaction.commit().await? {
                return Ok(decision.admission);
            }
        }
    }

    async fn take_due(&self, route: &str, limit: usize, busy: &[EventId]) -> Result<Vec<InboxEvent>> {
        let lease = self.lease_id();
        while self.holds_lease(lease) {
            let (mut transaction, mut taken, now) = (Transaction::new(self), Vec::new(), self.now());
            let mut range = Range::until(&rows::due_prefix(route), now);
            while taken.len() < limit {
                let page = self.page(&mut range, limit.saturating_add(busy.len()).max(16), 0).await?;
                if page.is_empty() {
                    break;
                }
                // Read after the events, so that the lease of a gate that has just started is among them.
                let live = self.live_leases().await?;
                for found in page {
                    let mut event: InboxEvent = found.parse()?;
                    let is_held = event.lease().is_some_and(|holder| holder != lease && live.contains(&holder));
                    let is_taken = taken.iter().any(|other: &InboxEvent| other.id == event.id);
                    if taken.len() < limit && !is_held && !is_taken && !busy.contains(&event.id) {
                        transaction.expect(found.name(), Some(found.value.clone()));
                        event.take(lease, now);
                        rows::set_event(&mut transaction, event.id, Some(&event)).await?;
                        taken.push(event);
                    }
                }
            }
            if transaction.commit().await? {
                return Ok(taken);
            }
        }
        Ok(Vec::new())
    }

    async fn change_event(&self, id: EventId, change: EventChange) -> Result<ChangeResult> {
        loop {
            let mut transaction = Transaction::new(self);
            let Some(event) = transaction.load::<InboxEvent>(&event_name(id)).await? else {
                return Ok(Err(ChangeError::NotFound));
            };
            let entry = event.entry.as_ref().map(|entry| entry.key);
            let _turn = self.entry_locks.lock(entry).await;
            let (mark, next) = if change.may_requeue() {
                (load_entry(&mut transaction, entry).await?, self.next_number().await?)
            } else {
                (None, 0)
            };
            let changed = change.apply(event, mark.as_ref(), next, self.now());
            let Ok(after) = &changed else { return Ok(changed) };
            rows::set_event(&mut transaction, id, after.as_ref()).await?;
            if transaction.commit().await? {
                return Ok(changed);
            }
        }
    }

    async fn event(&self, id: EventId) -> Result<Option<InboxEvent>> {
        Transaction::new(self).load(&event_name(id)).await
    }

    async fn payload(&self, id: EventId) -> Result<Option<Payload>> {
        let name = rows::payload_name(id);
        self.value_with_body(&name).await?.map(|(head, body)| Ok(Payload { body, ..parse(&name, &head)? })).transpose()
    }

    async fn events(&self, filter: &EventFilter) -> Result<Vec<InboxEvent>> {
        let sort_key = filter.state.map(rows::by_state).unwrap_or_default();
        let range = Range::above(&format!("{sort_key}|event:"), filter.after.map(rows::number));
        self.scan(range, filter.limit, |found| Ok(Some(found.parse()?).filter(|event| filter.matches(event)))).await
    }

    async fn reset_marks(&self, route: &str, entry: Option<&str>) -> Result<u64> {
        let (mut range, mut count) = (Range::of("|mark:"), 0);
        loop {
            let mut rest = range.clone();
            let page = self.page(&mut rest, PAGE, 0).await?;
            if page.is_empty() {
                return Ok(count);
            }
            let mut chosen = Vec::new();
            for found in page {
                let mark: HighWaterMark = found.parse()?;
                if mark.route == route && entry.is_none_or(|name| name == mark.entry.name) {
                    chosen.push(found);
                }
            }
            if self.remove_all(&chosen).await? {
                (range, count) = (rest, count + chosen.len() as u64);
            }
        }
    }

    async fn expire_inbox(&self, limit: usize) -> Result<u64> {
        loop {
            let expired = self.page(&mut Range::until(rows::BY_EXPIRY, self.now()), limit, 0).await?;
            if self.remove_all(&expired).await? {
                return Ok(expired.len() as u64);
            }
        }
    }

    async fn inbox_counts(&self) -> Result<InboxCounts> {
        let queued_at = |found: Found| Ok(Some(found.parse::<InboxEvent>()?.queued_at));
        let oldest_queued = self.scan(Range::of(rows::QUEUED_BY_AGE), 1, queued_at).await?.pop();
        let mut counts = InboxCounts { oldest_queued, ..InboxCounts::default() };
        for (state_and_route, count) in self.counters("count:events:").await? {
            let (state, route) = state_and_route.split_once(':').unwrap_or_default();
            match state.parse().map_err(StoreError::Damaged)? {
                EventState::Queued => {
                    counts.queued += count;
                    counts.queued_by_route.insert(route.to_owned(), count);
                }
                EventState::Delivered => counts.delivered += count,
                EventState::Dead => counts.dead += count,
            }
        }
        Ok(counts)
    }
}

impl RedisStore {
    /// Its `next_id` is not drawn yet.
    async fn admission_state(
        &self,
        transaction: &mut Transaction<'_>,
        incoming: &IncomingEvent,
    ) -> Result<AdmissionState> {
        let entry = incoming.entry.as_ref().map(|entry| entry.key);
        // One read shows one moment, so a decision that writes nothing needs no commit to be sound.
        let names = incoming.digests().map(receipt_name).chain(entry.map(mark_name)).chain(entry.map(queue_name));
        let (fetched, queue_size) = tokio::join!(transaction.fetch(names.collect()), self.queue_size(&incoming.route));
        fetched?;
        let mut receipts = Vec::new();
        for digest in incoming.digests() {
            receipts.extend(transaction.load::<Receipt>(&receipt_name(digest)).await?);
        }
        let mark = load_entry(transaction, entry).await?;
        Ok(AdmissionState { receipts, mark, queue_size: queue_size?, next_id: 0, now: self.now() })
    }

    async fn queue_size(&self, route: &str) -> Result<QueueSize> {
        let names = [rows::count_name(EventState::Queued, route), rows::bytes_name(route)];
        let values = self.values(&names).await?;
        let count = |at: usize| values[at].as_ref().map_or(Ok(0), |value| parse(&names[at], value));
        Ok(QueueSize { events: count(0)?, bytes: count(1)? })
    }

    async fn next_number(&self) -> Result<u64> {
        let mut transaction = Transaction::new(self);
        transaction.add(rows::SEQUENCE, 1);
        let number = transaction.commit_and_count().await?.and_then(|number| number.try_into().ok());
        number.ok_or_else(|| StoreError::Damaged("the inbox's sequence is negative".into()))
    }

    /// Removes receipts, marks and events, unless one of them has changed since it was found.
    async fn remove_all(&self, rows: &[Found]) -> Result<bool> {
        let mut transaction = Transaction::new(self);
        for found in rows {
            transaction.expect(found.name(), Some(found.value.clone()));
            match found.name().split_once(':') {
                Some(("receipt", _)) => rows::remove(&mut transaction, &found.parse::<Receipt>()?)?,
                Some(("mark", _)) => rows::remove(&mut transaction, &found.parse::<HighWaterMark>()?)?,
                _ => rows::set_event(&mut transaction, found.parse::<InboxEvent>()?.id, None).await?,
            }
        }
        transaction.commit().await
    }
}

/// Returns an entry's mark. It also reads the entry's queue, so that a number that is drawn afterwards is above that of
/// every event in it, or else the commit fails.
async fn load_entry(transaction: &mut Transaction<'_>, entry: Option<Digest>) -> Result<Option<HighWaterMark>> {
    let Some(entry) = entry else { return Ok(None) };
    transaction.fetch(vec![mark_name(entry), queue_name(entry)]).await?;
    transaction.load(&mark_name(entry)).await
}
