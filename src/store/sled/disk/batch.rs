//! What the transactions that share one sync have done so far.

use std::cell::RefCell;

use sled::IVec;

use super::{Changes, entry::Read};
use crate::store::Result;

#[derive(Default)]
pub struct Batch {
    pub writes: Changes,
    /// Cells as they were before the batch. Most are asked for again, at the latest by the commit.
    before: RefCell<Changes>,
}

impl Batch {
    pub fn of(writes: Changes) -> Self {
        Self { writes, before: RefCell::default() }
    }

    pub fn before(&self, name: &[u8], volume: &impl Read) -> Result<Option<IVec>> {
        if let Some(cell) = self.before.borrow().get(name) {
            return Ok(cell.clone());
        }
        let cell = volume.cell(name)?;
        self.before.borrow_mut().insert(name.to_vec(), cell.clone());
        Ok(cell)
    }
}
