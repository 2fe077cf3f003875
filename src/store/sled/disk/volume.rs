//! One opening of sled's files: checking them, then committing batches to them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use sled::{Db, IVec};

use super::{
    Changes,
    backlog::Backlog,
    base::Base,
    batch::Batch,
    directory::{Directory, Witness},
    entry::{self, HEAD, Read, Stretch},
    flusher::Flusher,
    journal::{Batches, Journal},
    layers::Layers,
    roll::Roll,
    snapshot::Snapshot,
    summary::{Contents, Format, Mark, Summary},
    sync, undo,
};
use crate::{
    failpoint::failpoint,
    random::random,
    store::{Result, StoreError},
};

/// Must stay above four full pages of the largest cells, and can never change for an existing store.
const SEGMENT: usize = 8 << 20;
const CACHE: u64 = 16 << 20;
/// In bytes of journal. Until then, the changes also stay in memory.
const CHECKPOINT_AFTER: u64 = 1 << 20;
const RELEASE: Duration = Duration::from_secs(5);

/// After any failed write it must be opened again.
pub struct Volume {
    layers: Layers,
    journal: Journal,
    backlog: Backlog,
    flusher: Flusher,
    summary: Summary,
    witness: Witness,
    roll: Roll,
    snapshot: Arc<Snapshot>,
    _database: Db,
}

impl Volume {
    pub fn open(directory: &Directory) -> Result<Self> {
        let witnessed = directory.witnessed()?;
        let database = open_sled(directory)?;
        let base = Base((*database).clone());
        let summary = match (Summary::read(&database)?, witnessed) {
            (Some(summary), _) => catch_up(&base, summary, directory)?,
            (None, None) if directory.journal()?.metadata()?.len() > 0 => {
                return damaged("only its journal is left".into());
            }
            (None, None) => {
                Summary { mark: Mark { store: u64::from_be_bytes(random()), batch: 0 }, contents: Contents::default() }
            }
            (None, Some(mark)) => {
                return damaged(format!("it should have {} batches of writes, and has none", mark.batch));
            }
        };
        check_mark(summary.mark, witnessed)?;
        let roll = check_contents(&base, summary.contents)?;
        sync::prove(|| {
            base.scribble()?;
            summary.write(Format::Journaled, &database)?;
            Ok(database.flush().map(drop)?)
        })?;
        let journal = Journal::over(directory.journal()?);
        directory.sync()?;
        let (layers, witness) = (Layers::new(base, Changes::new()), directory.new_witness(summary.mark)?);
        Ok(Self {
            snapshot: Snapshot::of(&layers),
            layers,
            journal,
            backlog: Backlog::default(),
            flusher: Flusher::default(),
            summary,
            witness,
            roll,
            _database: database,
        })
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.clone()
    }

    pub fn commit(&mut self, mut batch: Batch) -> Result<()> {
        let (mut changes, mut overwritten) = (Changes::new(), Changes::new());
        for (name, cell) in std::mem::take(&mut batch.writes) {
            let old = batch.before(&name, self)?;
            if old != cell {
                old.iter().for_each(|old| self.summary.contents.remove(&name, old));
                cell.iter().for_each(|cell| self.summary.contents.add(&name, cell));
                self.roll.set(&name, cell.is_some());
                self.backlog.note(&name);
                overwritten.insert(name.clone(), old);
                changes.insert(name, cell);
            }
        }
        if changes.is_empty() {
            return Ok(());
        }
        self.summary.mark.batch += 1;
        failpoint("sled.decided");
        self.journal.append(self.summary, &changes)?;
        failpoint("sled.journaled");
        self.witness.record(self.summary.mark)?;
        failpoint("sled.witnessed");
        self.snapshot = self.snapshot.preserve(overwritten, &self.layers);
        self.layers.apply(changes)
    }

    /// What need not happen before a batch is acknowledged.
    pub fn tidy(&mut self) -> Result<()> {
        if self.journal.length() >= CHECKPOINT_AFTER {
            return self.checkpoint(Format::Journaled);
        }
        let settled = self.backlog.take_settled(self.journal.length());
        if !settled.is_empty() {
            self.flusher.wait()?;
            self.layers.merge(settled)?;
            self.flusher.begin(self.layers.base())?;
        }
        Ok(())
    }

    /// Leaves a store that needs no journal, so that an upgrade can be rolled back. Nothing may be committed afterwards.
    pub fn finish(&mut self) -> Result<()> {
        self.checkpoint(Format::Whole)
    }

    /// After a crash sled has some prefix of its writes. The summary comes last, so if that is there, all of them are.
    /// If not, the journal still has them.
    fn checkpoint(&mut self, format: Format) -> Result<()> {
        self.flusher.wait()?;
        self.layers.merge(self.backlog.take_all())?;
        self.layers = Layers::new(self.layers.base().clone(), Changes::new());
        failpoint("sled.merged");
        self.summary.write(format, &self.layers.base().0)?;
        failpoint("sled.summed_up");
        self.flusher.begin(self.layers.base())?;
        self.flusher.wait()?;
        failpoint("sled.flushed");
        self.journal.rewind();
        Ok(())
    }

    #[cfg(test)]
    pub fn tree(&self) -> &sled::Tree {
        &self.layers.base().0
    }
}

impl Read for Volume {
    fn cell(&self, name: &[u8]) -> Result<Option<IVec>> {
        match self.layers.cell(name)? {
            None if self.roll.has(name) => Err(entry::damaged(&name[1..], "has vanished")),
            cell => Ok(cell),
        }
    }

    fn cells(&self, from: &[u8], to: &[u8], limit: usize) -> Result<Stretch> {
        self.layers.cells(from, to, limit)
    }
}

/// Brings sled from its own `summary` to the last batch in the journal.
fn catch_up(base: &Base, summary: Summary, directory: &Directory) -> Result<Summary> {
    undo::roll_back(base, summary.mark.batch + 1)?;
    match Batches::in_file(directory.journal()?)? {
        Some(batches) if batches.after == summary.mark => base.apply(&batches.changes).map(|()| batches.summary),
        _ => Ok(summary),
    }
}

pub fn open_sled(directory: &Directory) -> Result<Db> {
    directory.remove_unfinished_snapshots()?;
    let config = sled::Config::new().path(directory.sled()).segment_size(SEGMENT).cache_capacity(CACHE);
    let (config, started) = (config.flush_every_ms(None), Instant::now());
    loop {
        match config.open() {
            // The directory is ours, so only sled's threads from an earlier opening can still hold its lock.
            Err(error) if error.to_string().contains("could not acquire lock") && started.elapsed() < RELEASE => {
                std::thread::sleep(Duration::from_millis(20));
            }
            opened => return Ok(opened?),
        }
    }
}

fn check_mark(found: Mark, witnessed: Option<Mark>) -> Result<()> {
    match witnessed {
        None if found.batch > 0 => damaged("its witness file is missing".into()),
        Some(mark) if mark.store != found.store => damaged("its witness file is that of another store".into()),
        Some(mark) if mark.batch > found.batch => {
            damaged(format!("it should have {} batches of writes, and has {}", mark.batch, found.batch))
        }
        _ => Ok(()),
    }
}

fn check_contents(base: &Base, expected: Contents) -> Result<Roll> {
    let (mut found, mut roll) = (Contents::default(), Roll::default());
    for cell in base.range(&[HEAD], &[u8::MAX]) {
        let (name, cell) = cell?;
        found.add(&name, &cell);
        roll.set(&name, true);
    }
    if found.cells != expected.cells {
        return damaged(format!("it should have {} values, and has {}", expected.cells, found.cells));
    }
    if found == expected { Ok(roll) } else { damaged("its values do not match their digest".into()) }
}

fn damaged<T>(cause: String) -> Result<T> {
    Err(StoreError::Damaged(cause))
}
