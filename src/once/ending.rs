//! Ends a key before its `retention` is over, and keeps what later requests need to know of it.

use tokio::time::Instant;

use super::{Engine, GuardedRequest, locate::archive_key, locks::KeyGuard};
use crate::{
    ledger::{AttemptId, Change, DELIVERY_WAIT, FreeReason, Key, KeyEnds, KeyRecord, Timestamp},
    store::{Result, StoreError},
    telemetry::metrics::timed_store,
};

const MOST_PREDECESSORS: usize = 256;

/// The life of a key whose result is about to go to a client for the first time.
#[derive(Clone, Copy, Debug)]
pub struct Undelivered {
    key: Key,
    origin: AttemptId,
}

/// Held while that result is written, since the client's next request may arrive before the delivery is stored.
pub struct Delivery<'a> {
    engine: &'a Engine,
    result: Undelivered,
    began_at: Timestamp,
    _lock: Option<KeyGuard<'a>>,
}

impl Undelivered {
    /// `None` unless the key can end early, and no client has had its result yet.
    pub(super) fn of(request: &GuardedRequest, key: Key, record: &KeyRecord) -> Option<Self> {
        let is_undelivered = record.done().is_some_and(|done| done.delivered_at.is_none());
        (is_undelivered && request.key_ends() != KeyEnds::Never).then_some(Self { key, origin: record.version.origin })
    }
}

impl Delivery<'_> {
    /// If this is not stored, the key only lasts longer.
    pub async fn confirm(self) {
        let (records, Undelivered { key, origin }) = (&self.engine.records, self.result);
        if let Ok(Some(record)) = records.get(key).await
            && record.version.origin == origin
        {
            let _ = records.update(key, record, |record| record.note_delivery(self.began_at)).await;
        }
    }
}

impl Engine {
    pub fn begin_delivery(&self, result: Undelivered) -> Delivery<'_> {
        Delivery { engine: self, result, began_at: self.records.now(), _lock: self.deliveries.try_lock(result.key) }
    }

    /// Returns once no response that was being written for `key` is still to be confirmed.
    pub(super) async fn await_delivery(&self, request: &GuardedRequest, key: Key) {
        if request.key_ends() != KeyEnds::Never {
            drop(self.deliveries.lock(key, Instant::now() + DELIVERY_WAIT, request.config.limits.waiters).await);
        }
    }

    pub(super) async fn free(
        &self,
        request: &GuardedRequest,
        key: Key,
        record: &KeyRecord,
        reason: FreeReason,
    ) -> Result<()> {
        match reason {
            FreeReason::AliasVacated => {
                let archive = archive_key(key, record.last_send.fingerprint);
                self.records.swap(archive, None, &record.archived(key, self.records.now())).await?;
            }
            FreeReason::Answered | FreeReason::Changed if request.lookup().is_some() => {
                self.add_predecessor(key, record.done().and_then(|done| done.id.clone())).await?;
            }
            _ => {}
        }
        if self.records.apply(key, record, &Change::Free).await? {
            tracing::info!(%key, route = request.plan.name, "{reason}, so its key is free");
        }
        Ok(())
    }

    /// The ids of resources from earlier lives of `key`, which its lookup finds too. `None` if they are not all known.
    pub(super) async fn predecessors(&self, key: Key) -> Result<Option<Vec<String>>> {
        let stored = timed_store("get", self.records.store.meta(&predecessors_name(key))).await?;
        serde_json::from_str(stored.as_deref().unwrap_or("[]")).map_err(|error| {
            StoreError::Damaged(format!("the earlier records of the key {key} cannot be read: {error}"))
        })
    }

    async fn add_predecessor(&self, key: Key, id: Option<String>) -> Result<()> {
        let known = self.predecessors(key).await?;
        // Repeats that end one life side by side all get here.
        if known.iter().flatten().any(|known| Some(known) == id.as_ref()) {
            return Ok(());
        }
        let known = known.filter(|ids| ids.len() < MOST_PREDECESSORS);
        let ids = known.zip(id).map(|(ids, id)| [ids, vec![id]].concat());
        timed_store("write", self.records.store.set_meta(&predecessors_name(key), &serde_json::json!(ids).to_string()))
            .await
    }
}

fn predecessors_name(key: Key) -> String {
    format!("predecessors:{key}")
}
