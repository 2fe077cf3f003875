//! Gives space back to a volume that is running out. sled reuses its file, but hardly ever shrinks it.
//!
//! The cells are copied to a new sled database, which then changes places with the old one in a single step.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::fs::MetadataExt,
    path::PathBuf,
};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::{
    Changes,
    database::{Database, open_sled},
    directory::Directory,
    tree::CellTree,
};
use crate::store::{Result, Room};

/// A copy takes up to this many times the size of its cells, since sled rewrites a page as it fills.
const COPY_FACTOR: u64 = 6;
const CELLS_PER_FLUSH: usize = 1024;

/// Whether the volume is running out, a copy would fit, and it would take half the space or less.
pub fn is_due(database: &Database, directory: &Directory, room: Room) -> bool {
    let copy = database.bytes * COPY_FACTOR + room.reserve() / 8;
    let used = || directory.sled().join("db").metadata().map_or(0, |file| file.blocks() * 512);
    room.is_low() && copy < room.free && 2 * copy < used()
}

/// Once this has succeeded, `database` is no longer the store, and must take no write.
pub fn replace_with_copy(database: &Database, directory: &Directory) -> Result<()> {
    let path = copy_path(directory);
    let sled = open_sled(&path)?;
    let copy = CellTree((*sled).clone());
    let mut cells = database.tree().range(&[], &[u8::MAX]).peekable();
    while cells.peek().is_some() {
        for cell in cells.by_ref().take(CELLS_PER_FLUSH) {
            let (name, cell) = cell?;
            copy.apply(&Changes::from([(name.to_vec(), Some(cell))]))?;
        }
        sled.flush()?;
    }
    drop((copy, sled));
    for file in fs::read_dir(&path)? {
        File::open(file?.path())?.sync_all()?;
    }
    File::open(&path)?.sync_all()?;
    Ok(renameat_with(CWD, &path, CWD, directory.sled(), RenameFlags::EXCHANGE).map_err(io::Error::from)?)
}

/// Removes a copy that was not finished, or the old database once they have changed places.
pub fn remove_copy(directory: &Directory) -> Result<()> {
    // The exchange must be on the disk before the old files are gone.
    File::open(directory.path())?.sync_all()?;
    match fs::remove_dir_all(copy_path(directory)) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

fn copy_path(directory: &Directory) -> PathBuf {
    directory.path().join("sled.copy")
}
