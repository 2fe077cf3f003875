//! The part of a store that holds keys.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::Result;
use crate::ledger::{Key, KeyRecord, StateName, Timestamp, Version};

#[async_trait]
pub trait KeyStore: Send + Sync {
    /// The key's record, even if it has expired.
    async fn get(&self, key: Key) -> Result<Option<KeyRecord>>;

    /// Compare-and-swap: if the key's record still has the version `expected`, stores `next` and returns true.
    /// `None` stands for a free key, on either side.
    async fn swap(&self, key: Key, expected: Option<Version>, next: Option<&KeyRecord>) -> Result<bool>;

    /// Matching records in key order. Listing `in_flight` or `unknown` keys does not read the `done` ones.
    ///
    /// The bodies of stored answers are left empty, so `get` a `done` record before you write it back.
    async fn list(&self, filter: &KeyFilter) -> Result<Vec<(Key, KeyRecord)>>;

    /// Whole records above `after`, in key order. The page ends after `limit` records, or with the record that brings
    /// its answers to `bytes`. Only an empty page is the last.
    async fn whole_records(&self, after: Option<Key>, limit: usize, bytes: usize) -> Result<Vec<(Key, KeyRecord)>>;

    /// Up to `limit` keys whose `expires_at` has passed, without reading the others.
    async fn expired(&self, limit: usize) -> Result<Vec<Key>>;

    /// Cheap enough to call every few seconds, whatever the size of the store.
    async fn key_counts(&self) -> Result<KeyCounts>;
}

#[derive(Clone, Debug, Default)]
pub struct KeyFilter {
    pub state: Option<StateName>,
    pub route: Option<String>,
    /// Compared without regard to letter case.
    pub alias: Option<String>,
    /// Only keys above this one.
    pub after: Option<Key>,
    pub limit: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyCounts {
    pub in_flight: u64,
    pub done: u64,
    pub unknown: u64,
    /// The earliest `since` of any unknown key.
    pub oldest_unknown: Option<Timestamp>,
    /// Only routes that have keys.
    pub by_route: BTreeMap<String, u64>,
}

impl KeyFilter {
    pub fn matches(&self, record: &KeyRecord) -> bool {
        self.state.is_none_or(|state| state == record.state.name())
            && self.route.as_ref().is_none_or(|route| *route == record.metadata.route)
            && self.alias.as_ref().is_none_or(|alias| alias.to_lowercase() == record.metadata.alias.to_lowercase())
    }
}

impl KeyCounts {
    pub(super) fn add(&mut self, route: &str, state: StateName, count: u64) {
        *match state {
            StateName::InFlight => &mut self.in_flight,
            StateName::Done => &mut self.done,
            StateName::Unknown => &mut self.unknown,
        } += count;
        if count > 0 {
            *self.by_route.entry(route.to_owned()).or_default() += count;
        }
    }
}
