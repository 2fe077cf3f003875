//! Counts requests or connections against a limit that a reload may change.

use std::{
    num::NonZeroUsize,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

/// Clones share one count.
#[derive(Clone, Default)]
pub struct Slots(Arc<AtomicUsize>);

/// Counts as one until it is dropped.
pub struct Slot(Arc<AtomicUsize>);

impl Slots {
    pub fn try_take(&self, limit: NonZeroUsize) -> Option<Slot> {
        self.0.fetch_update(Relaxed, Relaxed, |taken| (taken < limit.get()).then_some(taken + 1)).ok()?;
        Some(Slot(self.0.clone()))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
