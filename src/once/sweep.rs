//! The work that no request asks for: unsaved outcomes, abandoned claims, expiry, and looking up unknown keys.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};

use super::Engine;
use crate::{
    failpoint::failpoint,
    ledger::{Key, KeyRecord, StateName},
    store::{KeyFilter, Result},
    telemetry::metrics::timed_store,
};

const INTERVAL: Duration = Duration::from_secs(1);
const NOTES_INTERVAL: Duration = Duration::from_secs(600);
const ROUNDS_BETWEEN_VERDICT_READS: u32 = 3;
const PAGE: usize = 256;
/// Repairs that run together share one group commit.
const REPAIRS_AT_ONCE: usize = 32;
/// Few lookups run at once, since the CMS may be recovering from whatever lost the answers.
const LOOKUPS_AT_ONCE: usize = 4;

impl Engine {
    /// Runs until it is dropped. Store failures are counted and logged where they happen, and the next round tries again.
    pub async fn sweep_forever(&self) {
        let tidy = async {
            loop {
                tokio::time::sleep(INTERVAL).await;
                let _ = self.repair_claims().await;
                let _ = self.expire().await;
            }
        };
        let recover = async {
            loop {
                let _ = self.recover_unknown().await;
                tokio::time::sleep(INTERVAL).await;
            }
        };
        let watch_verdicts = async {
            let mut checked = None;
            for round in (0..ROUNDS_BETWEEN_VERDICT_READS).cycle() {
                // A reload may have ended a verdict, and another gate may have stored or cleared one.
                let config = self.config.load_full();
                let is_reloaded = checked.as_ref().is_none_or(|checked| !Arc::ptr_eq(checked, &config));
                if (is_reloaded || round == 0) && self.blind_verdicts().await.is_ok() {
                    checked = Some(config);
                }
                tokio::time::sleep(INTERVAL).await;
            }
        };
        let remove_old_notes = async {
            loop {
                tokio::time::sleep(NOTES_INTERVAL).await;
                let _ = self.remove_old_notes().await;
            }
        };
        tokio::join!(tidy, recover, watch_verdicts, remove_old_notes);
    }

    /// Records unsaved outcomes, and makes abandoned claims unknown.
    pub async fn repair_claims(&self) -> Result<()> {
        self.repair(self.records.unsaved_keys()).await?;
        let mut after = None;
        while let Some(page) = self.next_page(StateName::InFlight, &mut after).await? {
            self.repair(page.into_iter().map(|(key, _)| key).collect()).await?;
        }
        Ok(())
    }

    async fn expire(&self) -> Result<()> {
        let mut previous = Vec::new();
        loop {
            let keys = timed_store("list", self.records.store.expired(PAGE)).await?;
            if keys.is_empty() || keys == previous {
                return Ok(());
            }
            self.repair(keys.clone()).await?;
            previous = keys;
        }
    }

    /// A key that is locked is left to the request that holds the lock.
    async fn repair(&self, keys: Vec<Key>) -> Result<()> {
        let repairs = stream::iter(keys).map(|key| async move {
            let Some(lock) = self.locks.try_lock(key) else { return Ok(()) };
            self.records.current(key, &lock).await.map(drop)
        });
        repairs.buffer_unordered(REPAIRS_AT_ONCE).fold(Ok(()), async |all, one| all.and(one)).await
    }

    async fn recover_unknown(&self) -> Result<()> {
        if !self.config.load().once_plans().any(|plan| plan.policy.has_own_credentials) {
            return Ok(());
        }
        let mut after = None;
        while let Some(page) = self.next_page(StateName::Unknown, &mut after).await? {
            stream::iter(page)
                .for_each_concurrent(
                    LOOKUPS_AT_ONCE,
                    |(key, record)| async move { drop(self.recover(key, record).await) },
                )
                .await;
        }
        Ok(())
    }

    async fn recover(&self, key: Key, record: KeyRecord) -> Result<()> {
        let config = self.config.load_full();
        let Some(plan) = config.plan_of_keys(&record.metadata.route) else { return Ok(()) };
        if record.can_look_up_in_background(&plan.policy)
            && let Some(booked) = record.book_lookup(self.records.now())
            && self.records.swap(key, Some(&record), &booked).await?
        {
            failpoint("background.booked");
            self.look_up_unattended(plan, key, booked, None).await?;
        }
        Ok(())
    }

    async fn next_page(&self, state: StateName, after: &mut Option<Key>) -> Result<Option<Vec<(Key, KeyRecord)>>> {
        let filter = KeyFilter { state: Some(state), after: *after, limit: PAGE, ..KeyFilter::default() };
        let page = timed_store("list", self.records.store.list(&filter)).await?;
        *after = page.last().map(|(key, _)| *key);
        Ok(after.map(|_| page))
    }
}
