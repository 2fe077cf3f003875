//! Lets one request at a time work on a key in this gate; the others queue in order of arrival.
//!
//! The store's compare-and-swap is what prevents a second send. KeyLocks spare waiters from polling, and give a
//! proof: a claim of this gate's, seen by the holder of the turn, has been abandoned.

use std::{
    collections::HashMap,
    num::NonZeroUsize,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::{sync::OwnedMutexGuard, time::Instant};

use crate::{ledger::Key, problem::Problem};

#[derive(Default)]
pub struct KeyLocks(Mutex<HashMap<Key, Queue>>);

#[derive(Default)]
struct Queue {
    lock: Arc<tokio::sync::Mutex<()>>,
    length: usize,
}

pub struct KeyGuard<'a> {
    pub waited: bool,
    _held: OwnedMutexGuard<()>,
    _place: Place<'a>,
}

/// A place in a key's queue. The last one out removes the queue.
struct Place<'a> {
    turns: &'a KeyLocks,
    key: Key,
    lock: Arc<tokio::sync::Mutex<()>>,
    ahead: usize,
}

impl KeyLocks {
    /// `None` if the turn did not come by `deadline`.
    pub async fn take(
        &self,
        key: Key,
        deadline: Instant,
        most_waiters: NonZeroUsize,
    ) -> Result<Option<KeyGuard<'_>>, Problem> {
        let place = self.join(key);
        if let Ok(held) = place.lock.clone().try_lock_owned() {
            return Ok(Some(KeyGuard { waited: false, _held: held, _place: place }));
        }
        if place.ahead > most_waiters.get() {
            return Err(Problem::overloaded("many requests waiting for this key", "waiters", most_waiters));
        }
        let held = tokio::time::timeout_at(deadline, place.lock.clone().lock_owned()).await;
        Ok(held.ok().map(|held| KeyGuard { waited: true, _held: held, _place: place }))
    }

    pub fn take_if_free(&self, key: Key) -> Option<KeyGuard<'_>> {
        let place = self.join(key);
        Some(KeyGuard { waited: false, _held: place.lock.clone().try_lock_owned().ok()?, _place: place })
    }

    fn join(&self, key: Key) -> Place<'_> {
        let mut queues = self.queues();
        let queue = queues.entry(key).or_default();
        queue.length += 1;
        Place { turns: self, key, lock: queue.lock.clone(), ahead: queue.length - 1 }
    }

    fn queues(&self) -> MutexGuard<'_, HashMap<Key, Queue>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut queues = self.turns.queues();
        match queues.get_mut(&self.key) {
            Some(queue) if queue.length > 1 => queue.length -= 1,
            _ => drop(queues.remove(&self.key)),
        }
    }
}
