//! Records, and the indexes and counts that change with them.

use async_trait::async_trait;

use super::{
    SledStore,
    disk::{Head, Read, Snapshot, Transaction},
    table::{Table, time_bytes, time_from},
    to_array, to_text, value,
};
use crate::{
    ledger::{Key, KeyRecord, StateName, Timestamp, Version},
    store::{KeyCounts, KeyFilter, KeyStore, LeaseStore, Result, Room, record},
};

/// A long listing takes a new snapshot after this many records, so that old values do not stay in memory.
const PAGE: usize = 256;

const DELETIONS_WHEN_LOW: usize = 4;

#[async_trait]
impl KeyStore for SledStore {
    async fn get(&self, key: Key) -> Result<Option<KeyRecord>> {
        self.disk.read(|snapshot| load(snapshot, key))
    }

    async fn swap(&self, key: Key, expected: Option<Version>, next: Option<&KeyRecord>) -> Result<bool> {
        let next =
            next.map(|record| value::encode(record).map(|value| (value, IndexKeys::of(key, record)))).transpose()?;
        self.disk
            .write(move |transaction| {
                let current = load_without_body(transaction, key)?;
                if current.as_ref().map(|record| record.version) != expected {
                    return Ok(false);
                }
                match &current {
                    Some(current) => IndexKeys::of(key, current).remove(transaction)?,
                    None if next.is_some() => transaction.require_room()?,
                    None => {}
                }
                match &next {
                    Some((value, index_keys)) => {
                        transaction.put(&Table::Keys.key(&[&key.0]), value)?;
                        index_keys.add(transaction)?;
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
            let page = self.disk.read_blocking(move |snapshot| page(snapshot, state, after, size)).await?;
            let is_last = page.len() < size;
            after = page.last().map(|(key, _)| *key);
            found.extend(page.into_iter().filter(|(_, record)| filter.matches(record)));
            if is_last {
                break;
            }
        }
        found.truncate(filter.limit);
        Ok(found)
    }

    async fn whole_records(&self, after: Option<Key>, limit: usize, bytes: usize) -> Result<Vec<(Key, KeyRecord)>> {
        let read = move |snapshot: &Snapshot| {
            let (mut page, mut size) = (Vec::new(), 0);
            let after = after.map(|key| Table::Keys.key(&[&key.0]));
            for head in snapshot.scan_heads(&Table::Keys.key(&[]), after.as_deref(), limit)? {
                let (name, stored) = head.assemble(snapshot)?;
                let key = key_in_index(&name)?;
                let record = value::decode(key, &stored)?;
                size += record.done().and_then(|done| done.answer.as_ref()).map_or(0, |own| own.answer.body.len());
                page.push((key, record));
                if size >= bytes {
                    break;
                }
            }
            Ok(page)
        };
        self.disk.read_blocking(read).await
    }

    async fn expired(&self, mut limit: usize) -> Result<Vec<Key>> {
        if let Some(room) = Room::at(&self.path).ok().filter(|room| room.is_low()) {
            self.reclaim_space(room).await?;
            if !self.has_room_to_delete() {
                return Ok(Vec::new());
            }
            // A whole page of deletions can use up the room that a rewrite needs, and then no key would ever expire.
            limit = limit.min(DELETIONS_WHEN_LOW);
        }
        let now = time_bytes(self.now());
        let soonest =
            self.disk.read_blocking(move |snapshot| snapshot.scan(&Table::KeysByExpiry.key(&[]), None, limit));
        let due = soonest.await?.into_iter().take_while(|(index_key, _)| index_key.get(1..9) <= Some(&now));
        due.map(|(index_key, _)| key_in_index(&index_key)).collect()
    }

    async fn key_counts(&self) -> Result<KeyCounts> {
        self.disk.read(|snapshot| {
            let mut counts = KeyCounts::default();
            for state in StateName::ALL {
                let prefix = Table::KeyCounts.key(&[state_byte(state)]);
                for (index_key, count) in snapshot.scan(&prefix, None, usize::MAX)? {
                    counts.add(&to_text(&index_key[prefix.len()..])?, state, u64::from_be_bytes(to_array(&count)?));
                }
            }
            if let Some((index_key, _)) = snapshot.scan(&Table::UnknownByAge.key(&[]), None, 1)?.first() {
                counts.oldest_unknown = Some(time_from(to_array(index_key.get(1..9).unwrap_or_default())?));
            }
            Ok(counts)
        })
    }
}

pub(super) fn count_expired(source: &impl Read, now: Timestamp) -> Result<u64> {
    let (mut count, mut after) = (0, None);
    while let due @ [.., last] = &expired_after(source, after.as_deref(), now)?[..] {
        (count, after) = (count + due.len() as u64, Some(last.clone()));
    }
    Ok(count)
}

/// An unknown key is left for the engine, which reports its expiry.
pub(super) fn remove_expired(transaction: &mut Transaction, now: Timestamp) -> Result<()> {
    let mut after = None;
    while let due @ [.., last] = &expired_after(transaction, after.as_deref(), now)?[..] {
        for index_key in due {
            let key = key_in_index(index_key)?;
            if let Some(record) = load_without_body(transaction, key)?.filter(|record| record.done().is_some()) {
                IndexKeys::of(key, &record).remove(transaction)?;
                transaction.delete(&Table::Keys.key(&[&key.0]))?;
            }
            transaction.forget_reads();
        }
        after = Some(last.clone());
    }
    Ok(())
}

/// One page of the expiry index.
fn expired_after(source: &impl Read, after: Option<&[u8]>, now: Timestamp) -> Result<Vec<Vec<u8>>> {
    let index_keys =
        source.scan(&Table::KeysByExpiry.key(&[]), after, PAGE)?.into_iter().map(|(index_key, _)| index_key);
    Ok(index_keys.take_while(|index_key| index_key.get(1..9) <= Some(&time_bytes(now))).collect())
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
    let read = |head: Head| {
        let key = key_in_index(&head.key)?;
        let record = if indexed.is_some() { load(source, key)? } else { Some(without_body(source, key, head)?) };
        Ok((key, record.ok_or_else(|| record::unreadable(key, "it is in an index, but has no record"))?))
    };
    source.scan_heads(&prefix, after.as_deref(), size)?.into_iter().map(read).collect()
}

/// Reads beyond the record's first cell only if its JSON goes on there.
fn without_body(source: &impl Read, key: Key, head: Head) -> Result<KeyRecord> {
    match head.beginning()? {
        Some(beginning) if value::has_record(beginning) => value::decode_without_body(key, beginning),
        _ => value::decode_without_body(key, &head.assemble(source)?.1),
    }
}

fn load(source: &impl Read, key: Key) -> Result<Option<KeyRecord>> {
    source.get(&Table::Keys.key(&[&key.0]))?.map(|stored| value::decode(key, &stored)).transpose()
}

fn load_without_body(source: &impl Read, key: Key) -> Result<Option<KeyRecord>> {
    source.get(&Table::Keys.key(&[&key.0]))?.map(|stored| value::decode_without_body(key, &stored)).transpose()
}

/// A record's keys in the indexes, and the key of the counter that counts it.
struct IndexKeys {
    indexes: Vec<Vec<u8>>,
    count: Vec<u8>,
}

impl IndexKeys {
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
        self.indexes.iter().try_for_each(|index_key| transaction.put(index_key, &[]))?;
        transaction.add(&self.count, 1).map(drop)
    }

    fn remove(&self, transaction: &mut Transaction) -> Result<()> {
        self.indexes.iter().try_for_each(|index_key| transaction.delete(index_key))?;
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

/// In every table here, the record's key comes last.
fn key_in_index(index_key: &[u8]) -> Result<Key> {
    to_array(&index_key[index_key.len().saturating_sub(32)..]).map(Key)
}
