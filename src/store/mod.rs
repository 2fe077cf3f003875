//! Where records are kept. Everything that a store has acknowledged, or shows to a reader, is on stable storage.

#[cfg(test)]
mod contract;
pub mod inbox;
mod keys;
mod postgres;
mod record;
mod sled;
pub mod transfer;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
pub use keys::{KeyCounts, KeyFilter, KeyStore};

#[cfg(any(test, fuzzing))]
pub use self::sled::keys::{decode as decode_record, encode as encode_record};
use crate::ledger::{LeaseId, Timestamp};

pub const SHORTEST_LEASE: Duration = Duration::from_secs(1);

pub type Result<T> = std::result::Result<T, StoreError>;

/// A write that fails may still have been stored.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// The store cannot be used now; it may come back.
    #[error("{0}")]
    Unavailable(String),
    /// Something stored cannot be read. It is never taken for absent.
    #[error("{0}")]
    Damaged(String),
}

#[async_trait]
pub trait Store: KeyStore + inbox::InboxStore + Send + Sync {
    /// The time, by the clock that every gate on this store shares.
    fn now(&self) -> Timestamp;

    /// The name that new claims go under. It changes with every start, and when a lease has lapsed.
    fn lease_id(&self) -> LeaseId;

    /// Whether this gate is sure that its claims under that name still stand, and so may start a send.
    fn holds_lease(&self, holder: LeaseId) -> bool;

    /// Whether the claims of any gate still stand. Once they do not, they never do again.
    async fn lease_is_live(&self, holder: LeaseId) -> Result<bool>;

    /// The secret behind caller hashes, made when the store was. Fails until the store has first been reached,
    /// and changes with an import, so it is not to be kept.
    fn caller_secret(&self) -> Result<[u8; 32]>;

    async fn set_caller_secret(&self, secret: [u8; 32]) -> Result<()>;

    /// A small named value, such as a route's key recipe.
    async fn meta(&self, name: &str) -> Result<Option<String>> {
        Ok(self.all_meta().await?.remove(name))
    }

    async fn all_meta(&self) -> Result<BTreeMap<String, String>>;

    async fn set_meta(&self, name: &str, value: &str) -> Result<()>;

    /// Finishes pending writes and gives up the lease.
    async fn close(&self);
}

pub type SharedStore = Arc<dyn Store>;

/// Has no `Debug`: a URL may hold a password.
#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    Sled(PathBuf),
    Postgres { url: String, lease: Duration },
}

impl Location {
    /// For messages.
    pub fn name(&self) -> String {
        match self {
            Self::Sled(directory) => directory.display().to_string(),
            Self::Postgres { url, .. } => postgres::name(url),
        }
    }
}

/// Opens the store, and makes it if there is none yet. A database that is away is no error: calls fail until it is back.
pub async fn open(location: &Location) -> Result<SharedStore> {
    match location {
        Location::Sled(directory) => Ok(Arc::new(sled::SledStore::open(directory).await?)),
        Location::Postgres { url, lease } => Ok(Arc::new(postgres::PostgresStore::open(url, *lease).await?)),
    }
}

/// Whether a gate has ever kept a store there.
pub async fn exists(location: &Location) -> Result<bool> {
    match location {
        Location::Sled(directory) => Ok(sled::Disk::exists(directory)),
        Location::Postgres { url, .. } => postgres::PostgresStore::exists(url).await,
    }
}

/// Whether a process has the sled store in `directory` open.
pub fn is_in_use(directory: &Path) -> bool {
    sled::Disk::is_in_use(directory)
}

/// Makes a sled store in `new` from what can still be read in `damaged`. It is fit only to be exported.
pub async fn salvage(damaged: &Path, new: &Path) -> Result<()> {
    sled::Disk::salvage(damaged, new).await
}

fn system_time() -> Timestamp {
    Timestamp(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn fixed<const N: usize>(bytes: &[u8]) -> Result<[u8; N]> {
    bytes.try_into().map_err(|_| StoreError::Damaged(format!("a stored value has {} bytes, not {N}", bytes.len())))
}

fn text(bytes: &[u8]) -> Result<String> {
    String::from_utf8(bytes.into()).map_err(|_| StoreError::Damaged("a stored text is not UTF-8".into()))
}
