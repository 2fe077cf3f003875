//! The store that several gates share.

mod columns;
mod emptied;
mod inbox;
mod keys;
mod lease;
mod pool;
mod pooler;
mod schema;
#[cfg(test)]
mod tests;
pub(super) mod tls;
pub(super) mod url;

use std::{sync::Arc, time::Duration};

use self::url::PostgresUrl;
use async_trait::async_trait;
use lease::Gates;
use pool::{CachedStatements, ConnectionPool};

use super::{
    LeaseStore, MetadataStore, OpenError, Result, Room, Store, StoreError,
    lease::{Heartbeat, Lease},
    to_text,
};
use crate::ledger::{LeaseId, Timestamp};

pub struct PostgresStore {
    pool: ConnectionPool,
    lease: Arc<Lease>,
    gates: Arc<Gates>,
    heartbeat: Heartbeat,
}

impl PostgresStore {
    /// Succeeds even if the database is unreachable, since a gate that did not start would take its whole site down.
    pub async fn open(url: &str, lease: Duration) -> Result<Self> {
        let store = Self::start(url, lease)?;
        if let Err(OpenError::Mistake(error)) = store.opened().await { Err(error) } else { Ok(store) }
    }

    pub fn start(url: &str, lease: Duration) -> Result<Self> {
        let address = PostgresUrl::parse(url)?;
        let pool = ConnectionPool::new(&address, address.pool_size)?;
        let gates =
            Arc::new(Gates { pool: pool.sibling(1)?, request_pool: pool.clone(), last_seen_key: Default::default() });
        Ok(Self { pool, lease: Lease::new(gates.clone(), lease)?, gates, heartbeat: Heartbeat::default() })
    }

    /// Whether a gate has ever used this database.
    pub async fn exists(url: &str) -> Result<bool> {
        let pool = ConnectionPool::new(&PostgresUrl::parse(url)?, 1)?;
        let version = pool.run(async |client| schema::version(client).await).await;
        Ok(version.map_err(|error| error.into_store_error(pool.name()))? > 0)
    }

    async fn run<T>(&self, work: impl AsyncFnOnce(&mut deadpool_postgres::Client) -> pool::Result<T>) -> Result<T> {
        self.lease.check_reachable()?;
        self.pool.run(work).await.map_err(|error| error.into_store_error(self.pool.name()))
    }
}

#[async_trait]
impl LeaseStore for PostgresStore {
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
        let sql = "SELECT FROM oncegate_gates WHERE holder = $1";
        Ok(self.run(async |client| client.row_count(sql, &[&&lease.0[..]]).await).await? > 0)
    }
}

#[async_trait]
impl MetadataStore for PostgresStore {
    fn caller_secret(&self) -> Result<[u8; 32]> {
        self.lease.caller_secret()
    }

    async fn set_caller_secret(&self, secret: [u8; 32]) -> Result<()> {
        let sql = "UPDATE oncegate_store SET caller_secret = $1";
        self.run(async |client| client.row_count(sql, &[&&secret[..]]).await).await?;
        Ok(self.lease.renew().await?)
    }

    async fn meta(&self, name: &str) -> Result<Option<String>> {
        self.run(async |client| {
            let rows = client.rows("SELECT value FROM oncegate_notes WHERE name = $1", &[&name]).await?;
            rows.first().map(|row| Ok(to_text(row.try_get(0)?)?)).transpose()
        })
        .await
    }

    async fn list_meta(&self, after: Option<&str>, limit: usize) -> Result<Vec<(String, String)>> {
        let sql = "SELECT name, value FROM oncegate_notes WHERE name > $1 ORDER BY name LIMIT $2";
        let (after, limit) = (after.unwrap_or_default(), i64::try_from(limit).unwrap_or(i64::MAX));
        self.run(async |client| {
            let rows = client.rows(sql, &[&after, &limit]).await?;
            rows.iter().map(|row| Ok((row.try_get(0)?, to_text(row.try_get(1)?)?))).collect()
        })
        .await
    }

    async fn set_meta(&self, name: &str, value: &str) -> Result<()> {
        let sql = "INSERT INTO oncegate_notes VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value";
        self.run(async |client| client.row_count(sql, &[&name, &value.as_bytes()]).await).await.map(drop)
    }

    async fn remove_meta(&self, name: &str) -> Result<()> {
        let sql = "DELETE FROM oncegate_notes WHERE name = $1";
        self.run(async |client| client.row_count(sql, &[&name]).await).await.map(drop)
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn opened(&self) -> std::result::Result<(), OpenError> {
        self.heartbeat.start(&self.lease).await
    }

    async fn check(&self) -> Result<Option<Room>> {
        self.lease.check_reachable().map(|()| None)
    }

    async fn close(&self) {
        self.heartbeat.stop();
        self.lease.release().await;
        self.gates.pool.close();
        self.pool.close();
    }
}

pub fn name(url: &str) -> String {
    PostgresUrl::parse(url).map_or("PostgreSQL".into(), |address| format!("PostgreSQL at {}", address.name))
}

fn bad_setting(name: &str, fault: impl std::fmt::Display) -> StoreError {
    StoreError::Unavailable(format!("`store.{name}` {fault}"))
}
