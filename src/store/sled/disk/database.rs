//! An open sled database: checked when it is opened, and changed one batch at a time.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use sled::{Db, IVec};

use super::{
    Changes, compaction,
    directory::{CommitMarker, Directory},
    entry::{self, CellRange, HEAD, Read},
    gaps,
    journal::Journal,
    known_keys::KnownKeys,
    manifest::{CommitPoint, ContentDigest, Manifest},
    snapshot::Snapshot,
    sync,
    transaction::Batch,
    tree::{CellTree, FlushWatchdog},
    undo,
};
use crate::{
    failpoint::failpoint,
    random::random,
    store::{Result, StoreError},
};

/// A segment must hold more than four full pages of the largest cells. Its size can never change for an existing store.
pub const SEGMENT_BYTES: usize = 8 << 20;
const CACHE_BYTES: u64 = 16 << 20;
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// After any failed commit, the database must be dropped and opened again.
pub struct Database {
    watchdog: FlushWatchdog,
    tree: CellTree,
    manifest: Manifest,
    marker: CommitMarker,
    known_keys: KnownKeys,
    /// The size of all cells.
    pub bytes: u64,
    snapshot: Arc<Snapshot>,
    _sled: Db,
}

impl Database {
    pub fn open(directory: &Directory) -> Result<Self> {
        let marked = directory.read_marker()?;
        let journal = Journal::parse(&directory.read_journal()?);
        if let Some(marked) = marked {
            let journaled_after = journal.as_ref().map_or(u64::MAX, |journal| journal.starts_after.batch);
            gaps::check(directory, marked.batch.min(journaled_after))?;
        }
        directory.remove_unfinished_snapshots()?;
        compaction::remove_copy(directory)?;
        let sled = open_sled(&directory.sled())?;
        let tree = CellTree((*sled).clone());
        let manifest = match (Manifest::read(&sled)?, marked) {
            (Some(manifest), _) => recover(&tree, manifest, journal)?,
            (None, Some(marked)) => {
                return damaged(format!("it should have {} batches of writes, and has none", marked.batch));
            }
            (None, None) if !directory.read_journal()?.is_empty() => return damaged("only its journal is left".into()),
            (None, None) => Manifest {
                point: CommitPoint { store: u64::from_be_bytes(random()), batch: 0 },
                contents: ContentDigest::default(),
            },
        };
        check_commit_point(manifest.point, marked)?;
        let (known_keys, bytes) = check_contents(&tree, manifest.contents)?;
        sync::require_fdatasync(|| {
            tree.make_scratch_page()?;
            tree.write_dummy()?;
            manifest.write(&sled)?;
            sled.flush()?;
            Ok(())
        })?;
        directory.sync()?;
        // Only now does sled durably hold everything that was in the journal.
        directory.remove_journal()?;
        Ok(Self {
            marker: directory.create_marker(manifest.point)?,
            watchdog: FlushWatchdog::start(tree.clone())?,
            snapshot: Snapshot::of(&tree),
            tree,
            manifest,
            known_keys,
            bytes,
            _sled: sled,
        })
    }

    /// The state after the last batch that was committed.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.clone()
    }

    /// Makes the batch durable, all or nothing.
    ///
    /// After a crash, sled has some prefix of its writes. So the undo log is written first and the manifest last: if
    /// the manifest survived, the whole batch did, and if not, the next start rolls the batch back.
    pub fn commit(&mut self, mut batch: Batch) -> Result<()> {
        let (mut changes, mut overwritten) = (Changes::new(), Changes::new());
        for (name, new) in std::mem::take(&mut batch.writes) {
            let old = batch.original(&name, self)?;
            if old != new {
                self.manifest.contents.replace(&name, old.as_deref(), new.as_deref());
                self.known_keys.set(&name, new.is_some());
                self.bytes = (self.bytes + size(&name, new.as_deref())).saturating_sub(size(&name, old.as_deref()));
                overwritten.insert(name.clone(), old);
                changes.insert(name, new);
            }
        }
        if changes.is_empty() {
            return Ok(());
        }
        self.tree.collect_garbage()?;
        self.manifest.point.batch += 1;
        undo::save(&self.tree, self.manifest.point.batch, &overwritten)?;
        failpoint("sled.undo_saved");
        let next_snapshot = self.snapshot.preserve(overwritten);
        self.tree.apply(&changes)?;
        failpoint("sled.applied");
        self.manifest.write(&self.tree.0)?;
        failpoint("sled.manifest_written");
        self.watchdog.flush(&self.tree)?;
        failpoint("sled.flushed");
        self.marker.record(self.manifest.point)?;
        failpoint("sled.marked");
        self.snapshot = next_snapshot;
        Ok(())
    }

    pub fn manifest(&self) -> Manifest {
        self.manifest
    }

    pub fn tree(&self) -> &CellTree {
        &self.tree
    }
}

impl Read for Database {
    fn cell(&self, name: &[u8]) -> Result<Option<IVec>> {
        match self.tree.cell(name)? {
            None if self.known_keys.contains(name) => Err(entry::damaged(&name[1..], "has vanished")),
            cell => Ok(cell),
        }
    }

    fn cells(&self, from: &[u8], to: &[u8], limit: usize) -> Result<CellRange> {
        self.tree.cells(from, to, limit)
    }
}

/// Rolls back an unfinished batch, replays the journal of a format 2 store, and returns the manifest that results.
/// Both steps can be repeated, so a crash here does no harm.
fn recover(tree: &CellTree, manifest: Manifest, journal: Option<Journal>) -> Result<Manifest> {
    undo::roll_back(tree, manifest.point.batch + 1)?;
    match journal {
        // A journal that starts anywhere else is stale: sled has its batches already, and perhaps later ones.
        Some(journal) if journal.starts_after == manifest.point => {
            tree.apply(&journal.changes)?;
            Ok(journal.manifest)
        }
        _ => Ok(manifest),
    }
}

pub fn open_sled(path: &Path) -> Result<Db> {
    let config = sled::Config::new().path(path).segment_size(SEGMENT_BYTES).cache_capacity(CACHE_BYTES);
    let (config, started) = (config.flush_every_ms(None), Instant::now());
    loop {
        match config.open() {
            // The directory is locked, so only this process's threads from an earlier opening can hold sled's lock.
            Err(error) if error.to_string().contains("could not acquire lock") && started.elapsed() < LOCK_TIMEOUT => {
                std::thread::sleep(Duration::from_millis(20));
            }
            opened => return Ok(opened?),
        }
    }
}

/// Compares how far sled has got with what the commit marker says was acknowledged.
fn check_commit_point(found: CommitPoint, marked: Option<CommitPoint>) -> Result<()> {
    match marked {
        None if found.batch > 0 => damaged("its witness file is missing".into()),
        Some(marked) if marked.store != found.store => damaged("its witness file is that of another store".into()),
        Some(marked) if marked.batch > found.batch => {
            damaged(format!("it should have {} batches of writes, and has {}", marked.batch, found.batch))
        }
        _ => Ok(()),
    }
}

/// Reads every cell, and compares the result with the manifest. Returns the keys, and the size of all cells.
fn check_contents(tree: &CellTree, expected: ContentDigest) -> Result<(KnownKeys, u64)> {
    let (mut found, mut known_keys, mut bytes) = (ContentDigest::default(), KnownKeys::default(), 0);
    for cell in tree.range(&[HEAD], &[u8::MAX]) {
        let (name, cell) = cell?;
        found.replace(&name, None, Some(&cell));
        known_keys.set(&name, true);
        bytes += size(&name, Some(&cell));
    }
    if found.cells != expected.cells {
        return damaged(format!("it should have {} values, and has {}", expected.cells, found.cells));
    }
    if found == expected { Ok((known_keys, bytes)) } else { damaged("its values do not match their digest".into()) }
}

fn size(name: &[u8], cell: Option<&[u8]>) -> u64 {
    cell.map_or(0, |cell| (name.len() + cell.len()) as u64)
}

fn damaged<T>(cause: String) -> Result<T> {
    Err(StoreError::Damaged(cause))
}
