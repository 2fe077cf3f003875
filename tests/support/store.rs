//! A store that lasts as long as a test holds it: a sled folder, a database on `ONCEGATE_TEST_POSTGRES`, or
//! a prefix on `ONCEGATE_TEST_REDIS`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use redis::{AsyncCommands, AsyncConnectionConfig, aio::MultiplexedConnection};
use tempfile::TempDir;
use tokio_postgres::{Client, NoTls};

/// Clones are the same store.
#[derive(Clone)]
pub struct Store(Arc<Backend>);

enum Backend {
    Sled(TempDir),
    Postgres { server: String, database: String },
    Redis { server: String, prefix: String },
}

impl Store {
    /// On the server whose URL is in `ONCEGATE_TEST_POSTGRES` or `ONCEGATE_TEST_REDIS`, and else sled.
    pub async fn fresh() -> Self {
        let server = |variable| std::env::var(variable).ok().filter(|url| !url.is_empty());
        match (server("ONCEGATE_TEST_POSTGRES"), server("ONCEGATE_TEST_REDIS")) {
            (Some(server), _) => Self::postgres(&server).await,
            (_, Some(server)) => Self::redis(&server),
            _ => Self::sled(),
        }
    }

    /// A new database on the server at this URL.
    pub async fn postgres(server: &str) -> Self {
        let database = format!("oncegate_test_{:016x}", fastrand::u64(..));
        execute(server, &format!("CREATE DATABASE {database}")).await.expect("the server is usable");
        Self(Arc::new(Backend::Postgres { server: server.to_owned(), database }))
    }

    /// A new prefix on the server at this URL.
    pub fn redis(server: &str) -> Self {
        let prefix = format!("test-{:016x}:", fastrand::u64(..));
        Self(Arc::new(Backend::Redis { server: server.to_owned(), prefix }))
    }

    pub fn is_shared(&self) -> bool {
        !matches!(*self.0, Backend::Sled(_))
    }

    pub fn sled() -> Self {
        Self(Arc::new(Backend::Sled(TempDir::new().unwrap())))
    }

    /// The folder that the gate creates and keeps its data in.
    pub fn sled_path(&self) -> PathBuf {
        match &*self.0 {
            Backend::Sled(folder) => folder.path().join("data"),
            _ => panic!("this test needs `GateBuilder::sled`"),
        }
    }

    pub fn postgres_url(&self) -> Option<String> {
        let Backend::Postgres { server, database } = &*self.0 else { return None };
        let (scheme, rest) = server.split_once("://").expect("ONCEGATE_TEST_POSTGRES is a URL");
        let authority = rest.split(['/', '?']).next()?;
        let options = rest.find('?').map_or("", |start| &rest[start..]);
        Some(format!("{scheme}://{authority}/{database}{options}"))
    }

    /// A connection to the store's database, as an operator would have.
    pub async fn sql(&self) -> Client {
        connect_to_postgres(&self.postgres_url().expect("this test needs ONCEGATE_TEST_POSTGRES")).await.unwrap()
    }

    pub fn redis_url(&self) -> Option<String> {
        let Backend::Redis { server, prefix } = &*self.0 else { return None };
        Some(format!("{server}?prefix={prefix}"))
    }

    /// A connection to the store's server, and the prefix of the store's keys.
    pub async fn redis_keys(&self) -> (MultiplexedConnection, &str) {
        let Backend::Redis { server, prefix } = &*self.0 else { panic!("this test needs ONCEGATE_TEST_REDIS") };
        (Self::connect_to_redis(server).await, prefix)
    }

    pub async fn connect_to_redis(url: &str) -> MultiplexedConnection {
        let patient = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        redis::Client::open(url).unwrap().get_multiplexed_async_connection_with_config(&patient).await.unwrap()
    }

    /// When each lease that the store has will expire.
    pub async fn leases(&self) -> Vec<SystemTime> {
        if self.postgres_url().is_some() {
            let rows = self.sql().await.query("SELECT expires_at FROM oncegate_gates", &[]).await.unwrap();
            return rows.iter().map(|row| row.get(0)).collect();
        }
        let (mut connection, prefix) = self.redis_keys().await;
        let leases: Vec<(String, u64)> = connection.zrange_withscores(format!("{prefix}gates"), 0, -1).await.unwrap();
        leases.into_iter().map(|(_, millis)| SystemTime::UNIX_EPOCH + Duration::from_millis(millis)).collect()
    }

    /// The value of `store:` in a configuration. The lease is short because tests of crashes wait it out.
    pub fn yaml(&self) -> String {
        match (self.postgres_url(), self.redis_url()) {
            (Some(url), _) => format!("{{ postgres: {url:?}, lease: 3s }}"),
            (_, Some(url)) => format!("{{ redis: {url:?}, lease: 3s }}"),
            _ => format!("{{ sled: {:?} }}", self.sled_path()),
        }
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        let Self::Postgres { server, database } = self else { return };
        let statement = format!("DROP DATABASE {database} WITH (FORCE)");
        // The test's own runtime cannot be blocked on from inside, hence the thread.
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
                runtime.block_on(execute(server, &statement)).ok();
            });
        });
    }
}

async fn execute(server: &str, statement: &str) -> Result<(), tokio_postgres::Error> {
    connect_to_postgres(server).await?.batch_execute(statement).await
}

pub async fn connect_to_postgres(url: &str) -> Result<Client, tokio_postgres::Error> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}
