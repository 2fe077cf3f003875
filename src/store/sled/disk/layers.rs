//! The cells as they stand: sled's, under the changes since the last checkpoint.

use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use sled::IVec;

use super::{
    Changes,
    base::Base,
    entry::{Read, Stretch},
};
use crate::store::Result;

#[derive(Clone)]
pub struct Layers {
    base: Base,
    /// Readers never wait for the disk here: only the writer changes it, a cell at a time.
    recent: Arc<RwLock<Changes>>,
}

impl Layers {
    pub fn new(base: Base, recent: Changes) -> Self {
        Self { base, recent: Arc::new(recent.into()) }
    }

    pub fn base(&self) -> &Base {
        &self.base
    }

    pub fn apply(&self, changes: Changes) -> Result<()> {
        for (name, cell) in changes {
            // A cell that came and went leaves no trace, or every scan of a queue would have to step over it.
            let needs_entry = cell.is_some() || self.base.get(&name)?.is_some();
            let mut recent = self.recent.write().unwrap_or_else(PoisonError::into_inner);
            if needs_entry {
                recent.insert(name, cell)
            } else {
                recent.remove(&name)
            };
        }
        Ok(())
    }

    /// Writes these recent cells to sled. They stay in this layer too, for readers that have looked at sled already.
    pub fn merge(&self, names: impl IntoIterator<Item = Vec<u8>>) -> Result<()> {
        let recent = self.recent();
        let changes = names.into_iter().filter_map(|name| recent.get(&name).map(|cell| (name, cell.clone())));
        self.base.apply(&changes.collect())
    }

    fn recent(&self) -> RwLockReadGuard<'_, Changes> {
        self.recent.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Read for Layers {
    fn cell(&self, name: &[u8]) -> Result<Option<IVec>> {
        let recent = self.recent().get(name).cloned();
        recent.map_or_else(|| self.base.get(name), Ok)
    }

    fn cells(&self, from: &[u8], to: &[u8], limit: usize) -> Result<Stretch> {
        let mut stretch = Stretch::read(&self.base, from, to, limit)?;
        stretch.overlay(&self.recent());
        Ok(stretch)
    }
}
