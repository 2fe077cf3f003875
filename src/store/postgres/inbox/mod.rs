//! The webhook inbox. Whatever changes an entry's queue first takes an advisory lock on the entry.

mod restore;
mod rows;

use async_trait::async_trait;

use super::{
    PostgresStore,
    columns::{count, label, lower_bound, number, parsed, time, timestamp},
    pool::{self, CachedStatements, Parameters},
};
use crate::{
    inbox::{
        Admission, AdmissionState, ChangeError, ChangeResult, Digest, EventChange, EventId, HighWaterMark, InboxEvent,
        IncomingEvent, Payload, QueueSize, Receipt,
    },
    store::{
        LeaseStore, Result,
        inbox::{EventFilter, InboxCounts, InboxItem, InboxStore, InboxTransfer, RestoreOutcome},
    },
};

#[async_trait]
impl InboxStore for PostgresStore {
    async fn admit(&self, incoming: IncomingEvent, payload: Payload) -> Result<Admission> {
        self.run(async |client| {
            let transaction = client.transaction().await?;
            let entry = incoming.entry.as_ref().map(|entry| entry.key);
            rows::lock(&transaction, incoming.digests().chain(entry).collect()).await?;
            let sql = "SELECT sum(queued)::bigint, sum(queued_bytes)::bigint FROM oncegate_counts WHERE route = $1";
            let queue_size = transaction.row(sql, &[&incoming.route]).await?;
            let state = AdmissionState {
                receipts: rows::receipts(&transaction, incoming.digests().collect()).await?,
                mark: rows::mark(&transaction, entry).await?,
                queue_size: QueueSize { events: count(&queue_size, 0)?, bytes: count(&queue_size, 1)? },
                next_id: rows::next_number(&transaction).await?,
                now: self.now(),
            };
            let decision = incoming.decide(&state);
            for receipt in &decision.receipts {
                rows::put_receipt(&transaction, receipt).await?;
            }
            if let Some(mark) = &decision.mark {
                rows::put_mark(&transaction, mark).await?;
            }
            if let Some(event) = &decision.event {
                rows::add_event(&transaction, event, &payload).await?;
            }
            transaction.commit().await?;
            Ok(decision.admission)
        })
        .await
    }

    async fn take_due(&self, route: &str, limit: usize, busy: &[EventId]) -> Result<Vec<InboxEvent>> {
        let sql = "
            SELECT record::text FROM oncegate_events AS event
            WHERE is_next AND route = $1 AND due_at <= $2 AND id <> ALL ($3)
                AND (holder IS NULL OR holder = $4 OR NOT EXISTS (SELECT FROM oncegate_gates WHERE holder = event.holder))
            ORDER BY due_at, position LIMIT $5 FOR UPDATE SKIP LOCKED";
        let (lease, busy): (_, Vec<_>) = (self.lease_id(), busy.iter().copied().map(number).collect());
        self.run(async |client| {
            if !self.holds_lease(lease) {
                return Ok(Vec::new());
            }
            let (transaction, now) = (client.transaction().await?, self.now());
            let due = transaction.rows(sql, &[&route, &time(now), &busy, &&lease.0[..], &number(limit)]).await?;
            let mut events = due.iter().map(parsed).collect::<pool::Result<Vec<InboxEvent>>>()?;
            for event in &mut events {
                event.take(lease, now);
                rows::put_event(&transaction, event).await?;
            }
            transaction.commit().await?;
            Ok(events)
        })
        .await
    }

    async fn change_event(&self, id: EventId, change: EventChange) -> Result<ChangeResult> {
        self.run(async |client| {
            let transaction = client.transaction().await?;
            let entry = rows::event(&transaction, id, "").await?.and_then(|event| event.entry).map(|entry| entry.key);
            rows::lock(&transaction, entry.into_iter().collect()).await?;
            let Some(event) = rows::event(&transaction, id, "FOR UPDATE").await? else {
                return Ok(Err(ChangeError::NotFound));
            };
            let (mark, next) = if change.may_requeue() {
                (rows::mark(&transaction, entry).await?, rows::next_number(&transaction).await?)
            } else {
                (None, 0)
            };
            let changed = change.apply(event, mark.as_ref(), next, self.now());
            match &changed {
                Ok(Some(event)) => rows::put_event(&transaction, event).await?,
                Ok(None) => rows::remove_event(&transaction, id).await?,
                Err(_) => return Ok(changed),
            }
            rows::promote_next(&transaction, entry).await?;
            transaction.commit().await?;
            Ok(changed)
        })
        .await
    }

    async fn event(&self, id: EventId) -> Result<Option<InboxEvent>> {
        self.run(async |client| rows::event(client, id, "").await).await
    }

    async fn payload(&self, id: EventId) -> Result<Option<Payload>> {
        self.run(async |client| rows::payload(client, id).await).await
    }

    async fn events(&self, filter: &EventFilter) -> Result<Vec<InboxEvent>> {
        let state = filter.state.map(|state| format!("AND state = '{state}'")).unwrap_or_default();
        let sql = format!(
            "SELECT record::text FROM oncegate_events
             WHERE id > $1 AND ($3::text IS NULL OR route = $3) AND ($4::text IS NULL OR entry = $4) {state}
             ORDER BY id LIMIT $2"
        );
        let (route, entry) = (filter.route.as_deref().map(label), filter.entry.as_deref().map(label));
        self.records(&sql, &[&filter.after.map_or(-1, number), &number(filter.limit), &route, &entry]).await
    }

    async fn reset_marks(&self, route: &str, entry: Option<&str>) -> Result<u64> {
        let sql = "DELETE FROM oncegate_marks WHERE route = $1 AND ($2::text IS NULL OR entry = $2)";
        self.run(async |client| client.row_count(sql, &[&label(route), &entry.map(label)]).await).await
    }

    async fn expire_inbox(&self, limit: usize) -> Result<u64> {
        let mut removed = 0;
        for (table, key) in
            [("oncegate_receipts", "digest"), ("oncegate_marks", "entry_key"), ("oncegate_events", "id")]
        {
            let sql = format!(
                "DELETE FROM {table} WHERE {key} = ANY (ARRAY(
                     SELECT {key} FROM {table} WHERE expires_at <= $1 ORDER BY expires_at LIMIT $2 FOR UPDATE SKIP LOCKED))"
            );
            let room = number(limit) - number(removed);
            removed += self.run(async |client| client.row_count(&sql, &[&time(self.now()), &room]).await).await?;
        }
        Ok(removed)
    }

    async fn inbox_counts(&self) -> Result<InboxCounts> {
        let sql = "SELECT route, sum(queued)::bigint, sum(delivered)::bigint, sum(dead)::bigint,
                       (SELECT min(queued_at) FROM oncegate_events WHERE state = 'queued')
                   FROM oncegate_counts GROUP BY route";
        self.run(async |client| {
            let mut counts = InboxCounts::default();
            for row in client.rows(sql, &[]).await? {
                let queued = count(&row, 1)?;
                if queued > 0 {
                    counts.queued_by_route.insert(row.try_get(0)?, queued);
                }
                counts.queued += queued;
                counts.delivered += count(&row, 2)?;
                counts.dead += count(&row, 3)?;
                counts.oldest_queued = row.try_get::<_, Option<_>>(4)?.map(timestamp);
            }
            Ok(counts)
        })
        .await
    }
}

#[async_trait]
impl InboxTransfer for PostgresStore {
    async fn receipts(&self, after: Option<Digest>, limit: usize) -> Result<Vec<Receipt>> {
        let sql = "SELECT record::text FROM oncegate_receipts WHERE digest > $1 ORDER BY digest LIMIT $2";
        self.records(sql, &[&lower_bound(after), &number(limit)]).await
    }

    async fn marks(&self, after: Option<Digest>, limit: usize) -> Result<Vec<HighWaterMark>> {
        let sql = "SELECT record::text FROM oncegate_marks WHERE entry_key > $1 ORDER BY entry_key LIMIT $2";
        self.records(sql, &[&lower_bound(after), &number(limit)]).await
    }

    async fn restore_inbox(&self, items: Vec<InboxItem>) -> Result<Vec<RestoreOutcome>> {
        let mut outcomes = Vec::new();
        for items in items.chunks(restore::ITEMS_AT_ONCE) {
            outcomes.extend(self.run(async |client| restore::restore(client, items).await).await?);
        }
        Ok(outcomes)
    }
}

impl PostgresStore {
    async fn records<T: serde::de::DeserializeOwned>(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<T>> {
        self.run(async |client| client.rows(sql, parameters).await?.iter().map(parsed).collect()).await
    }
}
