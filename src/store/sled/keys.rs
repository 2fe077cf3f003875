//! Records, and the indexes and counts that change with them.

use async_trait::async_trait;
use bytes::Bytes;

use super::{
    SledStore,
    disk::{Read, Transaction},
    fixed,
    table::{Table, time_bytes, time_from},
    text,
};
use crate::{
    ledger::{Key, KeyRecord, StateName, Version},
    memo::Memo,
    store::{KeyCounts, KeyFilter, KeyStore, Result, Store, StoreError, record},
};

/// A long listing takes a new snapshot after this many records, so that it holds back no memory.
const PAGE: usize = 256;

#[async_trait]
impl KeyStore for SledStore {
    async fn get(&self, key: Key) -> Result<Option<KeyRecord>> {
        static DECODED: Memo<KeyRecord> = Memo::new();
        let value = self.disk.read(|snapshot| snapshot.get(&Table::Keys.key(&[&key.0])))?;
        value.map(|value| DECODED.of(&value, || decode(key, &value))).transpose()
    }

    async fn swap(&self, key: Key, expected: Option<Version>, next: Option<&KeyRecord>) -> Result<bool> {
        let next = next.map(|record| encode(record).map(|value| (value, Traces::of(key, record)))).transpose()?;
        self.disk
            .write(move |transaction| {
                let current = load(transaction, key)?;
                if current.as_ref().map(|record| record.version) != expected {
                    return Ok(false);
                }
                if let Some(current) = &current {
                    Traces::of(key, current).remove(transaction)?;
                }
                match &next {
                    Some((value, traces)) => {
                        transaction.put(&Table::Keys.key(&[&key.0]), value)?;
                        traces.add(transaction)?;
                    }
                    None => transaction.delete(&Table::Keys.key(&[&key.0]))?,
                }
                Ok(true)
            })
            .await
    }

    async fn list(&self, filter: &KeyFilter) -> Result<Vec<(Key, KeyRecord)>> {
        let (mut found, mut after, state) = (Vec::new(), filter.after, filter.state);
        let size = if filter.route.is_some() || filter.alias.is_some() { PAGE } else { PAGE.min(filter.limit) };
        while found.len() < filter.limit {
            let page = self.disk.read_at_length(move |snapshot| page(snapshot, state, after, size)).await?;
            let is_last = page.len() < size;
            after = page.last().map(|(key, _)| *key);
            found.extend(page.into_iter().filter(|(_, record)| filter.admits(record)));
            if is_last {
                break;
            }
        }
        found.truncate(filter.limit);
        Ok(found)
    }

    async fn expired(&self, limit: usize) -> Result<Vec<Key>> {
        let now = time_bytes(self.now());
        let soonest =
            self.disk.read_at_length(move |snapshot| snapshot.scan(&Table::KeysByExpiry.key(&[]), None, limit));
        let due = soonest.await?.into_iter().take_while(|(entry, _)| entry.get(1..9) <= Some(&now));
        due.map(|(entry, _)| key_in(&entry)).collect()
    }

    async fn key_counts(&self) -> Result<KeyCounts> {
        self.disk.read(|snapshot| {
            let mut counts = KeyCounts::default();
            for state in StateName::ALL {
                let prefix = Table::KeyCounts.key(&[state_byte(state)]);
                for (entry, count) in snapshot.scan(&prefix, None, usize::MAX)? {
                    counts.add(&text(&entry[prefix.len()..])?, state, u64::from_be_bytes(fixed(&count)?));
                }
            }
            if let Some((entry, _)) = snapshot.scan(&Table::UnknownByAge.key(&[]), None, 1)?.first() {
                counts.oldest_unknown = Some(time_from(fixed(entry.get(1..9).unwrap_or_default())?));
            }
            Ok(counts)
        })
    }
}

fn page(
    source: &impl Read,
    state: Option<StateName>,
    after: Option<Key>,
    size: usize,
) -> Result<Vec<(Key, KeyRecord)>> {
    let indexed = state.filter(|&state| state != StateName::Done);
    let prefix = indexed.map_or(Table::Keys.key(&[]), |state| Table::KeysByState.key(&[state_byte(state)]));
    let after = after.map(|key| [&prefix[..], &key.0].concat());
    let read = |(entry, value): (Vec<u8>, Bytes)| {
        let key = key_in(&entry)?;
        let record = if indexed.is_some() { load(source, key)? } else { Some(decode(key, &value)?) };
        Ok((key, record.ok_or_else(|| record::unreadable(key, "it is in an index, but has no record"))?))
    };
    source.scan(&prefix, after.as_deref(), size)?.into_iter().map(read).collect()
}

fn load(source: &impl Read, key: Key) -> Result<Option<KeyRecord>> {
    source.get(&Table::Keys.key(&[&key.0]))?.map(|value| decode(key, &value)).transpose()
}

/// The format, the length of the JSON, the JSON, the body.
pub fn encode(record: &KeyRecord) -> Result<Vec<u8>> {
    let (json, body) = record::split(record)?;
    let length = u32::try_from(json.len()).map_err(|_| StoreError::Unavailable("a record is over 4 GiB".into()))?;
    Ok([&[record::FORMAT][..], &length.to_be_bytes(), json.as_bytes(), &body].concat())
}

pub fn decode(key: Key, value: &Bytes) -> Result<KeyRecord> {
    let cut_off = || record::unreadable(key, "it is cut off");
    let (&[format, length @ ..], rest) = value.split_first_chunk::<5>().ok_or_else(cut_off)?;
    let (json, body) = rest.split_at_checked(u32::from_be_bytes(length) as usize).ok_or_else(cut_off)?;
    record::join(key, format, json, value.slice_ref(body))
}

/// What a record leaves in the other tables.
struct Traces {
    indexes: Vec<Vec<u8>>,
    count: Vec<u8>,
}

impl Traces {
    fn of(key: Key, record: &KeyRecord) -> Self {
        let state = state_byte(record.state.name());
        let indexes = [
            record.done().is_none().then(|| Table::KeysByState.key(&[state, &key.0])),
            record.unknown().map(|unknown| Table::UnknownByAge.key(&[&time_bytes(unknown.since), &key.0])),
            record.expires_at.map(|expiry| Table::KeysByExpiry.key(&[&time_bytes(expiry), &key.0])),
        ];
        let count = Table::KeyCounts.key(&[state, record.metadata.route.as_bytes()]);
        Self { indexes: indexes.into_iter().flatten().collect(), count }
    }

    fn add(&self, transaction: &mut Transaction) -> Result<()> {
        self.indexes.iter().try_for_each(|entry| transaction.put(entry, &[]))?;
        transaction.add(&self.count, 1).map(drop)
    }

    fn remove(&self, transaction: &mut Transaction) -> Result<()> {
        self.indexes.iter().try_for_each(|entry| transaction.delete(entry))?;
        transaction.add(&self.count, -1).map(drop)
    }
}

fn state_byte(state: StateName) -> &'static [u8] {
    match state {
        StateName::InFlight => b"f",
        StateName::Done => b"d",
        StateName::Unknown => b"u",
    }
}

/// Every table here ends its entries with the key.
fn key_in(entry: &[u8]) -> Result<Key> {
    fixed(&entry[entry.len().saturating_sub(32)..]).map(Key)
}
