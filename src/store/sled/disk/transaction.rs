//! Reads and writes that take effect together or not at all.

use sled::IVec;

use super::{
    Changes,
    batch::Batch,
    entry::{self, Read, Stretch},
    volume::Volume,
};
use crate::store::{Result, sled::to_array};

pub struct Transaction<'a> {
    volume: &'a Volume,
    batch: &'a Batch,
    writes: Changes,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(volume: &'a Volume, batch: &'a Batch) -> Self {
        Self { volume, batch, writes: Changes::new() }
    }

    pub fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let cells = entry::split(key, value)?;
        self.delete(key)?;
        self.writes.extend(cells);
        Ok(())
    }

    pub fn delete(&mut self, key: &[u8]) -> Result<()> {
        let names = entry::cell_names(self, key)?;
        self.writes.extend(names.into_iter().map(|name| (name, None)));
        Ok(())
    }

    /// Changes a counter and returns its new value. It is stored as a big-endian `u64`, and not at all when zero.
    pub fn add(&mut self, key: &[u8], amount: i64) -> Result<u64> {
        let before = self.get(key)?.map(|stored| to_array(&stored)).transpose()?.map_or(0, u64::from_be_bytes);
        let after = before.saturating_add_signed(amount);
        if after == 0 { self.delete(key) } else { self.put(key, &after.to_be_bytes()) }.map(|()| after)
    }

    pub(super) fn abandon(&mut self) {
        self.writes.clear();
    }

    pub(super) fn into_writes(self) -> Changes {
        self.writes
    }
}

impl Read for Transaction<'_> {
    fn cell(&self, name: &[u8]) -> Result<Option<IVec>> {
        match self.writes.get(name).or_else(|| self.batch.writes.get(name)) {
            Some(cell) => Ok(cell.clone()),
            None => self.batch.before(name, self.volume),
        }
    }

    fn cells(&self, from: &[u8], to: &[u8], limit: usize) -> Result<Stretch> {
        let mut stretch = self.volume.cells(from, to, limit)?;
        stretch.overlay(&self.batch.writes);
        stretch.overlay(&self.writes);
        Ok(stretch)
    }
}
