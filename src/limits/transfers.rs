//! Tracks transfers to and from clients, so that the slowest can be shed when what they hold is needed.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use tokio_util::sync::CancellationToken;

/// Progress counts in steps of this size, so that a client which drips bytes is as slow as one that has stopped.
pub const STEP: usize = 64 << 10;

/// Clones share one list.
#[derive(Clone, Default)]
pub struct Transfers(Arc<Mutex<List>>);

#[derive(Default)]
struct List {
    last_id: u64,
    entries: HashMap<u64, TransferState>,
}

pub struct TransferState {
    /// How much shedding this transfer would free. One that holds nothing is never shed.
    held: usize,
    stepped_at: Instant,
    bytes_since_step: usize,
    shed: CancellationToken,
}

/// A transfer is on the list until this is dropped.
pub struct Transfer {
    list: Transfers,
    id: u64,
    shed: CancellationToken,
}

impl Transfers {
    pub fn begin(&self) -> Transfer {
        let (mut list, shed) = (self.list(), CancellationToken::new());
        list.last_id += 1;
        let id = list.last_id;
        let state = TransferState { held: 0, stepped_at: Instant::now(), bytes_since_step: 0, shed: shed.clone() };
        list.entries.insert(id, state);
        Transfer { list: self.clone(), id, shed }
    }

    /// Sheds transfers that `may_shed` allows, slowest first, until `needed` is on its way back. If they do not hold
    /// that much, it sheds none and returns false.
    pub fn shed(&self, needed: usize, may_shed: impl Fn(&TransferState) -> bool) -> bool {
        let list = self.list();
        let (ending, mut running): (Vec<_>, Vec<_>) = list.entries.values().partition(|it| it.shed.is_cancelled());
        let mut freed: usize = ending.iter().map(|it| it.held).sum();
        running.retain(|it| it.held > 0 && may_shed(it));
        if freed + running.iter().map(|it| it.held).sum::<usize>() < needed {
            return false;
        }
        running.sort_unstable_by_key(|it| it.stepped_at);
        for transfer in running {
            if freed >= needed {
                break;
            }
            transfer.shed.cancel();
            freed += transfer.held;
        }
        true
    }

    fn list(&self) -> MutexGuard<'_, List> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl TransferState {
    /// The time since the last step of progress.
    pub fn quiet_for(&self) -> Duration {
        self.stepped_at.elapsed()
    }
}

impl Transfer {
    pub fn hold(&self, held: usize) {
        self.update(|state| state.held = held);
    }

    pub fn advance(&self, bytes: usize) {
        self.update(|state| {
            state.bytes_since_step += bytes;
            if state.bytes_since_step >= STEP {
                (state.stepped_at, state.bytes_since_step) = (Instant::now(), 0);
            }
        });
    }

    /// `None` if the transfer is shed first. Its owner must then drop what it holds.
    pub async fn unless_shed<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.shed.run_until_cancelled(work).await
    }

    fn update(&self, change: impl FnOnce(&mut TransferState)) {
        if let Some(state) = self.list.list().entries.get_mut(&self.id) {
            change(state);
        }
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        self.list.list().entries.remove(&self.id);
    }
}
