//! A store in Redis or Valkey, which several gates can share.
//!
//! It takes four Redis keys: `store` has its identity, `records` and `index` its contents, and `gates` the leases.
//! None has a time to live. Each script first checks that the store is whole, so a loss never looks like a free key.

mod connection;
mod durability;
mod error;
pub(super) mod inbox;
mod keys;
pub(super) mod records;
mod scripts;
mod server;
#[cfg(test)]
mod tests;
mod transaction;
pub(super) mod url;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use redis::{FromRedisValue, Script, ScriptInvocation};

use self::{inbox::EntryLocks, records::Range, server::Server, transaction::Transaction, url::RedisUrl};
use super::{
    LeaseStore, MetadataStore, OpenError, Result, Room, Store, StoreError,
    lease::{Heartbeat, Lease},
    to_text,
};
use crate::ledger::{LeaseId, Timestamp};

/// The version of the records' names and the index's sort keys. Adding an optional field to a record does not change it.
const FORMAT: u32 = 1;
const NOTE: &str = "note:";

pub struct RedisStore {
    server: Arc<Server>,
    lease: Arc<Lease>,
    heartbeat: Heartbeat,
    entry_locks: EntryLocks,
}

impl RedisStore {
    /// Succeeds even if the server is unreachable, since a gate that did not start would take its whole site down.
    pub async fn open(url: &str, lease: Duration, accept_data_loss: bool) -> Result<Self> {
        let store = Self::start(url, lease, accept_data_loss)?;
        if let Err(OpenError::Mistake(error)) = store.opened().await { Err(error) } else { Ok(store) }
    }

    pub fn start(url: &str, lease: Duration, accept_data_loss: bool) -> Result<Self> {
        let server = Arc::new(Server::new(RedisUrl::parse(url)?, accept_data_loss));
        let lease = Lease::new(server.clone(), lease)?;
        Ok(Self { server, lease, heartbeat: Heartbeat::default(), entry_locks: EntryLocks::default() })
    }

    /// Whether a gate has ever used this database and prefix.
    pub async fn exists(url: &str) -> Result<bool> {
        let url = RedisUrl::parse(url)?;
        let exists: error::Result<bool> = async {
            Ok(redis::cmd("EXISTS")
                .arg(&url.keys[..2])
                .query_async::<u32>(&mut connection::connect(&url).await?)
                .await?
                > 0)
        }
        .await;
        exists.map_err(|fault| fault.at(&url.name).into())
    }

    async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        add_arguments: impl FnOnce(&mut ScriptInvocation),
    ) -> Result<T> {
        self.server.connection()?.run(script, add_arguments).await.map_err(|fault| self.server.explain(fault))
    }

    async fn live_leases(&self) -> Result<Vec<LeaseId>> {
        let ids: Vec<String> = self.run(&scripts::LEASES, |_| ()).await?;
        ids.iter().map(|id| id.parse().map_err(StoreError::Damaged)).collect()
    }
}

#[async_trait]
impl LeaseStore for RedisStore {
    fn now(&self) -> Timestamp {
        self.lease.clock.now()
    }

    fn lease_id(&self) -> LeaseId {
        self.lease.id()
    }

    fn holds_lease(&self, lease: LeaseId) -> bool {
        self.lease.is_held(lease)
    }

    async fn lease_is_live(&self, lease: LeaseId) -> Result<bool> {
        Ok(self.live_leases().await?.contains(&lease))
    }
}

#[async_trait]
impl MetadataStore for RedisStore {
    fn caller_secret(&self) -> Result<[u8; 32]> {
        self.lease.caller_secret()
    }

    async fn set_caller_secret(&self, secret: [u8; 32]) -> Result<()> {
        let mut transaction = Transaction::new(self);
        transaction.set_caller_secret(secret);
        transaction.commit().await?;
        Ok(self.lease.renew().await?)
    }

    async fn meta(&self, name: &str) -> Result<Option<String>> {
        self.value(format!("{NOTE}{name}")).await?.map(|value| to_text(&value)).transpose()
    }

    async fn list_meta(&self, after: Option<&str>, limit: usize) -> Result<Vec<(String, String)>> {
        let note = |found: records::Found| Ok(Some((found.name()[NOTE.len()..].to_owned(), to_text(&found.value)?)));
        self.scan(Range::above(&format!("|{NOTE}"), after), limit, note).await
    }

    async fn set_meta(&self, name: &str, value: &str) -> Result<()> {
        let (name, mut transaction) = (format!("{NOTE}{name}"), Transaction::new(self));
        transaction.set(&name, Some(value.to_owned().into()));
        transaction.index("", &name);
        transaction.commit().await.map(drop)
    }

    async fn remove_meta(&self, name: &str) -> Result<()> {
        let (name, mut transaction) = (format!("{NOTE}{name}"), Transaction::new(self));
        transaction.set(&name, None);
        transaction.unindex("", &name);
        transaction.commit().await.map(drop)
    }
}

#[async_trait]
impl Store for RedisStore {
    async fn opened(&self) -> std::result::Result<(), OpenError> {
        self.heartbeat.start(&self.lease).await
    }

    async fn check(&self) -> Result<Option<Room>> {
        self.server.connection().map(|_| None)
    }

    fn accepted_risk(&self) -> Option<String> {
        self.server.connection().ok()?.risk.clone()
    }

    async fn close(&self) {
        self.heartbeat.stop();
        self.lease.release().await;
        self.server.disconnect(StoreError::Unavailable("the store is closed".into()));
    }
}

pub fn name(url: &str) -> String {
    RedisUrl::parse(url).map_or("Redis".into(), |address| format!("Redis at {}", address.name))
}
