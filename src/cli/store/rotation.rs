//! Removes old backups, since the image has no shell to do it.

use std::{
    fs::{self, File},
    io::{self, Read},
    num::NonZeroUsize,
    path::Path,
};

use crate::cli::{CliError, Result};

const EXPORT_START: [u8; 19] = *b"{\"oncegate_export\":";

/// `verified` always stays, and counts as one. A file that is not an export is left alone.
pub fn keep_newest(verified: &Path, count: NonZeroUsize) -> Result {
    let remove_old = || {
        let verified = verified.canonicalize()?;
        let mut others = Vec::new();
        for entry in fs::read_dir(verified.parent().unwrap_or(&verified))? {
            let (path, metadata) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
            if path != verified && metadata.is_file() && path.extension() == verified.extension() && is_export(&path) {
                others.push((metadata.modified()?, path));
            }
        }
        others.sort();
        others.iter().rev().skip(count.get() - 1).try_for_each(|(_, path)| fs::remove_file(path))
    };
    remove_old().map_err(|error: io::Error| CliError::Other(format!("cannot remove the old exports: {error}")))
}

fn is_export(path: &Path) -> bool {
    let mut start = [0; EXPORT_START.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == EXPORT_START
}
