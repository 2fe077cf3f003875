//! Putting exported items into the inbox.

use deadpool_postgres::Client;

use super::rows;
use crate::{
    inbox::InboxEvent,
    store::{
        inbox::{InboxItem, RestoreOutcome},
        postgres::{
            columns::number,
            pool::{CachedStatements, Result},
            schema::INBOX_LOCK,
        },
    },
};

/// Incoming events wait while this many items are written.
pub const ITEMS_AT_ONCE: usize = 50;

pub async fn restore(client: &mut Client, items: &[InboxItem]) -> Result<Vec<RestoreOutcome>> {
    let transaction = client.transaction().await?;
    transaction.row_count(&format!("SELECT pg_advisory_xact_lock({INBOX_LOCK})"), &[]).await?;
    let mut outcomes = Vec::new();
    for item in items {
        outcomes.push(match stored(&transaction, item).await? {
            Some(stored) if stored == *item => RestoreOutcome::Same,
            Some(_) => RestoreOutcome::Differs,
            None => add(&transaction, item).await.map(|()| RestoreOutcome::Added)?,
        });
    }
    transaction.commit().await?;
    Ok(outcomes)
}

/// What the store has in the place of `item`.
async fn stored(client: &impl CachedStatements, item: &InboxItem) -> Result<Option<InboxItem>> {
    Ok(match item {
        InboxItem::Receipt(receipt) => {
            rows::receipts(client, vec![receipt.digest]).await?.pop().map(InboxItem::Receipt)
        }
        InboxItem::Mark(mark) => rows::mark(client, Some(mark.entry.key)).await?.map(InboxItem::Mark),
        InboxItem::Event { event, .. } => {
            let found = rows::event(client, event.id, "").await?.zip(rows::payload(client, event.id).await?);
            found.map(|(event, payload)| InboxItem::Event { event: event.into(), payload: payload.into() })
        }
    })
}

async fn add(client: &impl CachedStatements, item: &InboxItem) -> Result<()> {
    match item {
        InboxItem::Receipt(receipt) => rows::put_receipt(client, receipt).await,
        InboxItem::Mark(mark) => {
            advance_sequence(client, mark.removed_by.unwrap_or(0)).await?;
            rows::put_mark(client, mark).await
        }
        InboxItem::Event { event, payload } => {
            advance_sequence(client, event.id.max(event.slot.map_or(0, |slot| slot.position))).await?;
            demote_later_events(client, event).await?;
            rows::add_event(client, event, payload).await
        }
    }
}

async fn advance_sequence(client: &impl CachedStatements, highest: u64) -> Result<()> {
    let sql = "SELECT setval('oncegate_event_numbers', $1) FROM oncegate_event_numbers WHERE last_value <= $1";
    client.row_count(sql, &[&number(highest)]).await.map(drop)
}

/// A restored event can join its entry's queue ahead of others, which are then no longer next.
async fn demote_later_events(client: &impl CachedStatements, event: &InboxEvent) -> Result<()> {
    let Some((entry, slot)) = event.entry.as_ref().zip(event.slot) else { return Ok(()) };
    let sql = "UPDATE oncegate_events SET is_next = false WHERE is_next AND entry_key = $1 AND position > $2";
    client.row_count(sql, &[&&entry.key.0[..], &number(slot.position)]).await.map(drop)
}
