//! Lets one request at a time work on a key in this gate. The others queue in order of arrival.
//!
//! It is the store's compare-and-swap that prevents a second send, not these locks. They spare waiters from polling.
//! They also prove something: if the holder of a key's lock sees a claim of this gate's, that claim was abandoned.

use std::{
    collections::HashMap,
    num::NonZeroUsize,
    sync::{Arc, Mutex, MutexGuard},
};

use tokio::{sync::OwnedMutexGuard, time::Instant};

use crate::{ledger::Key, problem::Problem};

#[derive(Default)]
pub struct KeyLocks(Mutex<HashMap<Key, KeyQueue>>);

#[derive(Default)]
struct KeyQueue {
    lock: Arc<tokio::sync::Mutex<()>>,
    length: usize,
}

pub struct KeyGuard<'a> {
    pub waited: bool,
    _held: OwnedMutexGuard<()>,
    _slot: QueueSlot<'a>,
}

/// A place in a key's queue. The last one out removes the queue.
struct QueueSlot<'a> {
    locks: &'a KeyLocks,
    key: Key,
    lock: Arc<tokio::sync::Mutex<()>>,
    ahead: usize,
}

impl KeyLocks {
    /// `None` if the lock was not free by `deadline`.
    pub async fn lock(
        &self,
        key: Key,
        deadline: Instant,
        most_waiters: NonZeroUsize,
    ) -> Result<Option<KeyGuard<'_>>, Problem> {
        let slot = self.join(key);
        if let Ok(held) = slot.lock.clone().try_lock_owned() {
            return Ok(Some(KeyGuard { waited: false, _held: held, _slot: slot }));
        }
        if slot.ahead > most_waiters.get() {
            return Err(Problem::overloaded("many requests waiting for this key", "waiters", most_waiters));
        }
        let held = tokio::time::timeout_at(deadline, slot.lock.clone().lock_owned()).await;
        Ok(held.ok().map(|held| KeyGuard { waited: true, _held: held, _slot: slot }))
    }

    pub fn try_lock(&self, key: Key) -> Option<KeyGuard<'_>> {
        let slot = self.join(key);
        Some(KeyGuard { waited: false, _held: slot.lock.clone().try_lock_owned().ok()?, _slot: slot })
    }

    fn join(&self, key: Key) -> QueueSlot<'_> {
        let mut queues = self.queues();
        let queue = queues.entry(key).or_default();
        queue.length += 1;
        QueueSlot { locks: self, key, lock: queue.lock.clone(), ahead: queue.length - 1 }
    }

    fn queues(&self) -> MutexGuard<'_, HashMap<Key, KeyQueue>> {
        crate::locked(&self.0)
    }
}

impl Drop for QueueSlot<'_> {
    fn drop(&mut self) {
        let mut queues = self.locks.queues();
        match queues.get_mut(&self.key) {
            Some(queue) if queue.length > 1 => queue.length -= 1,
            _ => drop(queues.remove(&self.key)),
        }
    }
}
