//! Reading and writing single rows of the inbox.

use bytes::Bytes;

use crate::{
    inbox::{Digest, EventId, HighWaterMark, InboxEvent, Payload, Receipt},
    store::postgres::{
        columns::{count, json, label, number, parsed, short_hash, time},
        pool::{CachedStatements, Result},
        schema::INBOX_LOCK,
    },
};

/// Until the transaction ends, blocks any restore and any other transaction that locks one of `digests`.
pub async fn lock(client: &impl CachedStatements, digests: Vec<Digest>) -> Result<()> {
    let mut locks: Vec<i64> = digests.iter().map(|digest| short_hash(&digest.0)).collect();
    // Taking the locks in sorted order rules out a deadlock.
    locks.sort_unstable();
    let sql = format!(
        "SELECT pg_advisory_xact_lock_shared({INBOX_LOCK})::text
         UNION ALL SELECT pg_advisory_xact_lock(lock)::text FROM unnest($1::bigint[]) AS lock"
    );
    client.row_count(&sql, &[&locks]).await.map(drop)
}

pub async fn next_number(client: &impl CachedStatements) -> Result<u64> {
    count(&client.row("SELECT nextval('oncegate_event_numbers')", &[]).await?, 0)
}

pub async fn receipts(client: &impl CachedStatements, digests: Vec<Digest>) -> Result<Vec<Receipt>> {
    let digests: Vec<Vec<u8>> = digests.iter().map(|digest| digest.0.to_vec()).collect();
    let sql = "SELECT record::text FROM oncegate_receipts WHERE digest = ANY ($1)";
    client.rows(sql, &[&digests]).await?.iter().map(parsed).collect()
}

pub async fn put_receipt(client: &impl CachedStatements, receipt: &Receipt) -> Result<()> {
    let sql = "INSERT INTO oncegate_receipts VALUES ($1, $2, $3::text::json)
               ON CONFLICT (digest) DO UPDATE SET expires_at = $2, record = excluded.record";
    client.row_count(sql, &[&&receipt.digest.0[..], &time(receipt.expires_at), &json(receipt)?]).await.map(drop)
}

pub async fn mark(client: &impl CachedStatements, entry: Option<Digest>) -> Result<Option<HighWaterMark>> {
    let Some(entry) = entry else { return Ok(None) };
    let sql = "SELECT record::text FROM oncegate_marks WHERE entry_key = $1";
    client.rows(sql, &[&&entry.0[..]]).await?.first().map(parsed).transpose()
}

pub async fn put_mark(client: &impl CachedStatements, mark: &HighWaterMark) -> Result<()> {
    let sql = "INSERT INTO oncegate_marks VALUES ($1, $2, $3, $4, $5, $6, $7::text::json)
               ON CONFLICT (entry_key) DO UPDATE SET (entry, scope, revision, expires_at, record) = ($3, $4, $5, $6, excluded.record)";
    let (name, scope) = (label(&mark.entry.name), mark.entry.scope.as_deref().map(label));
    let (key, revision) = (&mark.entry.key.0[..], mark.revision.to_string());
    client
        .row_count(sql, &[&key, &mark.route, &name, &scope, &revision, &time(mark.expires_at), &json(mark)?])
        .await
        .map(drop)
}

pub async fn event(client: &impl CachedStatements, id: EventId, locking: &str) -> Result<Option<InboxEvent>> {
    let sql = format!("SELECT record::text FROM oncegate_events WHERE id = $1 {locking}");
    client.rows(&sql, &[&number(id)]).await?.first().map(parsed).transpose()
}

pub async fn payload(client: &impl CachedStatements, id: EventId) -> Result<Option<Payload>> {
    let rows = client.rows("SELECT record::text, body FROM oncegate_payloads WHERE id = $1", &[&number(id)]).await?;
    rows.first().map(|row| Ok(Payload { body: Bytes::copy_from_slice(row.try_get(1)?), ..parsed(row)? })).transpose()
}

pub async fn add_event(client: &impl CachedStatements, event: &InboxEvent, payload: &Payload) -> Result<()> {
    put_event(client, event).await?;
    let head = json(&Payload { body: Bytes::new(), ..payload.clone() })?;
    let sql = "INSERT INTO oncegate_payloads VALUES ($1, $2::text::json, $3)";
    client.row_count(sql, &[&number(event.id), &head, &&payload.body[..]]).await?;
    promote_next(client, event.entry.as_ref().map(|entry| entry.key)).await
}

/// An event without an entry is always next. An event with an entry, once next, stays so until it leaves the queue.
pub async fn put_event(client: &impl CachedStatements, event: &InboxEvent) -> Result<()> {
    let sql = "
        INSERT INTO oncegate_events AS event
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15::text::json, $16)
        ON CONFLICT (id) DO UPDATE
        SET (state, attempts, last_failure, queued_at, position, due_at, holder, expires_at, record, is_next) =
            ($3, $8, $9, $10, $11, $12, $13, $14, excluded.record, $16 OR (event.is_next AND $11 IS NOT NULL))";
    client
        .row_count(
            sql,
            &[
                &number(event.id),
                &event.route,
                &event.state.as_str(),
                &event.entry.as_ref().map(|entry| &entry.key.0[..]),
                &event.entry.as_ref().map(|entry| label(&entry.name)),
                &event.revision.map(String::from),
                &number(event.size),
                &number(event.attempts),
                &event.last_failure.as_deref().map(label),
                &time(event.queued_at),
                &event.slot.map(|slot| number(slot.position)),
                &event.slot.map(|slot| time(slot.due_at)),
                &event.lease().map(|lease| lease.0.to_vec()),
                &event.expires_at.map(time),
                &json(event)?,
                &(event.entry.is_none() && event.slot.is_some()),
            ],
        )
        .await
        .map(drop)
}

pub async fn remove_event(client: &impl CachedStatements, id: EventId) -> Result<()> {
    client.row_count("DELETE FROM oncegate_events WHERE id = $1", &[&number(id)]).await.map(drop)
}

/// Lets the first event in an entry's queue be taken.
pub async fn promote_next(client: &impl CachedStatements, entry: Option<Digest>) -> Result<()> {
    let Some(entry) = entry else { return Ok(()) };
    let sql = "UPDATE oncegate_events SET is_next = true WHERE NOT is_next AND id = (
                   SELECT id FROM oncegate_events WHERE entry_key = $1 AND position IS NOT NULL ORDER BY position LIMIT 1)";
    client.row_count(sql, &[&&entry.0[..]]).await.map(drop)
}
