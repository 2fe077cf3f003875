//! An ordered map with transactions, built on sled so that it survives a power cut and notices damage.
//!
//! An *entry* is a key and a value as the caller sees them. sled holds *cells*: one or more for each entry.
//! A *batch* is the transactions that are committed together, with one flush. [`database`] shows how.

mod changes;
mod compaction;
mod database;
mod directory;
mod entry;
mod gaps;
mod journal;
mod known_keys;
mod log;
mod manifest;
mod remains;
mod salvage;
mod snapshot;
mod sync;
#[cfg(test)]
mod tests;
mod transaction;
mod tree;
mod undo;
mod writer;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    sync::Arc,
};

use changes::Changes;
pub use entry::{Head, Read};
use snapshot::LatestSnapshot;
pub use snapshot::Snapshot;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
pub use transaction::Transaction;
use writer::{Writer, WriterMessage};

use crate::store::{OpenError, Result, StoreError};

/// For the fuzz targets.
#[cfg(any(test, fuzzing))]
pub mod parsers {
    pub use super::{
        Read,
        changes::{decode as decode_changes, encode as encode_change},
        database::SEGMENT_BYTES,
        directory::Directory,
        gaps::check as check_gaps,
        journal::Journal,
        manifest::Manifest,
        remains::Remains,
        undo::overwritten_by,
    };
}

/// Callers of `write` wait once this many transactions are queued.
const QUEUE: usize = 1024;
pub const OPENING: &str = "the store is still being checked";

pub struct Disk {
    latest: Arc<LatestSnapshot>,
    queue: mpsc::Sender<WriterMessage>,
    /// Cancelled once the writer has tried to open the store.
    first_attempt: CancellationToken,
}

impl Disk {
    pub async fn open(directory: &Path) -> Result<Self> {
        let disk = Self::start(directory)?;
        let Err(OpenError::Away(error) | OpenError::Mistake(error)) = disk.opened().await else { return Ok(disk) };
        disk.close().await;
        Err(error)
    }

    /// Returns at once, while the writer opens and checks the store.
    pub fn start(directory: &Path) -> Result<Self> {
        let latest = Arc::new(LatestSnapshot::new(Err(StoreError::Unavailable(OPENING.into()))));
        let ((queue, messages), first_attempt) = (mpsc::channel(QUEUE), CancellationToken::new());
        let (writer, attempt) = (Writer::new(directory, latest.clone()), first_attempt.clone().drop_guard());
        std::thread::Builder::new()
            .name("store-writer".into())
            .spawn(move || writer.run(messages, attempt))
            .map_err(|error| StoreError::Unavailable(format!("the store's writer cannot start: {error}")))?;
        Ok(Self { latest, queue, first_attempt })
    }

    pub async fn opened(&self) -> std::result::Result<(), OpenError> {
        // sled passes an I/O error on as text only.
        const DISK_FAULTS: [&str; 4] = ["No space left", "uota exceeded", "File too large", "Input/output error"];
        self.first_attempt.cancelled().await;
        self.latest.get().map(drop).map_err(|error| match &error {
            StoreError::Unavailable(cause) if !DISK_FAULTS.iter().any(|fault| cause.contains(fault)) => {
                OpenError::Mistake(error)
            }
            _ => OpenError::Away(error),
        })
    }

    /// Whether a gate has ever used this directory.
    pub fn exists(directory: &Path) -> bool {
        directory::has_store(directory)
    }

    pub fn is_in_use(directory: &Path) -> bool {
        directory::is_locked(directory)
    }

    pub async fn salvage(damaged: &Path, new: &Path) -> Result<()> {
        let (damaged, new) = (damaged.to_owned(), new.to_owned());
        blocking(move || salvage::salvage(&damaged, &new)).await
    }

    /// Reads a few entries on this thread, all as they stood after one batch.
    pub fn read<T>(&self, read: impl FnOnce(&Snapshot) -> Result<T>) -> Result<T> {
        let snapshot = self.latest.get()?;
        without_panic(|| read(&snapshot))
    }

    /// Like `read`, for more entries than an event loop should wait for.
    pub async fn read_blocking<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Snapshot) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let snapshot = self.latest.get()?;
        blocking(move || read(&snapshot)).await
    }

    /// Runs `change` alone, and returns once its writes are on stable storage. If it fails, none is made.
    pub async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, outcome) = oneshot::channel();
        // If the writer has ended, the message is dropped, and with it `reply`.
        drop(self.queue.send(WriterMessage::write(change, reply)).await);
        outcome.await.unwrap_or_else(|_| Err(self.latest.get().err().unwrap_or_else(closed)))
    }

    pub async fn close(&self) {
        let (released, wait) = oneshot::channel();
        if self.queue.send(WriterMessage::Close(released)).await.is_ok() {
            wait.await.ok();
        }
    }
}

fn closed() -> StoreError {
    StoreError::Unavailable("the store is closed".into())
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(|| without_panic(work)).await.map_err(|_| closed())?
}

/// Turns a panic into an error, since sled panics on many kinds of damage to its files.
fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        let start: String = message.unwrap_or("no reason given").chars().take(200).collect();
        Err(StoreError::Damaged(format!("sled cannot make sense of its files ({start})")))
    })
}

impl From<sled::Error> for StoreError {
    fn from(error: sled::Error) -> Self {
        use std::io::ErrorKind::{InvalidData, UnexpectedEof};
        match error {
            sled::Error::Io(error) if !matches!(error.kind(), InvalidData | UnexpectedEof) => {
                // sled copies an I/O error as its `Debug` text, which has the system's message in quotes.
                let text = error.to_string();
                let message =
                    text.split_once("message: \"").map_or(&*text, |(_, rest)| rest.trim_end_matches(['"', ' ', '}']));
                Self::Unavailable(format!("the store's files cannot be used: {message}"))
            }
            sled::Error::Corruption { .. } => Self::Damaged("part of sled's files fails its checksum".into()),
            error => Self::Damaged(format!("sled cannot make sense of its files ({error})")),
        }
    }
}
