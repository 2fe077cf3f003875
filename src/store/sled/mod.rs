//! The store of a single gate, in a directory.

mod disk;
mod inbox;
pub(super) mod keys;
mod table;

use std::{collections::BTreeMap, path::Path, sync::Arc};

use arc_swap::ArcSwap;
use async_trait::async_trait;
pub use disk::Disk;
use disk::Read;
use table::Table;

use super::{LeaseStore, MetadataStore, Result, Store, system_time, to_array, to_text};
use crate::{
    ledger::{LeaseId, Timestamp},
    random::random,
};

pub struct SledStore {
    disk: Disk,
    lease: LeaseId,
    caller_secret: ArcSwap<[u8; 32]>,
}

impl SledStore {
    pub async fn open(directory: &Path) -> Result<Self> {
        let disk = Disk::open(directory).await?;
        let caller_secret = disk
            .write(|transaction| {
                let name = Table::CallerSecret.key(&[]);
                if let Some(stored) = transaction.get(&name)? {
                    return to_array(&stored);
                }
                let secret = random();
                transaction.put(&name, &secret)?;
                Ok(secret)
            })
            .await?;
        Ok(Self { disk, lease: LeaseId(random()), caller_secret: ArcSwap::from_pointee(caller_secret) })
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
        Ok(**self.caller_secret.load())
    }

    async fn set_caller_secret(&self, secret: [u8; 32]) -> Result<()> {
        self.disk.write(move |transaction| transaction.put(&Table::CallerSecret.key(&[]), &secret)).await?;
        self.caller_secret.store(Arc::new(secret));
        Ok(())
    }

    async fn meta(&self, name: &str) -> Result<Option<String>> {
        let stored = self.disk.read(|snapshot| snapshot.get(&Table::Metadata.key(&[name.as_bytes()])))?;
        stored.map(|value| to_text(&value)).transpose()
    }

    async fn all_meta(&self) -> Result<BTreeMap<String, String>> {
        let stored = self.disk.read(|snapshot| snapshot.scan(&Table::Metadata.key(&[]), None, usize::MAX))?;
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
    async fn close(&self) {
        self.disk.close().await;
    }
}
