//! Commits a batch by copying the whole store, which gives space back to a volume that is running out.
//!
//! sled reuses its file, but hardly ever shrinks it, and even its deletions make it grow. So the cells that remain after
//! the batch go to a new sled database, which then changes places with the old one in a single step.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::PathBuf,
};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::{
    Changes,
    database::{Database, open_sled},
    directory::Directory,
    entry::HEAD,
    manifest::{CommitPoint, ContentDigest, Manifest},
    tree::CellTree,
};
use crate::store::{Result, StoreError};

const CELLS_PER_FLUSH: u64 = 1024;

/// Once this has succeeded, `database` is no longer the store, and must take no write.
pub fn replace_with_copy(database: &Database, changes: &Changes, directory: &Directory) -> Result<()> {
    remove_copy(directory)?;
    let path = copy_path(directory);
    let sled = open_sled(&path)?;
    let (copy, before) = (CellTree((*sled).clone()), database.manifest());
    let (mut read, mut contents) = (ContentDigest::default(), ContentDigest::default());
    let mut write = |name: &[u8], cell: sled::IVec| -> Result<()> {
        contents.replace(name, None, Some(&cell));
        copy.apply(&Changes::from([(name.to_vec(), Some(cell))]))?;
        if contents.cells % CELLS_PER_FLUSH == 0 {
            sled.flush()?;
        }
        Ok(())
    };
    for cell in database.tree().range(&[HEAD], &[u8::MAX]) {
        let (name, cell) = cell?;
        read.replace(&name, None, Some(&cell));
        if !changes.contains_key(&*name) {
            write(&name, cell)?;
        }
    }
    if read != before.contents {
        return Err(StoreError::Damaged("its values do not match their digest".into()));
    }
    for (name, cell) in changes {
        cell.iter().try_for_each(|cell| write(name, cell.clone()))?;
    }
    Manifest { point: CommitPoint { batch: before.point.batch + 1, ..before.point }, contents }.write(&sled)?;
    sled.flush()?;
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
