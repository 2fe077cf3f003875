//! This gate's lease, and the heartbeat that keeps it.
//!
//! A lease is live while its row exists, and a row that was removed is never written again: a gate that finds
//! its row gone goes on under a new name. So no claim that another gate has given up on can still be sent.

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
    database::{self, Database, Session},
    schema,
};
use crate::{
    ledger::LeaseId,
    random::random,
    store::{Result, SHORTEST_LEASE, StoreError, fixed},
};

const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(200);

pub struct Lease {
    pub clock: Clock,
    database: Database,
    length: Duration,
    standing: ArcSwap<Standing>,
    beating: Mutex<()>,
}

#[derive(Clone)]
struct Standing {
    /// Until the first heartbeat, a name that never gets a row.
    holder: LeaseId,
    /// When the last good heartbeat set out. The monotonic clock stands still while a machine is suspended,
    /// and the wall clock can be set back, so both are asked.
    renewed: Option<(Instant, SystemTime)>,
    caller_secret: Option<[u8; 32]>,
    /// Why the last heartbeat failed.
    trouble: Option<StoreError>,
}

impl Lease {
    pub fn new(database: Database, length: Duration) -> Result<Self> {
        if length < SHORTEST_LEASE {
            return Err(bad_setting("lease", format_args!("is {length:?}, and must be at least {SHORTEST_LEASE:?}")));
        }
        let standing = Standing { holder: LeaseId(random()), renewed: None, caller_secret: None, trouble: None };
        Ok(Self {
            clock: Clock::new(),
            database,
            length,
            standing: ArcSwap::from_pointee(standing),
            beating: Mutex::new(()),
        })
    }

    pub fn holder(&self) -> LeaseId {
        self.standing.load().holder
    }

    /// Turns false well before the lease expires, to leave room for clocks that run at different rates.
    pub fn is_sure(&self, holder: LeaseId) -> bool {
        let (standing, limit) = (self.standing.load(), self.length - self.length / 5);
        let is_recent =
            |(instant, time): (Instant, SystemTime)| instant.elapsed().max(time.elapsed().unwrap_or_default()) < limit;
        standing.holder == holder && standing.renewed.is_some_and(is_recent)
    }

    /// Fails at once during an outage, so that requests do not each wait for a time-out.
    pub fn check_contact(&self) -> Result<()> {
        let standing = self.standing.load();
        standing.trouble.as_ref().filter(|_| !self.is_sure(standing.holder)).map_or(Ok(()), |error| Err(error.clone()))
    }

    pub fn caller_secret(&self) -> Result<[u8; 32]> {
        let standing = self.standing.load();
        let not_yet = || StoreError::Unavailable("PostgreSQL has not answered yet".into());
        standing.caller_secret.ok_or_else(|| standing.trouble.clone().unwrap_or_else(not_yet))
    }

    pub async fn keep(self: Arc<Self>, requests: Database) {
        let mut reported = None;
        loop {
            let trouble = self.standing.load().trouble.as_ref().map(StoreError::to_string);
            match &trouble {
                _ if trouble == reported => {}
                Some(error) => tracing::error!(error, "guarded writes are refused until the store is back"),
                None => tracing::info!("the store is back"),
            }
            let pause = if trouble.is_some() { PAUSE_AFTER_FAILURE } else { LONGEST_PAUSE.min(self.length / 5) };
            reported = trouble;
            tokio::time::sleep(pause).await;
            if self.beat().await.is_err() {
                requests.drop_idle_connections();
            }
        }
    }

    pub async fn beat(&self) -> database::Result<()> {
        let _alone = self.beating.lock().await;
        let outcome = self.database.run(async |client| self.renew(client).await).await;
        if let Err(failure) = &outcome {
            let trouble = Some(failure.clone().at(self.database.name()));
            self.standing.store(Arc::new(Standing { trouble, ..Standing::clone(&self.standing.load()) }));
        }
        outcome
    }

    /// Lets other gates take over at once, instead of after the lease.
    pub async fn give_up(&self) {
        let _alone = self.beating.lock().await;
        let before = self.standing.load_full();
        self.standing.store(Arc::new(Standing { renewed: None, ..Standing::clone(&before) }));
        if before.trouble.is_none() {
            let sql = "DELETE FROM oncegate_gates WHERE holder = $1";
            self.database.run(async |client| client.change(sql, &[&&before.holder.0[..]]).await).await.ok();
        }
        self.database.close();
    }

    async fn renew(&self, client: &mut Client) -> database::Result<()> {
        let before = self.standing.load_full();
        let (mut holder, is_first) = (before.holder, before.caller_secret.is_none());
        if is_first || before.trouble.is_some() {
            schema::migrate(client).await?;
        }
        if is_first {
            schema::warn_about_durability(client).await;
        }
        // After an outage every lease has expired. Leaving them for one round gives the others time to renew.
        if is_first || self.is_sure(holder) {
            let lapsed = "SELECT holder FROM oncegate_gates WHERE expires_at < now() FOR UPDATE SKIP LOCKED";
            client.change(&format!("DELETE FROM oncegate_gates WHERE holder IN ({lapsed})"), &[]).await?;
        }

        let (set_out, seconds) = ((Instant::now(), SystemTime::now()), self.length.as_secs_f64());
        let sql = "UPDATE oncegate_gates SET expires_at = now() + make_interval(secs => $2) WHERE holder = $1";
        if client.change(sql, &[&&holder.0[..], &seconds]).await? == 0 {
            if !is_first {
                tracing::warn!(%holder, "this gate's lease lapsed, and its claims with it; it takes a new one");
            }
            holder = LeaseId(random());
            let host = std::env::var("HOSTNAME").unwrap_or_default();
            let sql = "INSERT INTO oncegate_gates VALUES ($1, $3, now(), now() + make_interval(secs => $2))";
            client.change(sql, &[&&holder.0[..], &seconds, &host]).await?;
        }

        let sql = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint, caller_secret FROM oncegate_store";
        let asked = Instant::now();
        let row = client.row(sql, &[]).await?;
        self.clock.observe(row.try_get(0)?, asked, Instant::now());
        let caller_secret = Some(fixed(row.try_get(1)?)?);
        self.standing.store(Arc::new(Standing { holder, renewed: Some(set_out), caller_secret, trouble: None }));
        Ok(())
    }
}
