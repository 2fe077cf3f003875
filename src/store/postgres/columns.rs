//! Conversions to and from the types of columns.

use std::time::{Duration, SystemTime};

use serde::{Serialize, de::DeserializeOwned};
use tokio_postgres::Row;

use super::pool::Result;
use crate::{
    ledger::{Key, Timestamp},
    store::StoreError,
};

/// The end of the year 9999. A long retention can lie beyond what a column holds.
const LATEST: i64 = 253_402_300_799_999;

pub fn time(time: Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(time.0.clamp(0, LATEST).unsigned_abs())
}

pub fn timestamp(time: SystemTime) -> Timestamp {
    Timestamp(0) + time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

/// PostgreSQL's text cannot hold NUL. The record keeps the true value.
pub fn label(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

pub fn number(value: impl TryInto<i64>) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

pub fn count(row: &Row, column: usize) -> Result<u64> {
    Ok(row.try_get::<_, Option<i64>>(column)?.unwrap_or(0).max(0).unsigned_abs())
}

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)
        .map_err(|error| StoreError::Unavailable(format!("a record cannot be written: {error}")))?)
}

/// Reads the JSON in the first column.
pub fn parsed<T: DeserializeOwned>(row: &Row) -> Result<T> {
    let unreadable = |error| StoreError::Damaged(format!("a record of the inbox cannot be read: {error}"));
    Ok(serde_json::from_str(row.try_get(0)?).map_err(unreadable)?)
}

pub fn lower_bound(after: Option<Key>) -> Vec<u8> {
    after.map_or(Vec::new(), |key| key.0.to_vec())
}

/// The first eight bytes of a hash, as a `bigint`.
pub fn short_hash(hash: &[u8; 32]) -> i64 {
    i64::from_be_bytes(std::array::from_fn(|index| hash[index]))
}
