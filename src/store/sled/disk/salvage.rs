//! Copies what can still be read of a damaged store into a new one.

use std::{ffi::OsStr, fs, path::Path};

use bytes::Bytes;
use sled::{Db, IVec, Tree};

use super::{
    Changes, Read,
    base::Base,
    batch::Batch,
    directory::Directory,
    entry::{self, HEAD, TAIL},
    journal::Batches,
    layers::Layers,
    summary::Summary,
    undo,
    volume::{Volume, open_sled},
    without_panic,
};
use crate::store::{Result, sled::table::Table};

const BATCH_CELLS: usize = 256;

pub fn salvage(damaged: &Path, new: &Path) -> Result<()> {
    let (damaged, new) = (Directory::lock(damaged)?, Directory::lock(new)?);
    let source = open_copy(&damaged, &new.path().join("all"), |name| name != "conf")
        // Without its snapshot, sled reads its log from the start and stops at the damage.
        .or_else(|_| open_copy(&damaged, &new.path().join("log"), |name| name == "db"))?;
    let mut target = Volume::open(&new)?;
    let base = Base((*source).clone());
    let reached = without_panic(|| Summary::read(&source)).ok().flatten().map(|summary| summary.mark.batch);
    without_panic(|| reached.map_or(Ok(()), |batch| undo::roll_back(&base, batch + 1))).ok();
    // Whatever sled has lost in between, these are the latest writes.
    let journaled = Batches::in_file(damaged.journal()?)?.filter(|batches| Some(batches.summary.mark.batch) >= reached);
    let recent = journaled.map(|batches| batches.changes).unwrap_or_default();
    let recent_heads: Vec<IVec> =
        recent.keys().filter(|name| name.starts_with(&[HEAD])).map(|name| name[..].into()).collect();
    let (layers, mut batch) = (Layers::new(base, recent), Changes::new());
    for name in readable_heads(&source).chain(recent_heads) {
        if let Ok(Some(value)) = without_panic(|| usable(&layers, &name[1..])) {
            batch.extend(entry::split(&name[1..], &value)?);
        }
        if batch.len() >= BATCH_CELLS {
            target.commit(Batch::of(std::mem::take(&mut batch)))?;
            target.tidy()?;
        }
    }
    target.commit(Batch::of(batch))
}

/// sled writes to the files that it opens, and makes a new `conf` if there is none.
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

/// An event is of no use without its payload.
fn usable(source: &impl Read, key: &[u8]) -> Result<Option<Bytes>> {
    match key.strip_prefix(&[Table::Events as u8]) {
        Some(id) if source.get(&Table::Payloads.key(&[id]))?.is_none() => Ok(None),
        _ => source.get(key),
    }
}

/// A walk ends at the first page that cannot be read. Keys are hashes, so starting one at each value of their first
/// byte loses little more than that page.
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
