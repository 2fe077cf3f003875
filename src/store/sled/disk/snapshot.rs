//! What readers see. Each snapshot learns what later batches overwrote, and shows that instead, so a reader sees
//! whole batches and never waits for a sync.

use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use sled::IVec;

use super::{
    Changes,
    entry::{Read, Stretch},
    layers::Layers,
};
use crate::store::Result;

pub struct Snapshot {
    layers: Layers,
    next: OnceLock<(Changes, Arc<Snapshot>)>,
}

/// The snapshot of the last batch, or why there is none.
pub struct Latest(ArcSwap<Result<Arc<Snapshot>>>);

impl Latest {
    pub fn new(snapshot: Arc<Snapshot>) -> Self {
        Self(ArcSwap::from_pointee(Ok(snapshot)))
    }

    pub fn get(&self) -> Result<Arc<Snapshot>> {
        (**self.0.load()).clone()
    }

    pub fn set(&self, snapshot: Result<Arc<Snapshot>>) {
        self.0.store(Arc::new(snapshot));
    }
}

impl Snapshot {
    pub fn of(layers: &Layers) -> Arc<Self> {
        Arc::new(Self { layers: layers.clone(), next: OnceLock::new() })
    }

    /// To be called before the cells in `overwritten` change in `layers`. Returns the snapshot that will show the change.
    pub fn preserve(&self, overwritten: Changes, layers: &Layers) -> Arc<Self> {
        self.next.get_or_init(|| (overwritten, Self::of(layers))).1.clone()
    }

    /// Oldest first. Must be asked after the layers, or a batch could begin in between.
    fn overwritten(&self) -> impl Iterator<Item = &Changes> {
        std::iter::successors(self.next.get(), |(_, next)| next.next.get()).map(|(cells, _)| cells)
    }
}

impl Read for Snapshot {
    fn cell(&self, name: &[u8]) -> Result<Option<IVec>> {
        let current = self.layers.cell(name)?;
        Ok(self.overwritten().find_map(|cells| cells.get(name)).map_or(current, Clone::clone))
    }

    fn cells(&self, from: &[u8], to: &[u8], limit: usize) -> Result<Stretch> {
        let mut stretch = self.layers.cells(from, to, limit)?;
        self.overwritten().collect::<Vec<_>>().into_iter().rev().for_each(|cells| stretch.overlay(cells));
        Ok(stretch)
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
