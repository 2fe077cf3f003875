//! Reads and writes that take effect together or not at all.

use std::cell::{Cell, RefCell};

use sled::IVec;

use super::{
    Changes,
    database::Database,
    entry::{self, CellRange, Read},
};
use crate::store::{Result, Room, sled::to_array};

/// The writes of the transactions that will be committed together.
#[derive(Default)]
pub struct Batch {
    pub writes: Changes,
    /// A cache of cells as they were before the batch. Most are read twice, the second time by the commit.
    originals: RefCell<Changes>,
    /// The batch is committed by [`compaction`](super::compaction).
    pub is_by_copy: Cell<bool>,
}

impl Batch {
    pub fn of(writes: Changes) -> Self {
        Self { writes, ..Self::default() }
    }

    /// The cell as it was before the batch.
    pub fn original(&self, name: &[u8], database: &Database) -> Result<Option<IVec>> {
        if let Some(cell) = self.originals.borrow().get(name) {
            return Ok(cell.clone());
        }
        let cell = database.cell(name)?;
        self.originals.borrow_mut().insert(name.to_vec(), cell.clone());
        Ok(cell)
    }
}

pub struct Transaction<'a> {
    database: &'a Database,
    batch: &'a Batch,
    writes: Changes,
    room: Option<Room>,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(database: &'a Database, batch: &'a Batch, room: Option<Room>) -> Self {
        Self { database, batch, writes: Changes::new(), room }
    }

    pub fn room(&self) -> Option<Room> {
        self.room
    }

    pub fn stored_bytes(&self) -> u64 {
        self.database.bytes
    }

    pub fn commit_by_copy(&self) {
        self.batch.is_by_copy.set(true);
    }

    /// Keeps a transaction that reads much of the store from holding all of it in memory.
    pub fn forget_reads(&self) {
        self.batch.originals.borrow_mut().clear();
    }

    /// Call this before adding something that the store does not have to take.
    pub fn require_room(&self) -> Result<()> {
        self.room.map_or(Ok(()), Room::require)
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

    /// Changes a counter and returns its new value. A counter is a big-endian `u64`, and is absent when zero.
    pub fn add(&mut self, key: &[u8], amount: i64) -> Result<u64> {
        let before = self.get(key)?.map(|stored| to_array(&stored)).transpose()?.map_or(0, u64::from_be_bytes);
        let after = before.saturating_add_signed(amount);
        if after == 0 {
            self.delete(key)?;
        } else {
            self.put(key, &after.to_be_bytes())?;
        }
        Ok(after)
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
            None => self.batch.original(name, self.database),
        }
    }

    fn cells(&self, from: &[u8], to: &[u8], limit: usize) -> Result<CellRange> {
        let mut range = self.database.cells(from, to, limit)?;
        range.overlay(&self.batch.writes);
        range.overlay(&self.writes);
        Ok(range)
    }
}
