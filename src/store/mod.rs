//! Where records are kept. Everything that a store has acknowledged, or shows to a reader, is on stable storage.

#[cfg(test)]
mod contract;
pub mod inbox;
mod keys;
mod lease;
mod postgres;
mod record;
mod redis;
mod room;
mod sled;
pub mod transfer;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use inbox::{InboxStore, InboxTransfer};
pub use keys::{KeyCounts, KeyFilter, KeyStore};
pub use room::Room;

use crate::ledger::{LeaseId, Timestamp};

/// For the fuzz targets.
#[cfg(any(test, fuzzing))]
pub mod parsers {
    pub use super::{
        postgres::{
            tls::{certificate::Certificate, server::covers},
            url::PostgresUrl,
        },
        redis::{
            inbox::rows::Row as RedisRow,
            records::{json as redis_json, parse as parse_redis},
            url::RedisUrl,
        },
        sled::{
            disk::parsers as disk,
            inbox::rows::{InboxRow, encode_payload, load_payload},
            table::Table,
            value::{decode as decode_record, decode_without_body, encode as encode_record},
        },
    };
}

pub const SHORTEST_LEASE: Duration = Duration::from_secs(1);

pub type Result<T> = std::result::Result<T, StoreError>;

/// A write that fails may still have been stored.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// The store cannot be used now; it may come back.
    #[error("{0}")]
    Unavailable(String),
    /// A stored value cannot be read. Such a value is never treated as absent.
    #[error("{0}")]
    Damaged(String),
}

#[derive(Clone, Debug)]
pub enum OpenError {
    /// The store is unreachable, full or damaged. A gate serves what needs no store.
    Away(StoreError),
    /// A setting is wrong, so a gate must not start.
    Mistake(StoreError),
}

impl From<OpenError> for StoreError {
    fn from((OpenError::Away(error) | OpenError::Mistake(error)): OpenError) -> Self {
        error
    }
}

/// A whole store. Code that needs only one part takes that part's trait, as in `&dyn KeyStore`.
#[async_trait]
pub trait Store: KeyStore + InboxStore + InboxTransfer + LeaseStore + MetadataStore {
    /// Waits for the first attempt to open the store. After `Away`, call it again until it succeeds.
    async fn opened(&self) -> std::result::Result<(), OpenError>;

    /// Fails if the store takes no writes now. Otherwise it gives the room on the store's volume, if that is known.
    async fn check(&self) -> Result<Option<Room>>;

    /// How the store can lose what it has acknowledged, where a setting allows that.
    fn accepted_risk(&self) -> Option<String> {
        None
    }

    /// Finishes pending writes and releases the lease.
    async fn close(&self);
}

/// Tells which gates are running. Each claim on a key or an event names the lease of the gate that made it.
#[async_trait]
pub trait LeaseStore: Send + Sync {
    /// The time, by the clock that every gate on this store shares.
    fn now(&self) -> Timestamp;

    /// This gate's lease, for new claims. The id changes with every start, and after a lease has lapsed.
    fn lease_id(&self) -> LeaseId;

    /// Whether this gate is certain that it still holds `lease`, and so may start a send under it.
    fn holds_lease(&self, lease: LeaseId) -> bool;

    /// Whether `lease`, which may be another gate's, is still valid. A lease that has lapsed never comes back.
    async fn lease_is_live(&self, lease: LeaseId) -> Result<bool>;
}

/// Small values that belong to the store as a whole.
#[async_trait]
pub trait MetadataStore: Send + Sync {
    /// The secret that callers are hashed with, generated with the store. It is unavailable until the store has first
    /// been reached. Do not cache it, since an import can change it.
    fn caller_secret(&self) -> Result<[u8; 32]>;

    async fn set_caller_secret(&self, secret: [u8; 32]) -> Result<()>;

    /// A named value, such as a route's key recipe.
    async fn meta(&self, name: &str) -> Result<Option<String>>;

    /// Up to `limit` values whose names are above `after`, in the order of their names. There can be one for each key.
    async fn list_meta(&self, after: Option<&str>, limit: usize) -> Result<Vec<(String, String)>>;

    async fn set_meta(&self, name: &str, value: &str) -> Result<()>;

    /// Succeeds also if there is no such value.
    async fn remove_meta(&self, name: &str) -> Result<()>;
}

pub type SharedStore = Arc<dyn Store>;

/// Has no `Debug`: a URL may hold a password.
#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    Sled(PathBuf),
    Postgres { url: String, lease: Duration },
    Redis { url: String, lease: Duration, accept_data_loss: bool },
}

impl Location {
    /// A name for messages, without any password.
    pub fn name(&self) -> String {
        match self {
            Self::Sled(directory) => directory.display().to_string(),
            Self::Postgres { url, .. } => postgres::name(url),
            Self::Redis { url, .. } => redis::name(url),
        }
    }
}

/// Opens the store, and creates it if there is none. An unreachable database is no error: calls fail until it is back.
pub async fn open(location: &Location) -> Result<SharedStore> {
    match location {
        Location::Sled(directory) => Ok(Arc::new(sled::SledStore::open(directory).await?)),
        Location::Postgres { url, lease } => Ok(Arc::new(postgres::PostgresStore::open(url, *lease).await?)),
        Location::Redis { url, lease, accept_data_loss } => {
            Ok(Arc::new(redis::RedisStore::open(url, *lease, *accept_data_loss).await?))
        }
    }
}

/// Like `open`, but returns at once. Calls fail until [`Store::opened`] has succeeded.
pub fn start(location: &Location) -> Result<SharedStore> {
    match location {
        Location::Sled(directory) => Ok(Arc::new(sled::SledStore::start(directory)?)),
        Location::Postgres { url, lease } => Ok(Arc::new(postgres::PostgresStore::start(url, *lease)?)),
        Location::Redis { url, lease, accept_data_loss } => {
            Ok(Arc::new(redis::RedisStore::start(url, *lease, *accept_data_loss)?))
        }
    }
}

/// Whether a gate has ever kept a store at `location`.
pub async fn exists(location: &Location) -> Result<bool> {
    match location {
        Location::Sled(directory) => Ok(sled::Disk::exists(directory)),
        Location::Postgres { url, .. } => postgres::PostgresStore::exists(url).await,
        Location::Redis { url, .. } => redis::RedisStore::exists(url).await,
    }
}

/// Whether a process has the sled store in `directory` open.
pub fn is_in_use(directory: &Path) -> bool {
    sled::Disk::is_in_use(directory)
}

/// Copies what can still be read in `damaged` to a sled store in `new`. The copy is only good for an export.
pub async fn salvage(damaged: &Path, new: &Path) -> Result<()> {
    sled::Disk::salvage(damaged, new).await
}

fn system_time() -> Timestamp {
    Timestamp(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn to_array<const N: usize>(bytes: &[u8]) -> Result<[u8; N]> {
    bytes.try_into().map_err(|_| StoreError::Damaged(format!("a stored value has {} bytes, not {N}", bytes.len())))
}

fn to_text(bytes: &[u8]) -> Result<String> {
    String::from_utf8(bytes.into()).map_err(|_| StoreError::Damaged("a stored text is not UTF-8".into()))
}
