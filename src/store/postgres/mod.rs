//! The store that several gates share.

mod address;
mod clock;
mod columns;
mod database;
mod inbox;
mod keys;
mod lease;
mod schema;
#[cfg(test)]
mod tests;
mod tls;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use address::Address;
use async_trait::async_trait;
use database::{Database, Failure, Session};
use lease::Lease;
use tokio_util::task::AbortOnDropHandle;

use super::{Result, Store, StoreError, text};
use crate::ledger::{LeaseId, Timestamp};

pub struct PostgresStore {
    database: Database,
    lease: Arc<Lease>,
    heartbeat: AbortOnDropHandle<()>,
}

impl PostgresStore {
    /// Succeeds while the database is merely away: a gate that did not start would take its whole site down.
    pub async fn open(url: &str, lease: Duration) -> Result<Self> {
        let address = Address::parse(url)?;
        // With a connection of its own, a heartbeat never waits behind requests.
        let lease = Arc::new(Lease::new(Database::new(&address, 1)?, lease)?);
        if let Err(refusal @ (Failure::Refused(_) | Failure::Store(_))) = lease.beat().await {
            return Err(refusal.at(&address.name));
        }
        let database = Database::new(&address, address.pool_size)?;
        let heartbeat = AbortOnDropHandle::new(tokio::spawn(lease.clone().keep(database.clone())));
        Ok(Self { database, lease, heartbeat })
    }

    /// Whether a gate has ever used this database.
    pub async fn exists(url: &str) -> Result<bool> {
        let database = Database::new(&Address::parse(url)?, 1)?;
        let version = database.run(async |client| schema::version(client).await).await;
        Ok(version.map_err(|failure| failure.at(database.name()))? > 0)
    }

    async fn run<T>(&self, work: impl AsyncFnOnce(&mut deadpool_postgres::Client) -> database::Result<T>) -> Result<T> {
        self.lease.check_contact()?;
        self.database.run(work).await.map_err(|failure| failure.at(self.database.name()))
    }
}

#[async_trait]
impl Store for PostgresStore {
    fn now(&self) -> Timestamp {
        self.lease.clock.now()
    }

    fn lease_id(&self) -> LeaseId {
        self.lease.holder()
    }

    fn holds_lease(&self, holder: LeaseId) -> bool {
        self.lease.is_sure(holder)
    }

    async fn lease_is_live(&self, holder: LeaseId) -> Result<bool> {
        let sql = "SELECT FROM oncegate_gates WHERE holder = $1";
        Ok(self.run(async |client| client.change(sql, &[&&holder.0[..]]).await).await? > 0)
    }

    fn caller_secret(&self) -> Result<[u8; 32]> {
        self.lease.caller_secret()
    }

    async fn set_caller_secret(&self, secret: [u8; 32]) -> Result<()> {
        let sql = "UPDATE oncegate_store SET caller_secret = $1";
        self.run(async |client| client.change(sql, &[&&secret[..]]).await).await?;
        self.lease.beat().await.map_err(|failure| failure.at(self.database.name()))
    }

    async fn meta(&self, name: &str) -> Result<Option<String>> {
        self.run(async |client| {
            let rows = client.rows("SELECT value FROM oncegate_notes WHERE name = $1", &[&name]).await?;
            rows.first().map(|row| Ok(text(row.try_get(0)?)?)).transpose()
        })
        .await
    }

    async fn all_meta(&self) -> Result<BTreeMap<String, String>> {
        self.run(async |client| {
            let rows = client.rows("SELECT name, value FROM oncegate_notes", &[]).await?;
            rows.iter().map(|row| Ok((row.try_get(0)?, text(row.try_get(1)?)?))).collect()
        })
        .await
    }

    async fn set_meta(&self, name: &str, value: &str) -> Result<()> {
        let sql = "INSERT INTO oncegate_notes VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value";
        self.run(async |client| client.change(sql, &[&name, &value.as_bytes()]).await).await.map(drop)
    }

    async fn close(&self) {
        self.heartbeat.abort();
        self.lease.give_up().await;
        self.database.close();
    }
}

pub fn name(url: &str) -> String {
    Address::parse(url).map_or("PostgreSQL".into(), |address| format!("PostgreSQL at {}", address.name))
}

fn bad_setting(name: &str, fault: impl std::fmt::Display) -> StoreError {
    StoreError::Unavailable(format!("`store.{name}` {fault}"))
}
