//! sled's tree, with workarounds for three of its faults: a cache that overruns its limit, garbage collection that
//! falls behind, and a flush that can hang.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use sled::{IVec, Tree};

use super::{
    Changes,
    entry::{CellRange, Read},
    without_panic,
};
use crate::{random::random, store::Result};

const BYTES_PER_TOUCH: usize = 256;
const MOST_TOUCHES: usize = 63;
/// sled rewrites a page once it has this many changes.
const CHANGES_PER_REWRITE: u8 = 10;
const MOST_CELLS_IN_PAGE: u8 = 17;
const WATCHDOG_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct CellTree(pub Tree);

impl CellTree {
    /// The cells from `from` and below `to`, in order.
    pub fn range(&self, from: &[u8], to: &[u8]) -> impl Iterator<Item = Result<(IVec, IVec)>> {
        self.0.range(from..to).map(|found| {
            let (name, cell) = found?;
            self.touch(&name, &cell)?;
            Ok((name, cell))
        })
    }

    pub fn apply(&self, changes: &Changes) -> Result<()> {
        for (name, cell) in changes {
            if let Some(cell) = cell {
                self.0.insert(name, cell)?;
                self.touch(name, cell)?;
            } else {
                self.0.remove(name)?;
            }
        }
        Ok(())
    }

    /// Writes a cell that nothing reads. Its content is random, since sled skips a write that changes nothing.
    pub fn write_dummy(&self) -> Result<()> {
        self.0.insert(b"\0opened", &random::<8>())?;
        Ok(())
    }

    /// Writes enough empty cells that the middle one shares its page with none but them. Nothing reads them.
    pub fn make_scratch_page(&self) -> Result<()> {
        for number in 0..=2 * MOST_CELLS_IN_PAGE {
            self.0.insert(scratch_name(number), &[])?;
        }
        Ok(())
    }

    /// sled frees space by moving the live pages out of old segments. Without its flusher thread, it moves one only when
    /// it rewrites some page anyway, which is too seldom if batches are small. So this has the scratch page rewritten.
    pub fn collect_garbage(&self) -> Result<()> {
        for change in 0..CHANGES_PER_REWRITE {
            self.0.insert(scratch_name(MOST_CELLS_IN_PAGE), &[change])?;
        }
        Ok(())
    }

    /// sled's cache counts a loaded page only once 64 accesses have queued up in that page's shard, of which there are
    /// 256. So about 8,000 pages are in memory uncounted, whatever their size. Reading a page more often the larger its
    /// cells are turns that limit on pages into a limit on bytes.
    fn touch(&self, name: &[u8], cell: &[u8]) -> Result<()> {
        for _ in 0..MOST_TOUCHES.min(cell.len() / BYTES_PER_TOUCH) {
            self.0.get(name)?;
        }
        Ok(())
    }
}

/// These names sort after the manifest, which must stay in the first page, and before every entry.
fn scratch_name(number: u8) -> [u8; 3] {
    [0, b'z', number]
}

impl Read for CellTree {
    fn cell(&self, name: &[u8]) -> Result<Option<IVec>> {
        let cell = self.0.get(name)?;
        if let Some(cell) = &cell {
            self.touch(name, cell)?;
        }
        Ok(cell)
    }

    fn cells(&self, from: &[u8], to: &[u8], limit: usize) -> Result<CellRange> {
        let cells = self.range(from, to).take(limit).map(|cell| cell.map(|(name, cell)| (name.to_vec(), Some(cell))));
        Ok(CellRange::new(from, to, limit, cells.collect::<Result<_>>()?))
    }
}

/// Keeps a flush from waiting forever. If the disk fails while a reader splits a page, sled tells a waiting flush only
/// at the next write. The writer is the thread that waits, so another thread has to make that write.
pub struct FlushWatchdog {
    is_flushing: Arc<AtomicBool>,
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl FlushWatchdog {
    pub fn start(tree: CellTree) -> Result<Self> {
        let (is_flushing, (stop, stopped)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
        let watched = is_flushing.clone();
        let thread = thread::Builder::new().name("store-watchdog".into()).spawn(move || {
            while stopped.recv_timeout(WATCHDOG_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if watched.load(Ordering::SeqCst) {
                    without_panic(|| tree.write_dummy()).ok();
                }
            }
        })?;
        Ok(Self { is_flushing, stop, thread: Some(thread) })
    }

    pub fn flush(&self, tree: &CellTree) -> Result<()> {
        self.is_flushing.store(true, Ordering::SeqCst);
        let flushed = tree.0.flush();
        self.is_flushing.store(false, Ordering::SeqCst);
        flushed?;
        Ok(())
    }
}

/// Waits for the thread, whose copy of the tree keeps sled's files locked.
impl Drop for FlushWatchdog {
    fn drop(&mut self) {
        self.stop.send(()).ok();
        if let Some(thread) = self.thread.take() {
            thread.join().ok();
        }
    }
}
