//! Reads and writes key records for the engine, and repairs those that time or a failure has left out of date.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard},
};

use super::locks::KeyGuard;
use crate::{
    ledger::{AttemptId, Change, Key, KeyRecord, ResourceRef, SendOutcome, State, Timestamp},
    store::{Result, SharedStore},
    telemetry::metrics::{self, timed_store},
};

/// A store that refuses claims would otherwise leave one entry for each request.
const MOST_UNSAVED_REFUSALS: usize = 1024;

pub struct KeyRecords {
    pub store: SharedStore,
    /// Outcomes that the store failed to take. They are tried again until it does.
    unsaved: Mutex<HashMap<Key, (AttemptId, SendOutcome)>>,
}

impl KeyRecords {
    pub fn new(store: SharedStore) -> Self {
        Self { store, unsaved: Mutex::default() }
    }

    pub fn now(&self) -> Timestamp {
        self.store.now()
    }

    pub async fn get(&self, key: Key) -> Result<Option<KeyRecord>> {
        timed_store("get", self.store.get(key)).await
    }

    /// Reads the record after repairing it: an unsaved outcome is stored, an abandoned claim becomes unknown, and
    /// an expired key is freed.
    pub async fn current(&self, key: Key, _lock: &KeyGuard<'_>) -> Result<Option<KeyRecord>> {
        self.save_unsaved(key).await?;
        loop {
            let Some(record) = self.get(key).await? else { return Ok(None) };
            let change = match &record.state {
                State::InFlight(claim) if claim.lease == self.store.lease_id() => record.lapse(self.now()),
                State::InFlight(claim) if !self.store.lease_is_live(claim.lease).await? => record.lapse(self.now()),
                _ if record.is_expired(self.now()) => Change::Free,
                _ => return Ok(Some(record)),
            };
            if self.apply(key, &record, &change).await? {
                report_repair(key, &record);
            }
        }
    }

    /// Stores `next` if the key's record is still `from`, which is `None` for a free key. Says whether it was.
    pub async fn swap(&self, key: Key, from: Option<&KeyRecord>, next: &KeyRecord) -> Result<bool> {
        timed_store("write", self.store.swap(key, from.map(|record| record.version), Some(next))).await
    }

    /// Stores `change` if the record is still `from`. Says whether it was.
    pub async fn apply(&self, key: Key, from: &KeyRecord, change: &Change) -> Result<bool> {
        let next = match change {
            Change::Keep => return Ok(true),
            Change::Put(next) => Some(&**next),
            Change::Free => None,
        };
        timed_store("write", self.store.swap(key, Some(from.version), next)).await
    }

    /// Applies `rule` to the record, or to what it has become since, and returns the result.
    /// Once the key has been freed, `rule` no longer applies.
    pub async fn update(
        &self,
        key: Key,
        mut record: KeyRecord,
        rule: impl Fn(&KeyRecord) -> Change,
    ) -> Result<Option<KeyRecord>> {
        loop {
            let change = rule(&record);
            if self.apply(key, &record, &change).await? {
                return Ok(match change {
                    Change::Keep => Some(record),
                    Change::Put(next) => Some(*next),
                    Change::Free => None,
                });
            }
            match self.get(key).await? {
                Some(newer) if newer.version.origin == record.version.origin => record = newer,
                _ => return Ok(None),
            }
        }
    }

    /// Records how the send of `claimed` ended. If the store fails, the outcome is kept for later.
    pub async fn conclude(&self, key: Key, claimed: KeyRecord, outcome: SendOutcome) -> Result<Option<KeyRecord>> {
        let attempt = claimed.last_send.attempt;
        let saved = self.update(key, claimed, |record| record.conclude(attempt, outcome.clone(), self.now())).await;
        saved.inspect_err(|_| self.save_later(key, attempt, outcome))
    }

    pub fn save_later(&self, key: Key, attempt: AttemptId, outcome: SendOutcome) {
        let mut unsaved = self.unsaved();
        if unsaved.len() < MOST_UNSAVED_REFUSALS || !matches!(outcome, SendOutcome::NotApplied(_)) {
            unsaved.insert(key, (attempt, outcome));
        }
    }

    pub fn has_unsaved(&self, key: Key) -> bool {
        self.unsaved().contains_key(&key)
    }

    pub fn unsaved_keys(&self) -> Vec<Key> {
        self.unsaved().keys().copied().collect()
    }

    pub fn report_unsaved(&self) {
        for (key, (_, outcome)) in self.unsaved().iter() {
            match outcome {
                SendOutcome::Created(ResourceRef { url, id, .. }) => tracing::error!(
                    %key,
                    url,
                    id,
                    "the CMS created this record, but its answer could not be stored; if the key stays unknown, adopt it"
                ),
                SendOutcome::Acknowledged(cause) | SendOutcome::Unknown(cause) => {
                    tracing::error!(%key, cause, "the outcome of this write could not be stored, so its key will be unknown");
                }
                SendOutcome::NotApplied(_) => {}
            }
        }
    }

    async fn save_unsaved(&self, key: Key) -> Result<()> {
        let Some((attempt, outcome)) = self.unsaved().get(&key).cloned() else { return Ok(()) };
        if let Some(record) = self.get(key).await? {
            self.update(key, record, |record| record.conclude(attempt, outcome.clone(), self.now())).await?;
        }
        self.unsaved().remove(&key);
        Ok(())
    }

    fn unsaved(&self) -> MutexGuard<'_, HashMap<Key, (AttemptId, SendOutcome)>> {
        crate::locked(&self.unsaved)
    }
}

fn report_repair(key: Key, before: &KeyRecord) {
    let (route, alias) = (&before.metadata.route, &before.metadata.alias);
    match before.state {
        State::InFlight(_) => tracing::warn!(%key, route, alias, "a claim was abandoned, so its key is unknown"),
        State::Unknown(_) => {
            metrics::EXPIRED_UNKNOWN.with_label_values(&[route]).inc();
            tracing::warn!(%key, route, alias, "an unknown key expired, so a repeat would be sent again");
        }
        State::Done(_) => {}
    }
}
