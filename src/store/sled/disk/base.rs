//! sled's tree, used so that its cache stays small.
//!
//! sled learns of a page that it has loaded only once 64 accesses have queued up in that page's shard, of which there
//! are 256. So about 8,000 pages are in memory uncounted, whatever their size. Touching a page more often the larger
//! its cells are turns that bound into one on bytes.

use sled::{IVec, Tree};

use super::Changes;
use crate::{random::random, store::Result};

const BYTES_PER_TOUCH: usize = 256;
const MOST_TOUCHES: usize = 63;

#[derive(Clone)]
pub struct Base(pub Tree);

impl Base {
    pub fn get(&self, name: &[u8]) -> Result<Option<IVec>> {
        let cell = self.0.get(name)?;
        cell.iter().try_for_each(|cell| self.weigh(name, cell))?;
        Ok(cell)
    }

    /// The cells from `from` and below `to`, in order.
    pub fn range(&self, from: &[u8], to: &[u8]) -> impl Iterator<Item = Result<(IVec, IVec)>> {
        self.0.range(from..to).map(|found| {
            let (name, cell) = found?;
            self.weigh(&name, &cell).map(|()| (name, cell))
        })
    }

    pub fn apply(&self, changes: &Changes) -> Result<()> {
        for (name, cell) in changes {
            match cell {
                Some(cell) => self.0.insert(name, cell)?,
                None => self.0.remove(name)?,
            };
            cell.iter().try_for_each(|cell| self.weigh(name, cell))?;
        }
        Ok(())
    }

    /// A write that means nothing. It is random, since sled skips one that changes nothing.
    pub fn scribble(&self) -> Result<()> {
        self.0.insert(b"\0opened", &random::<8>())?;
        Ok(())
    }

    fn weigh(&self, name: &[u8], cell: &[u8]) -> Result<()> {
        for _ in 0..MOST_TOUCHES.min(cell.len() / BYTES_PER_TOUCH) {
            self.0.get(name)?;
        }
        Ok(())
    }
}
