//! Group commit. One thread runs all waiting transactions, commits them as a batch, and only then tells their callers.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::{
    mpsc::{Receiver, error::TryRecvError},
    oneshot,
};

use super::{
    Transaction, closed, database::Database, directory::Directory, snapshot::LatestSnapshot, transaction::Batch,
    without_panic,
};
use crate::store::{Result, StoreError};

const BATCH_TRANSACTIONS: usize = 512;
const BATCH_BYTES: usize = 4 << 20;
/// A sync costs the same however few writes share it. So after a batch of at least this many transactions, the writer
/// waits for `GATHER_TIME` to let the next batch fill.
const BUSY_BATCH: usize = 3;
const GATHER_TIME: Duration = Duration::from_millis(2);
const FIRST_REOPEN_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_REOPEN_PAUSE: Duration = Duration::from_secs(5);

/// Takes the result of the commit, and gives a transaction's caller its own result.
type Completion = Box<dyn FnOnce(Result<()>)>;

pub enum WriterMessage {
    Write(Box<dyn FnOnce(&mut Transaction) -> Completion + Send>),
    /// The writer drops the sender once it has unlocked the directory.
    Close(oneshot::Sender<()>),
}

impl WriterMessage {
    pub fn write<T: Send + 'static>(
        change: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
        reply: oneshot::Sender<Result<T>>,
    ) -> Self {
        Self::Write(Box::new(move |transaction| {
            let outcome = without_panic(|| change(transaction));
            if outcome.is_err() {
                transaction.abandon();
            }
            Box::new(move |committed| drop(reply.send(committed.and(outcome))))
        }))
    }
}

pub struct Writer {
    database: Option<Database>,
    latest: Arc<LatestSnapshot>,
    directory: Directory,
    next_batch_at: Instant,
}

/// Tells the writer to stop. It holds the sender of a `Close` message, if that was the cause.
struct Stop(Option<oneshot::Sender<()>>);

impl Writer {
    pub fn open(path: &Path) -> Result<Self> {
        let directory = Directory::lock(path).map_err(|error| explain(path, error))?;
        let database = open_database(&directory)?;
        Ok(Self {
            latest: Arc::new(LatestSnapshot::new(database.snapshot())),
            database: Some(database),
            directory,
            next_batch_at: Instant::now(),
        })
    }

    pub fn latest(&self) -> Arc<LatestSnapshot> {
        self.latest.clone()
    }

    pub fn run(mut self, mut messages: Receiver<WriterMessage>) {
        let Stop(waiter) = loop {
            let stop =
                if self.database.is_some() { self.write_batch(&mut messages) } else { self.reopen(&mut messages) };
            if let Some(stop) = stop {
                break stop;
            }
        };
        self.close(closed());
        drop((self, messages));
        drop(waiter);
    }

    fn write_batch(&mut self, messages: &mut Receiver<WriterMessage>) -> Option<Stop> {
        let database = self.database.as_ref()?;
        let (mut batch, mut completions, mut bytes) = (Batch::default(), Vec::new(), 0);
        let mut next = messages.blocking_recv();
        std::thread::sleep(self.next_batch_at.saturating_duration_since(Instant::now()));
        let stop = loop {
            let change = match next {
                Some(WriterMessage::Write(change)) => change,
                Some(WriterMessage::Close(waiter)) => break Some(Stop(Some(waiter))),
                // No first message means that the `Disk` was dropped.
                None if completions.is_empty() => break Some(Stop(None)),
                None => break None,
            };
            let mut transaction = Transaction::new(database, &batch);
            completions.push(change(&mut transaction));
            let writes = transaction.into_writes();
            bytes += writes.values().flatten().map(|cell| cell.len()).sum::<usize>();
            batch.writes.extend(writes);
            let has_room = completions.len() < BATCH_TRANSACTIONS && bytes < BATCH_BYTES;
            next = if has_room { messages.try_recv().ok() } else { None };
        };
        self.next_batch_at =
            Instant::now() + if completions.len() >= BUSY_BATCH { GATHER_TIME } else { Duration::ZERO };
        let committed = self.commit(batch);
        for complete in completions {
            complete(committed.clone());
        }
        stop
    }

    /// Commits the batch and shows it to readers, or closes the store if that fails.
    fn commit(&mut self, batch: Batch) -> Result<()> {
        let database = self.database.as_mut().ok_or_else(closed)?;
        let written = without_panic(|| database.commit(batch));
        match &written {
            Ok(()) => self.latest.set(Ok(database.snapshot())),
            Err(error) => {
                tracing::error!(%error, "a write to the store failed; it is closed until it can be opened again");
                self.close(error.clone());
                self.directory.drop_cached_pages();
            }
        }
        written
    }

    /// After one failed write, such as on a full disk, every call to sled fails until it is opened again.
    fn reopen(&mut self, messages: &mut Receiver<WriterMessage>) -> Option<Stop> {
        let (mut pause, mut last_try) = (FIRST_REOPEN_PAUSE, Instant::now());
        while self.database.is_none() {
            match messages.try_recv() {
                Ok(WriterMessage::Write(refused)) => drop(refused),
                Ok(WriterMessage::Close(waiter)) => return Some(Stop(Some(waiter))),
                Err(TryRecvError::Disconnected) => return Some(Stop(None)),
                Err(TryRecvError::Empty) => std::thread::sleep(Duration::from_millis(10)),
            }
            if last_try.elapsed() < pause {
                continue;
            }
            match open_database(&self.directory) {
                Ok(database) => {
                    tracing::info!("the store is open again");
                    self.latest.set(Ok(database.snapshot()));
                    self.database = Some(database);
                }
                Err(error) => {
                    tracing::error!(%error, "the store is still closed");
                    self.latest.set(Err(error));
                }
            }
            (pause, last_try) = (LONGEST_REOPEN_PAUSE.min(2 * pause), Instant::now());
        }
        None
    }

    fn close(&mut self, reason: StoreError) {
        let database = self.database.take();
        // sled syncs once more as it is dropped, and panics if that fails.
        without_panic(|| {
            self.latest.set(Err(reason));
            drop(database);
            Ok(())
        })
        .ok();
    }
}

fn open_database(directory: &Directory) -> Result<Database> {
    let opened = without_panic(|| Database::open(directory));
    opened.inspect_err(|_| directory.drop_cached_pages()).map_err(|error| explain(directory.path(), error))
}

/// Adds the path, and what the operator can do, to an error from opening the store.
fn explain(path: &Path, error: StoreError) -> StoreError {
    let path = path.display();
    match error {
        StoreError::Unavailable(cause) => {
            StoreError::Unavailable(format!("the store in {path} cannot be opened: {cause}"))
        }
        StoreError::Damaged(cause) => StoreError::Damaged(format!(
            "the store in {path} is damaged: {cause}. Serving from it could create duplicates. Move it aside, then \
             restore a backup with `oncegate store import`, or import what `oncegate store export --salvage` can \
             still read from it, or start empty. A key that the new store lacks is created again by a repeat, \
             unless its route has a lookup with `before_create`"
        )),
    }
}
