//! Copies what can still be read of a damaged store into a new one.

use std::{ffi::OsStr, fs, path::Path};

use bytes::Bytes;
use sled::{Db, IVec, Tree};

use super::{
    Changes, Read,
    database::{Database, open_sled},
    directory::Directory,
    entry::{self, CellRange, HEAD, TAIL},
    journal::Journal,
    manifest::Manifest,
    transaction::Batch,
    tree::CellTree,
    undo, without_panic,
};
use crate::store::{Result, sled::table::Table};

const BATCH_CELLS: usize = 256;

pub fn salvage(damaged: &Path, new: &Path) -> Result<()> {
    let (damaged, new) = (Directory::lock(damaged)?, Directory::lock(new)?);
    let copy = open_copy(&damaged, &new.path().join("all"), |name| name != "conf")
        // Without its snapshot, sled reads its log from the start and stops at the damage.
        .or_else(|_| open_copy(&damaged, &new.path().join("log"), |name| name == "db"))?;
    let mut target = Database::open(&new)?;
    let mut remains = Remains { tree: CellTree((*copy).clone()), journaled: Changes::new() };

    let mut last_batch = 0;
    if let Ok(Some(manifest)) = without_panic(|| Manifest::read(&copy)) {
        last_batch = manifest.point.batch;
        without_panic(|| undo::roll_back(&remains.tree, last_batch + 1)).ok();
    }
    // Unless the journal is stale, it has the latest writes, even if sled has lost earlier ones.
    if let Some(journal) = Journal::parse(&damaged.read_journal()?)
        && journal.manifest.point.batch >= last_batch
    {
        remains.journaled = journal.changes;
    }

    let journaled_heads = remains.journaled.keys().filter(|name| name.starts_with(&[HEAD])).map(|name| name[..].into());
    let mut writes = Changes::new();
    for name in readable_heads(&copy).chain(journaled_heads) {
        if let Ok(Some(value)) = without_panic(|| usable_value(&remains, &name[1..])) {
            writes.extend(entry::split(&name[1..], &value)?);
        }
        if writes.len() >= BATCH_CELLS {
            target.commit(Batch::of(std::mem::take(&mut writes)))?;
        }
    }
    target.commit(Batch::of(writes))
}

/// What is left of a store: sled's cells, overlaid with the journal's if the store has format 2.
struct Remains {
    tree: CellTree,
    journaled: Changes,
}

impl Read for Remains {
    fn cell(&self, name: &[u8]) -> Result<Option<IVec>> {
        match self.journaled.get(name) {
            Some(cell) => Ok(cell.clone()),
            None => self.tree.cell(name),
        }
    }

    fn cells(&self, from: &[u8], to: &[u8], limit: usize) -> Result<CellRange> {
        let mut range = self.tree.cells(from, to, limit)?;
        range.overlay(&self.journaled);
        Ok(range)
    }
}

/// Opens a copy, since sled writes to the files that it opens. Without a `conf` file, sled makes a new one.
fn open_copy(damaged: &Directory, path: &Path, is_wanted: impl Fn(&OsStr) -> bool) -> Result<Db> {
    let copy = Directory::lock(path)?;
    for file in fs::read_dir(damaged.sled())? {
        let file = file?;
        if file.file_type()?.is_file() && is_wanted(&file.file_name()) {
            fs::copy(file.path(), copy.sled().join(file.file_name()))?;
        }
    }
    without_panic(|| open_sled(&copy)).inspect_err(|_| drop(fs::remove_dir_all(path)))
}

/// The value under `key`, unless it is an event whose payload is lost.
fn usable_value(source: &impl Read, key: &[u8]) -> Result<Option<Bytes>> {
    match key.strip_prefix(&[Table::Events as u8]) {
        Some(id) if source.get(&Table::Payloads.key(&[id]))?.is_none() => Ok(None),
        _ => source.get(key),
    }
}

/// A scan ends at the first page that cannot be read. Keys are hashes, so starting a new scan at each value of their
/// first byte loses little more than that page.
fn readable_heads(tree: &Tree) -> impl Iterator<Item = IVec> {
    let start = |number: u16| match number.to_be_bytes() {
        [table, 0] => vec![HEAD, table],
        [table, byte] => vec![HEAD, table, byte],
    };
    (0..=u16::MAX).flat_map(move |number| {
        let mut names = tree.range(start(number)..number.checked_add(1).map_or(vec![TAIL], start)).keys();
        std::iter::from_fn(move || without_panic(|| Ok(names.next().transpose()?)).ok().flatten())
    })
}
