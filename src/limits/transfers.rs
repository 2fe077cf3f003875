//! Tracks transfers to and from clients, so that the slowest can be shed when what they hold is needed.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use tokio_util::sync::CancellationToken;

/// Progress counts in steps of this size, so that a client which drips bytes is as slow as one that has stopped.
pub const STEP: usize = 64 << 10;
/// A transfer has stalled once it has made no step for this long.
const STALL: Duration = Duration::from_secs(1);

/// Clones share one list.
#[derive(Clone, Default)]
pub struct Transfers(Arc<Mutex<List>>);

#[derive(Default)]
struct List {
    last_id: u64,
    entries: HashMap<u64, TransferState>,
}

pub struct TransferState {
    rank: Rank,
    /// How much shedding this transfer would free. One that holds nothing is never shed.
    held: usize,
    stepped_at: Instant,
    bytes_since_step: usize,
    shed: CancellationToken,
}

/// Of transfers that all make progress, the smaller goes first, and then the older. So one of them always finishes.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Rank {
    size: usize,
    id: u64,
}

/// A transfer is on the list until this is dropped.
pub struct Transfer {
    list: Transfers,
    rank: Rank,
    shed: CancellationToken,
}

impl Transfers {
    /// `size` is the most that the transfer can come to hold.
    pub fn begin(&self, size: usize) -> Transfer {
        let (mut list, shed) = (self.list(), CancellationToken::new());
        list.last_id += 1;
        let rank = Rank { size, id: list.last_id };
        let state =
            TransferState { rank, held: 0, stepped_at: Instant::now(), bytes_since_step: 0, shed: shed.clone() };
        list.entries.insert(rank.id, state);
        Transfer { list: self.clone(), rank, shed }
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

    /// Sheds the slowest transfer if more than `count` are running.
    pub fn shed_down_to(&self, count: usize) {
        let list = self.list();
        let running = || list.entries.values().filter(|it| !it.shed.is_cancelled());
        if list.entries.len() > count
            && running().count() > count
            && let Some(slowest) = running().min_by_key(|it| it.stepped_at)
        {
            slowest.shed.cancel();
        }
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

    pub fn has_stalled(&self) -> bool {
        self.quiet_for() >= STALL
    }

    /// Whether this may be shed for `other`, which is `None` for a request that has arrived whole.
    pub fn yields_to(&self, other: Option<&Transfer>) -> bool {
        self.has_stalled() || other.is_none_or(|other| other.rank < self.rank)
    }

    pub fn size(&self) -> usize {
        self.rank.size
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
        if let Some(state) = self.list.list().entries.get_mut(&self.rank.id) {
            change(state);
        }
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        self.list.list().entries.remove(&self.rank.id);
    }
}
