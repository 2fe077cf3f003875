//! The data directory: `lock`, `witness`, `journal`, and sled's own files in `sled/`.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use super::summary::Mark;
use crate::store::{Result, StoreError};

pub struct Directory {
    path: PathBuf,
    _lock: File,
}

/// Keeps the last acknowledged batch outside sled's files. Without it, a store that has fallen back to
/// an earlier state would look whole.
pub struct Witness(File);

pub fn has_store(path: &Path) -> bool {
    // Without the right to look, opening it gives the better message.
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

    pub fn sled(&self) -> PathBuf {
        self.path.join("sled")
    }

    /// Only its owner may read it, since it holds the CMS's answers.
    pub fn journal(&self) -> Result<File> {
        let mut options = File::options();
        Ok(options.read(true).write(true).create(true).truncate(false).mode(0o600).open(self.path.join("journal"))?)
    }

    /// A kill during start-up leaves these behind, and sled then refuses to open.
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
            // A directory above that we cannot read or sync is not one that we made.
            let synced = File::open(directory).and_then(|directory| directory.sync_all());
            if directory.ends_with("sled") {
                synced?;
            }
        }
        Ok(())
    }

    /// After a failed sync, Linux goes on showing pages that it will never write. The next opening must not believe them.
    pub fn drop_cached_pages(&self) {
        #[cfg(target_os = "linux")]
        for file in ["journal", "sled/db"].iter().flat_map(|name| File::open(self.path.join(name))) {
            let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
        }
    }

    pub fn witnessed(&self) -> Result<Option<Mark>> {
        let content = match fs::read(self.path.join("witness")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            content => content?,
        };
        let text = String::from_utf8_lossy(&content);
        let mut numbers = text.split(' ').skip(1).map(|field| u64::from_str_radix(field, 16).ok());
        let mark = numbers.next().flatten().zip(numbers.next().flatten()).map(|(store, batch)| Mark { store, batch });
        let intact = mark.filter(|&mark| line(mark) == text);
        intact.map(Some).ok_or_else(|| StoreError::Damaged("its witness file cannot be read".into()))
    }

    pub fn new_witness(&self, mark: Mark) -> Result<Witness> {
        let draft = self.path.join("witness.new");
        let witness = Witness(File::create(&draft)?);
        witness.record(mark)?;
        witness.0.sync_all()?;
        fs::rename(draft, self.path.join("witness"))?;
        File::open(&self.path)?.sync_all()?;
        Ok(witness)
    }
}

impl Witness {
    /// Needs no sync: it follows the journal's, so after a power cut it can only be behind.
    pub fn record(&self, mark: Mark) -> Result<()> {
        Ok(self.0.write_all_at(line(mark).as_bytes(), 0)?)
    }
}

fn line(mark: Mark) -> String {
    let fields = format!("oncegate-witness-1 {:016x} {:016x}", mark.store, mark.batch);
    format!("{fields} {:08x}\n", crc32fast::hash(fields.as_bytes()))
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}
