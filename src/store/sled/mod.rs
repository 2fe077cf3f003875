//! The store of a single gate, in a directory.

pub(super) mod disk;
pub(super) mod inbox;
mod keys;
mod reclaim;
pub(super) mod table;
pub(super) mod value;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Instant,
};

use arc_swap::ArcSwapOption;
use async_trait::async_trait;
pub use disk::Disk;
use disk::Read;
use table::Table;

use super::{LeaseStore, MetadataStore, OpenError, Result, Room, Store, StoreError, system_time, to_array, to_text};
use crate::{
    ledger::{LeaseId, Timestamp},
    random::random,
};

pub struct SledStore {
    disk: Disk,
    path: PathBuf,
    next_reclaim_at: Mutex<Instant>,
    lease: LeaseId,
    caller_secret: ArcSwapOption<[u8; 32]>,
}

impl SledStore {
    pub async fn open(directory: &Path) -> Result<Self> {
        let store = Self::on(Disk::open(directory).await?, directory);
        store.load_caller_secret().await?;
        Ok(store)
    }

    pub fn start(directory: &Path) -> Result<Self> {
        Ok(Self::on(Disk::start(directory)?, directory))
    }

    fn on(disk: Disk, path: &Path) -> Self {
        Self {
            disk,
            path: path.to_owned(),
            next_reclaim_at: Instant::now().into(),
            lease: LeaseId(random()),
            caller_secret: ArcSwapOption::empty(),
        }
    }

    /// A new store gets its secret here.
    async fn load_caller_secret(&self) -> Result<()> {
        let load = |transaction: &mut disk::Transaction| {
            let name = Table::CallerSecret.key(&[]);
            if let Some(stored) = transaction.get(&name)? {
                return to_array(&stored);
            }
            let secret = random();
            transaction.put(&name, &secret)?;
            Ok(secret)
        };
        if self.caller_secret.load().is_none() {
            self.caller_secret.store(Some(Arc::new(self.disk.write(load).await?)));
        }
        Ok(())
    }
}

#[async_trait]
impl LeaseStore for SledStore {
    fn now(&self) -> Timestamp {
        system_time()
    }

    fn lease_id(&self) -> LeaseId {
        self.lease
    }

    /// The lock on the directory is the lease.
    fn holds_lease(&self, lease: LeaseId) -> bool {
        lease == self.lease
    }

    async fn lease_is_live(&self, lease: LeaseId) -> Result<bool> {
        Ok(lease == self.lease)
    }
}

#[async_trait]
impl MetadataStore for SledStore {
    fn caller_secret(&self) -> Result<[u8; 32]> {
        let not_yet =
            || self.disk.read(|_| Ok(())).err().unwrap_or_else(|| StoreError::Unavailable(disk::OPENING.into()));
        self.caller_secret.load().as_deref().copied().ok_or_else(not_yet)
    }

    async fn set_caller_secret(&self, secret: [u8; 32]) -> Result<()> {
        self.disk.write(move |transaction| transaction.put(&Table::CallerSecret.key(&[]), &secret)).await?;
        self.caller_secret.store(Some(Arc::new(secret)));
        Ok(())
    }

    async fn meta(&self, name: &str) -> Result<Option<String>> {
        let stored = self.disk.read(|snapshot| snapshot.get(&Table::Metadata.key(&[name.as_bytes()])))?;
        stored.map(|value| to_text(&value)).transpose()
    }

    async fn list_meta(&self, after: Option<&str>, limit: usize) -> Result<Vec<(String, String)>> {
        let after = after.map(|name| Table::Metadata.key(&[name.as_bytes()]));
        let scan = move |snapshot: &disk::Snapshot| snapshot.scan(&Table::Metadata.key(&[]), after.as_deref(), limit);
        let stored = self.disk.read_blocking(scan).await?;
        stored.iter().map(|(name, value)| Ok((to_text(&name[1..])?, to_text(value)?))).collect()
    }

    async fn set_meta(&self, name: &str, value: &str) -> Result<()> {
        let (name, value) = (Table::Metadata.key(&[name.as_bytes()]), value.to_owned());
        self.disk.write(move |transaction| transaction.put(&name, value.as_bytes())).await
    }

    async fn remove_meta(&self, name: &str) -> Result<()> {
        let name = Table::Metadata.key(&[name.as_bytes()]);
        self.disk.write(move |transaction| transaction.delete(&name)).await
    }
}

#[async_trait]
impl Store for SledStore {
    async fn opened(&self) -> std::result::Result<(), OpenError> {
        self.disk.opened().await?;
        self.load_caller_secret().await.map_err(OpenError::Away)
    }

    async fn check(&self) -> Result<Option<Room>> {
        self.disk.read(|_| Ok(()))?;
        self.disk.write(|transaction| Ok(transaction.room())).await
    }

    async fn close(&self) {
        self.disk.close().await;
    }
}
