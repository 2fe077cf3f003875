//! Group commit. One thread runs all waiting transactions, commits them as a batch, and only then tells their callers.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use tokio::sync::{
    mpsc::{Receiver, error::TryRecvError},
    oneshot,
};
use tokio_util::sync::DropGuard;

use super::{
    Snapshot, Transaction, closed, compaction, database::Database, directory::Directory, snapshot::LatestSnapshot,
    transaction::Batch, without_panic,
};
use crate::store::{Result, Room, StoreError};

const BATCH_TRANSACTIONS: usize = 512;
const BATCH_BYTES: usize = 4 << 20;
/// A sync costs the same however few writes share it. So after a batch of at least this many transactions, the writer
/// waits to let the next batch fill: a little for each of them, up to a limit.
const BUSY_BATCH: usize = 3;
const GATHER_TIME_EACH: Duration = Duration::from_micros(300);
const LONGEST_GATHER_TIME: Duration = Duration::from_millis(4);
/// Opening even a nearly empty store has failed with 9 MiB left.
const ROOM_TO_OPEN: u64 = 16 << 20;
const WARNING_INTERVAL: Duration = Duration::from_secs(600);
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
    path: PathBuf,
    database: Option<Database>,
    directory: Option<Directory>,
    /// The files that were opened. `None` until the store has first been open.
    file_ids: Option<[u64; 2]>,
    latest: Arc<LatestSnapshot>,
    next_batch_at: Instant,
    next_warning_at: Instant,
}

/// Tells the writer to stop. It holds the sender of a `Close` message, if that was the cause.
struct Stop(Option<oneshot::Sender<()>>);

impl Writer {
    pub fn new(path: &Path, latest: Arc<LatestSnapshot>) -> Self {
        let now = Instant::now();
        Self {
            path: path.to_owned(),
            database: None,
            directory: None,
            file_ids: None,
            latest,
            next_batch_at: now,
            next_warning_at: now,
        }
    }

    pub fn run(mut self, mut messages: Receiver<WriterMessage>, first_attempt: DropGuard) {
        if let Err(StoreError::Damaged(_)) = self.open() {
            // This unlocks the directory, so that it can be salvaged while the gate serves the site.
            drop(self);
            return;
        }
        drop(first_attempt);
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

    /// Shows readers the result, whichever it is.
    fn open(&mut self) -> Result<()> {
        let opened = self.check_files().and_then(|()| self.open_database().map_err(|error| explain(&self.path, error)));
        self.show(opened.as_ref().map(Database::snapshot).map_err(Clone::clone));
        self.database = Some(opened?);
        Ok(())
    }

    fn open_database(&mut self) -> Result<Database> {
        let directory = self.directory.take().map_or_else(|| Directory::lock(&self.path), Ok)?;
        let directory = self.directory.insert(directory);
        let database = without_panic(|| Database::open(directory)).inspect_err(|_| directory.drop_cached_pages())?;
        self.file_ids = directory.file_ids()?;
        Ok(database)
    }

    /// Open files can be written long after they were deleted, and the next start would know nothing of that.
    fn check_files(&self) -> Result<()> {
        match &self.directory {
            Some(directory) if self.file_ids.is_some() && directory.file_ids()? != self.file_ids => {
                Err(StoreError::Damaged(format!(
                    "the files in {} were deleted or replaced under the running gate, so guarded writes are refused. \
                     Before you restart it, save its keys with `oncegate store export --admin ADDRESS FILE`, and \
                     import them afterwards",
                    self.path.display()
                )))
            }
            _ => Ok(()),
        }
    }

    fn measure_room(&mut self) -> Option<Room> {
        let (room, now) = (Room::at(&self.path).ok()?, Instant::now());
        if room.is_low() && now >= self.next_warning_at {
            self.next_warning_at = now + WARNING_INTERVAL;
            let (free, reserve) = (ByteSize(room.free), ByteSize(room.reserve()));
            tracing::warn!("the store's volume has {free} left, and below {reserve} new keys are refused; grow it");
        }
        Some(room)
    }

    /// If the copy fails, the store stays open and as it was.
    fn commit_by_copy(&mut self, batch: &Batch) -> Result<()> {
        let (database, directory) = self.database.as_ref().zip(self.directory.as_ref()).ok_or_else(closed)?;
        without_panic(|| compaction::replace_with_copy(database, &batch.writes, directory))
            .inspect_err(|_| drop(compaction::remove_copy(directory)))?;
        self.file_ids = directory.file_ids().ok().flatten().or(self.file_ids);
        // Readers keep the old snapshot until the copy is open, unless opening it needs the room that the old file holds.
        if Room::at(&self.path).is_ok_and(|room| room.free < ROOM_TO_OPEN.max(room.reserve() / 2)) {
            self.show(Err(StoreError::Unavailable("the store is being rewritten".into())));
        }
        self.drop_database();
        self.open().inspect(|()| tracing::info!("the store was rewritten, to give space back to its volume"))
    }

    fn write_batch(&mut self, messages: &mut Receiver<WriterMessage>) -> Option<Stop> {
        let (mut batch, mut completions, mut bytes) = (Batch::default(), Vec::new(), 0);
        let mut next = messages.blocking_recv();
        std::thread::sleep(self.next_batch_at.saturating_duration_since(Instant::now()));
        let in_place = self.check_files();
        let room = if in_place.is_ok() { self.measure_room() } else { None };
        let stop = loop {
            let change = match next {
                Some(WriterMessage::Write(change)) => change,
                Some(WriterMessage::Close(waiter)) => break Some(Stop(Some(waiter))),
                // No first message means that the `Disk` was dropped.
                None if completions.is_empty() => break Some(Stop(None)),
                None => break None,
            };
            let mut transaction = Transaction::new(self.database.as_ref()?, &batch, room);
            completions.push(change(&mut transaction));
            let writes = transaction.into_writes();
            bytes += writes.values().flatten().map(|cell| cell.len()).sum::<usize>();
            batch.writes.extend(writes);
            let has_room = completions.len() < BATCH_TRANSACTIONS && bytes < BATCH_BYTES;
            next = if has_room { messages.try_recv().ok() } else { None };
        };
        self.next_batch_at = Instant::now() + gather_time(completions.len());
        let committed = in_place.and_then(|()| self.commit(batch));
        for complete in completions {
            complete(committed.clone());
        }
        stop
    }

    /// Commits the batch and shows it to readers, or closes the store if that fails.
    fn commit(&mut self, batch: Batch) -> Result<()> {
        if batch.is_by_copy.get() {
            return self.commit_by_copy(&batch);
        }
        let database = self.database.as_mut().ok_or_else(closed)?;
        let written = without_panic(|| database.commit(batch));
        match &written {
            Ok(()) => self.latest.set(Ok(database.snapshot())),
            Err(error) => {
                tracing::error!(%error, "a write to the store failed; it is closed until it can be opened again");
                self.close(error.clone());
                self.directory.iter().for_each(Directory::drop_cached_pages);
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
            match self.open() {
                Ok(()) => tracing::info!("the store is open again"),
                Err(error) => tracing::error!(%error, "the store is still closed"),
            }
            (pause, last_try) = (LONGEST_REOPEN_PAUSE.min(2 * pause), Instant::now());
        }
        None
    }

    fn close(&mut self, reason: StoreError) {
        self.show(Err(reason));
        self.drop_database();
    }

    /// The old snapshot may be sled's last handle. sled syncs as that is dropped, and panics if the sync fails.
    fn show(&self, snapshot: Result<Arc<Snapshot>>) {
        catch_unwind(AssertUnwindSafe(|| self.latest.set(snapshot))).ok();
    }

    fn drop_database(&mut self) {
        let database = self.database.take();
        catch_unwind(AssertUnwindSafe(|| drop(database))).ok();
    }
}

fn gather_time(last_batch: usize) -> Duration {
    if last_batch < BUSY_BATCH { Duration::ZERO } else { LONGEST_GATHER_TIME.min(GATHER_TIME_EACH * last_batch as u32) }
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
             still read from it, or start empty, and restart the gate. A key that the new store lacks is created again by a repeat, \
             unless its route has a lookup with `before_create`"
        )),
    }
}
