//! This gate's lease, and the heartbeat that keeps it.
//!
//! A lease is live while its row exists, and a row that was removed is never written again: a gate that finds
//! its row gone takes a lease with a new id. So a claim that another gate has seen lapse is never sent.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use arc_swap::ArcSwap;
use deadpool_postgres::Client;
use tokio::sync::Mutex;

use super::{
    bad_setting,
    clock::Clock,
    emptied::{self, LastSeenKey},
    pool::{self, CachedStatements, ConnectionPool},
    schema,
};
use crate::{
    ledger::LeaseId,
    random::random,
    store::{Result, SHORTEST_LEASE, StoreError, to_array},
};

const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(200);

pub struct Lease {
    pub clock: Clock,
    pub last_seen_key: LastSeenKey,
    pool: ConnectionPool,
    length: Duration,
    state: ArcSwap<LeaseState>,
    heartbeat_lock: Mutex<()>,
}

#[derive(Clone)]
struct LeaseState {
    /// Until the first heartbeat, this is an id that never gets a row.
    id: LeaseId,
    /// When the last successful heartbeat was sent. The monotonic clock stands still while a machine is suspended,
    /// and the wall clock can be set back, so both are checked.
    renewed: Option<(Instant, SystemTime)>,
    caller_secret: Option<[u8; 32]>,
    /// Why the last heartbeat failed.
    last_error: Option<StoreError>,
}

impl Lease {
    pub fn new(pool: ConnectionPool, length: Duration) -> Result<Self> {
        if length < SHORTEST_LEASE {
            return Err(bad_setting("lease", format_args!("is {length:?}, and must be at least {SHORTEST_LEASE:?}")));
        }
        let state = LeaseState { id: LeaseId(random()), renewed: None, caller_secret: None, last_error: None };
        Ok(Self {
            clock: Clock::new(),
            last_seen_key: LastSeenKey::default(),
            pool,
            length,
            state: ArcSwap::from_pointee(state),
            heartbeat_lock: Mutex::new(()),
        })
    }

    pub fn id(&self) -> LeaseId {
        self.state.load().id
    }

    /// Turns false well before the lease expires, to leave room for clocks that run at different rates.
    pub fn is_held(&self, id: LeaseId) -> bool {
        let (state, limit) = (self.state.load(), self.length - self.length / 5);
        let is_recent =
            |(instant, time): (Instant, SystemTime)| instant.elapsed().max(time.elapsed().unwrap_or_default()) < limit;
        state.id == id && state.renewed.is_some_and(is_recent)
    }

    /// Fails at once during an outage, so that requests do not each wait for a time-out.
    pub fn check_reachable(&self) -> Result<()> {
        let state = self.state.load();
        match &state.last_error {
            Some(error @ StoreError::Damaged(_)) => Err(error.clone()),
            Some(error) if !self.is_held(state.id) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    pub fn caller_secret(&self) -> Result<[u8; 32]> {
        let state = self.state.load();
        let not_yet = || StoreError::Unavailable("PostgreSQL has not answered yet".into());
        state.caller_secret.ok_or_else(|| state.last_error.clone().unwrap_or_else(not_yet))
    }

    pub async fn keep_alive(self: Arc<Self>, request_pool: ConnectionPool) {
        let mut reported = None;
        loop {
            let last_error = self.state.load().last_error.as_ref().map(StoreError::to_string);
            if last_error != reported {
                match &last_error {
                    Some(error) => tracing::error!(error, "guarded writes are refused until the store is back"),
                    None => tracing::info!("the store is back"),
                }
            }
            let pause = if last_error.is_some() { PAUSE_AFTER_FAILURE } else { LONGEST_PAUSE.min(self.length / 5) };
            reported = last_error;
            tokio::time::sleep(pause).await;
            if self.heartbeat().await.is_err() {
                request_pool.drop_idle_connections();
            }
        }
    }

    pub async fn heartbeat(&self) -> pool::Result<()> {
        let _guard = self.heartbeat_lock.lock().await;
        let outcome = self.pool.run(async |client| self.renew(client).await).await;
        if let Err(error) = &outcome {
            let last_error = Some(error.clone().into_store_error(self.pool.name()));
            self.state.store(Arc::new(LeaseState { last_error, ..LeaseState::clone(&self.state.load()) }));
        }
        outcome
    }

    /// Lets other gates take over at once, instead of after the lease.
    pub async fn release(&self) {
        let _guard = self.heartbeat_lock.lock().await;
        let before = self.state.load_full();
        self.state.store(Arc::new(LeaseState { renewed: None, ..LeaseState::clone(&before) }));
        if before.last_error.is_none() {
            let sql = "DELETE FROM oncegate_gates WHERE holder = $1";
            self.pool.run(async |client| client.row_count(sql, &[&&before.id.0[..]]).await).await.ok();
        }
        self.pool.close();
    }

    async fn renew(&self, client: &mut Client) -> pool::Result<()> {
        let before = self.state.load_full();
        let (mut id, is_first) = (before.id, before.caller_secret.is_none());
        if !is_first && before.last_error.is_some() && schema::version(client).await? == 0 {
            return Err(emptied::error("nothing of the gate's").into());
        }
        if is_first {
            schema::migrate(client).await?;
            schema::warn_about_durability(client).await;
        }
        // After an outage every lease has expired. Not deleting them for one round gives the other gates time to renew.
        if is_first || self.is_held(id) {
            let lapsed = "SELECT holder FROM oncegate_gates WHERE expires_at < now() FOR UPDATE SKIP LOCKED";
            client.row_count(&format!("DELETE FROM oncegate_gates WHERE holder IN ({lapsed})"), &[]).await?;
        }

        let (sent_at, seconds) = ((Instant::now(), SystemTime::now()), self.length.as_secs_f64());
        let sql = "UPDATE oncegate_gates SET expires_at = now() + make_interval(secs => $2) WHERE holder = $1";
        if client.row_count(sql, &[&&id.0[..], &seconds]).await? == 0 {
            if !is_first {
                tracing::warn!(holder = %id, "this gate's lease lapsed, and its claims with it; it takes a new one");
            }
            id = LeaseId(random());
            let host = std::env::var("HOSTNAME").unwrap_or_default();
            let sql = "INSERT INTO oncegate_gates VALUES ($1, $3, now(), now() + make_interval(secs => $2))";
            client.row_count(sql, &[&&id.0[..], &seconds, &host]).await?;
        }

        let sql = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint, caller_secret FROM oncegate_store";
        let asked = Instant::now();
        let row = client.row(sql, &[]).await?;
        self.clock.observe(row.try_get(0)?, asked, Instant::now());
        self.last_seen_key.check(client, self.clock.now()).await?;
        let caller_secret = Some(to_array(row.try_get(1)?)?);
        self.state.store(Arc::new(LeaseState { id, renewed: Some(sent_at), caller_secret, last_error: None }));
        Ok(())
    }
}
