//! Copies what can still be read of a damaged store into a new one. The damaged one is only read.

use std::path::Path;

use bytes::Bytes;

use super::{
    Changes, Read,
    database::Database,
    directory::Directory,
    entry::{self, HEAD},
    journal::Journal,
    manifest::{self, Manifest},
    remains::Remains,
    transaction::Batch,
    undo,
};
use crate::store::{Result, sled::table::Table};

const BATCH_CELLS: usize = 256;

pub fn salvage(damaged: &Path, new: &Path) -> Result<()> {
    let (damaged, new) = (Directory::lock(damaged)?, Directory::lock(new)?);
    let mut remains = Remains::find(&damaged)?;
    let manifest = remains.cell(manifest::NAME)?.and_then(|cell| Manifest::from_bytes(&cell).ok());
    let last_batch = manifest.map_or(0, |manifest| manifest.point.batch);
    // The next batch is unfinished, unless it was acknowledged and only its manifest is lost.
    if damaged.read_marker().ok().flatten().is_none_or(|marked| marked.batch <= last_batch) {
        remains.overlay = overwritten_by(last_batch + 1, &remains)?;
    }
    // Unless the journal is stale, it has the latest writes, even if sled has lost earlier ones.
    if let Some(journal) = Journal::parse(&damaged.read_journal()?)
        && journal.manifest.point.batch >= last_batch
    {
        remains.overlay.extend(journal.changes);
    }

    let (mut target, mut writes) = (Database::open(&new)?, Changes::new());
    for name in remains.names(&[HEAD]) {
        if let Ok(Some(value)) = usable_value(&remains, &name[1..]) {
            writes.extend(entry::split(&name[1..], &value)?);
        }
        if writes.len() >= BATCH_CELLS {
            target.commit(Batch::of(std::mem::take(&mut writes)))?;
        }
    }
    target.commit(Batch::of(writes))
}

fn overwritten_by(batch: u64, remains: &Remains) -> Result<Changes> {
    let mut cells = Changes::new();
    for name in remains.names(undo::PREFIX) {
        cells.extend(undo::overwritten_by(batch, &remains.cell(name)?.unwrap_or_default()).unwrap_or_default());
    }
    Ok(cells)
}

/// The value under `key`, unless it is an event whose payload is lost.
fn usable_value(source: &impl Read, key: &[u8]) -> Result<Option<Bytes>> {
    match key.strip_prefix(&[Table::Events as u8]) {
        Some(id) if source.get(&Table::Payloads.key(&[id]))?.is_none() => Ok(None),
        _ => source.get(key),
    }
}
