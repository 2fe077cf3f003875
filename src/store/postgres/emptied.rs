//! Notices that the database was emptied under a running gate. Every repeat would then be created again.
//!
//! Gates empty it too, by expiry and by freeing keys. So a gate remembers one key that it has seen, and whoever frees
//! one of the last few keys before its time leaves a note.

use std::{sync::Mutex, time::Duration};

use super::{
    columns::timestamp,
    pool::{self, CachedStatements},
};
use crate::{ledger::Timestamp, locked, store::StoreError};

/// Deletes the key `$1` if it has the version `$2`, and has a row if it did. `$3` is the time in milliseconds.
pub const FREE: &str = "
    WITH gone AS (DELETE FROM oncegate_keys WHERE key = $1 AND version = $2 RETURNING state, expires_at),
    noted AS (
        INSERT INTO oncegate_notes SELECT 'freed_at', convert_to($3, 'UTF8') FROM gone
        WHERE state <> 'in_flight' AND (expires_at IS NULL OR expires_at > now())
            AND (SELECT key FROM oncegate_keys ORDER BY key OFFSET 64 LIMIT 1) IS NULL
        ON CONFLICT (name) DO UPDATE SET value = excluded.value
    )
    SELECT FROM gone";
/// The index finds the first key at once, while a scan would pass over every deleted row.
pub const HAS_KEYS: &str = "(SELECT true FROM oncegate_keys ORDER BY key LIMIT 1)";
/// A note has the time at which its statement began, which can be this long before it took effect.
const SLACK: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct LastSeenKey(Mutex<Option<Sighting>>);

#[derive(Clone, Copy)]
struct Sighting {
    at: Timestamp,
    expires_at: Option<Timestamp>,
}

impl LastSeenKey {
    /// The key was `done` or `unknown` at the time `at`.
    pub fn note(&self, at: Timestamp, expires_at: Option<Timestamp>) {
        *locked(&self.0) = Some(Sighting { at, expires_at });
    }

    pub fn is_known(&self) -> bool {
        locked(&self.0).is_some()
    }

    /// Fails if there is no key left, and no gate has removed the last one that was seen.
    pub async fn check(&self, client: &impl CachedStatements, now: Timestamp) -> pool::Result<()> {
        let seen = *locked(&self.0);
        let sql = "
            SELECT state, expires_at, (SELECT convert_from(value, 'UTF8') FROM oncegate_notes WHERE name = 'freed_at')
            FROM (SELECT) AS one LEFT JOIN (SELECT state, expires_at FROM oncegate_keys ORDER BY key LIMIT 1) AS first ON true";
        let row = client.row(sql, &[]).await?;
        let freed_at = row.try_get::<_, Option<&str>>(2)?.and_then(|at| at.parse().ok()).map(Timestamp);
        match (row.try_get::<_, Option<&str>>(0)?, seen) {
            (Some("in_flight"), _) | (None, None) => {}
            (Some(_), _) => self.note(now, row.try_get::<_, Option<_>>(1)?.map(timestamp)),
            (None, Some(Sighting { at, expires_at })) => {
                if expires_at.is_none_or(|expiry| expiry > now + SLACK) && freed_at < Some(at - SLACK) {
                    return Err(error("no keys").into());
                }
                *locked(&self.0) = None;
            }
        }
        Ok(())
    }
}

pub fn error(what_is_left: &str) -> StoreError {
    StoreError::Damaged(format!(
        "the database was emptied under the running gate: it has {what_is_left} now, so repeats would be created \
         again. Restore it from a backup, or restart every gate to start empty"
    ))
}
