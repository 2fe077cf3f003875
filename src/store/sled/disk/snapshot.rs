//! What readers see. sled shows a write before it is durable, so each snapshot is told what later batches overwrote,
//! and shows the old content instead. Readers thus see only whole, durable batches, and never wait for a flush.

use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use sled::IVec;

use super::{
    Changes,
    entry::{CellRange, Read},
    tree::CellTree,
};
use crate::store::Result;

pub struct Snapshot {
    tree: CellTree,
    /// What the next batch overwrote, and the snapshot after that batch.
    next: OnceLock<(Changes, Arc<Snapshot>)>,
}

/// The snapshot of the last batch, or the reason why the store is closed.
pub struct LatestSnapshot(ArcSwap<Result<Arc<Snapshot>>>);

impl LatestSnapshot {
    pub fn new(snapshot: Result<Arc<Snapshot>>) -> Self {
        Self(ArcSwap::from_pointee(snapshot))
    }

    pub fn get(&self) -> Result<Arc<Snapshot>> {
        (**self.0.load()).clone()
    }

    pub fn set(&self, snapshot: Result<Arc<Snapshot>>) {
        self.0.store(Arc::new(snapshot));
    }
}

impl Snapshot {
    pub fn of(tree: &CellTree) -> Arc<Self> {
        Arc::new(Self { tree: tree.clone(), next: OnceLock::new() })
    }

    /// Call this before the cells in `overwritten` change. Returns the snapshot that will show the change.
    pub fn preserve(&self, overwritten: Changes) -> Arc<Self> {
        self.next.get_or_init(|| (overwritten, Self::of(&self.tree))).1.clone()
    }

    /// What each later batch overwrote, oldest first. Read the tree first, or a batch could begin in between.
    fn overwritten(&self) -> impl Iterator<Item = &Changes> {
        std::iter::successors(self.next.get(), |(_, next)| next.next.get()).map(|(cells, _)| cells)
    }
}

impl Read for Snapshot {
    fn cell(&self, name: &[u8]) -> Result<Option<IVec>> {
        let current = self.tree.cell(name)?;
        Ok(self.overwritten().find_map(|cells| cells.get(name)).map_or(current, Clone::clone))
    }

    fn cells(&self, from: &[u8], to: &[u8], limit: usize) -> Result<CellRange> {
        let mut range = self.tree.cells(from, to, limit)?;
        for cells in self.overwritten().collect::<Vec<_>>().into_iter().rev() {
            range.overlay(cells);
        }
        Ok(range)
    }
}

/// A slow reader leaves a long chain, and dropping that by recursion would overflow the stack.
impl Drop for Snapshot {
    fn drop(&mut self) {
        let mut link = self.next.take();
        while let Some(mut next) = link.and_then(|(_, next)| Arc::into_inner(next)) {
            link = next.next.take();
        }
    }
}
