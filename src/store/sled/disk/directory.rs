//! The data directory: `lock`, the commit marker in `witness`, and sled's own files in `sled/`.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, FileExt, MetadataExt},
    path::{Path, PathBuf},
};

use super::manifest::CommitPoint;
use crate::store::{Result, StoreError};

pub struct Directory {
    path: PathBuf,
    _lock: File,
}

/// Records the last acknowledged batch outside sled's files. Without this file, a store that has fallen back to
/// an earlier state would look whole.
pub struct CommitMarker(File);

pub fn has_store(path: &Path) -> bool {
    // If the directory cannot be read, assume a store: the attempt to open it gives the clearer error.
    ["witness", "journal", "sled/db"].iter().any(|name| path.join(name).try_exists().unwrap_or(true))
}

pub fn is_locked(path: &Path) -> bool {
    File::open(path.join("lock")).is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

impl Directory {
    pub fn lock(path: &Path) -> Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path.join("sled"))?;
        let lock = File::options().create(true).append(true).open(path.join("lock"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), _lock: lock }),
            Err(TryLockError::Error(error)) => Err(error.into()),
            Err(TryLockError::WouldBlock) => Err(StoreError::Unavailable(
                "it is locked by another oncegate process. Stop that one, give this one a directory of its own, \
                 or let both share a PostgreSQL store"
                    .into(),
            )),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What tells the store's files from any others at the same paths. `None` if one of them is missing.
    pub fn file_ids(&self) -> io::Result<Option<[u64; 2]>> {
        let id = |name| self.path.join(name).metadata().map(|file| file.ino());
        match id("witness").and_then(|_| Ok([id("lock")?, id("sled/db")?])) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            ids => ids.map(Some),
        }
    }

    pub fn sled(&self) -> PathBuf {
        self.path.join("sled")
    }

    /// The content of a format 2 store's journal, or nothing if there is none.
    pub fn read_journal(&self) -> Result<Vec<u8>> {
        let path = self.path.join("journal");
        if !path.try_exists()? {
            return Ok(Vec::new());
        }
        // A gate that was killed may have left a frame unsynced, and sled must get nothing that could still be lost.
        File::open(&path)?.sync_data()?;
        Ok(fs::read(path)?)
    }

    pub fn remove_journal(&self) -> Result<()> {
        match fs::remove_file(self.path.join("journal")) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => Ok(removed.and_then(|()| File::open(&self.path)?.sync_all())?),
        }
    }

    /// A kill during start-up leaves `*.generating` files behind, and sled then refuses to open.
    pub fn remove_unfinished_snapshots(&self) -> Result<()> {
        for file in fs::read_dir(self.sled())? {
            let path = file?.path();
            if path.extension().is_some_and(|extension| extension == "generating") {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// sled does not sync the files and directories that it makes.
    pub fn sync(&self) -> Result<()> {
        for file in fs::read_dir(self.sled())? {
            File::open(file?.path())?.sync_all()?;
        }
        for directory in self.sled().canonicalize()?.ancestors() {
            // An ancestor that cannot be read or synced was not created by the gate, so its error is ignored.
            let synced = File::open(directory).and_then(|directory| directory.sync_all());
            if directory.ends_with("sled") {
                synced?;
            }
        }
        Ok(())
    }

    /// After a failed sync, Linux goes on showing pages that it will never write. Dropping them makes the next
    /// opening read what is really on the disk.
    pub fn drop_cached_pages(&self) {
        #[cfg(target_os = "linux")]
        for file in ["journal", "sled/db"].iter().flat_map(|name| File::open(self.path.join(name))) {
            let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
        }
    }

    pub fn read_marker(&self) -> Result<Option<CommitPoint>> {
        let content = match fs::read(self.path.join("witness")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            content => content?,
        };
        let text = String::from_utf8_lossy(&content);
        let mut numbers = text.split(' ').skip(1).map(|field| u64::from_str_radix(field, 16).ok());
        let point =
            numbers.next().flatten().zip(numbers.next().flatten()).map(|(store, batch)| CommitPoint { store, batch });
        // Formatting the numbers again checks the file's checksum.
        match point {
            Some(point) if marker_text(point) == text => Ok(Some(point)),
            _ => Err(StoreError::Damaged("its witness file cannot be read".into())),
        }
    }

    pub fn create_marker(&self, point: CommitPoint) -> Result<CommitMarker> {
        let draft = self.path.join("witness.new");
        let marker = CommitMarker(File::create(&draft)?);
        marker.record(point)?;
        marker.0.sync_all()?;
        fs::rename(draft, self.path.join("witness"))?;
        File::open(&self.path)?.sync_all()?;
        Ok(marker)
    }
}

impl CommitMarker {
    /// Needs no sync: it is written after sled's flush, so a power cut can only leave it behind, never ahead.
    pub fn record(&self, point: CommitPoint) -> Result<()> {
        Ok(self.0.write_all_at(marker_text(point).as_bytes(), 0)?)
    }
}

fn marker_text(point: CommitPoint) -> String {
    let fields = format!("oncegate-witness-1 {:016x} {:016x}", point.store, point.batch);
    format!("{fields} {:08x}\n", crc32fast::hash(fields.as_bytes()))
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}
