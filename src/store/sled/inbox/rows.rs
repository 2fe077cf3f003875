//! How the inbox's records are written: a format byte, then JSON.

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    inbox::{EventId, HighWaterMark, InboxEvent, Payload, Receipt},
    ledger::Timestamp,
    store::{
        Result, StoreError,
        sled::{
            disk::{Read, Transaction},
            table::{Table, time_bytes},
        },
    },
};

const FORMAT: u8 = 1;

/// A record in a table of its own, and in the index of what expires.
pub trait InboxRow: Serialize + DeserializeOwned {
    const TABLE: Table;

    fn row_key(&self) -> Vec<u8>;

    fn expiry(&self) -> Option<Timestamp>;

    fn load(source: &impl Read, row_key: &[u8]) -> Result<Option<Self>> {
        source.get(&Self::TABLE.key(&[row_key]))?.map(|value| decode(&value)).transpose()
    }

    fn page(source: &impl Read, after: Option<impl AsRef<[u8]>>, limit: usize) -> Result<Vec<Self>> {
        let after = after.map(|row_key| Self::TABLE.key(&[row_key.as_ref()]));
        source.scan(&Self::TABLE.key(&[]), after.as_deref(), limit)?.iter().map(|(_, value)| decode(value)).collect()
    }

    fn save(&self, transaction: &mut Transaction) -> Result<()> {
        Self::remove(transaction, &self.row_key())?;
        if let Some(index_key) = expiry_index_key(self) {
            transaction.put(&index_key, &[])?;
        }
        transaction.put(&Self::TABLE.key(&[&self.row_key()]), &encode(self)?)
    }

    fn remove(transaction: &mut Transaction, row_key: &[u8]) -> Result<()> {
        let Some(stored) = Self::load(transaction, row_key)? else { return Ok(()) };
        if let Some(index_key) = expiry_index_key(&stored) {
            transaction.delete(&index_key)?;
        }
        transaction.delete(&Self::TABLE.key(&[row_key]))
    }
}

fn expiry_index_key<T: InboxRow>(row: &T) -> Option<Vec<u8>> {
    row.expiry().map(|expiry| Table::InboxByExpiry.key(&[&time_bytes(expiry), &[T::TABLE as u8], &row.row_key()]))
}

impl InboxRow for Receipt {
    const TABLE: Table = Table::Receipts;

    fn row_key(&self) -> Vec<u8> {
        self.digest.0.into()
    }

    fn expiry(&self) -> Option<Timestamp> {
        Some(self.expires_at)
    }
}

impl InboxRow for HighWaterMark {
    const TABLE: Table = Table::Marks;

    fn row_key(&self) -> Vec<u8> {
        self.entry.key.0.into()
    }

    fn expiry(&self) -> Option<Timestamp> {
        Some(self.expires_at)
    }
}

impl InboxRow for InboxEvent {
    const TABLE: Table = Table::Events;

    fn row_key(&self) -> Vec<u8> {
        self.id.to_be_bytes().into()
    }

    fn expiry(&self) -> Option<Timestamp> {
        self.expires_at
    }
}

/// The body follows the rest as raw bytes, behind a line feed, which compact JSON never holds.
pub fn encode_payload(payload: &Payload) -> Result<Vec<u8>> {
    let head = encode(&Payload { body: Default::default(), ..payload.clone() })?;
    Ok([&head, &b"\n"[..], &payload.body].concat())
}

pub fn load_payload(source: &impl Read, id: EventId) -> Result<Option<Payload>> {
    let Some(value) = source.get(&Table::Payloads.key(&[&id.to_be_bytes()]))? else { return Ok(None) };
    let end = memchr::memchr(b'\n', &value).ok_or_else(|| unreadable("it is cut off"))?;
    Ok(Some(Payload { body: value.slice(end + 1..), ..decode(&value[..end])? }))
}

fn encode(record: &impl Serialize) -> Result<Vec<u8>> {
    let mut value = vec![FORMAT];
    serde_json::to_writer(&mut value, record)
        .map_err(|error| StoreError::Unavailable(format!("a record of the inbox cannot be written: {error}")))?;
    Ok(value)
}

fn decode<T: DeserializeOwned>(value: &[u8]) -> Result<T> {
    match value {
        [FORMAT, json @ ..] => serde_json::from_slice(json).map_err(unreadable),
        [other, ..] => Err(unreadable(format_args!("it has format {other}, and this oncegate reads format {FORMAT}"))),
        [] => Err(unreadable("it is empty")),
    }
}

pub fn unreadable(cause: impl std::fmt::Display) -> StoreError {
    StoreError::Damaged(format!("a record of the inbox cannot be read: {cause}"))
}
