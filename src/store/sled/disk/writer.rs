//! The one thread that writes. It runs every waiting transaction, syncs once, and only then answers them.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::{
    mpsc::{Receiver, error::TryRecvError},
    oneshot,
};

use super::{Transaction, batch::Batch, closed, directory::Directory, snapshot::Latest, volume::Volume, without_panic};
use crate::store::{Result, StoreError};

const BATCH_TRANSACTIONS: usize = 512;
const BATCH_BYTES: usize = 4 << 20;
/// A sync costs the same however few writes share it. So after a batch of this many, the next one gathers for `PACE`.
const CROWDED: usize = 3;
const PACE: Duration = Duration::from_millis(2);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Tells a transaction's caller how it ended, given how the sync did.
type Answer = Box<dyn FnOnce(Result<()>)>;

pub enum Message {
    Write(Box<dyn FnOnce(&mut Transaction) -> Answer + Send>),
    /// The sender is dropped once the directory is free.
    Close(oneshot::Sender<()>),
}

impl Message {
    pub fn write<T: Send + 'static>(
        change: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
        reply: oneshot::Sender<Result<T>>,
    ) -> Self {
        Self::Write(Box::new(move |transaction| {
            let outcome = without_panic(|| change(transaction));
            if outcome.is_err() {
                transaction.abandon();
            }
            Box::new(move |synced| drop(reply.send(synced.and(outcome))))
        }))
    }
}

pub struct Writer {
    volume: Option<Volume>,
    latest: Arc<Latest>,
    directory: Directory,
    next_batch_at: Instant,
}

/// The writer is to stop, and perhaps someone waits for that.
struct Stop(Option<oneshot::Sender<()>>);

impl Writer {
    pub fn open(path: &Path) -> Result<Self> {
        let directory = Directory::lock(path).map_err(|error| explain(path, error))?;
        let volume = open_volume(&directory)?;
        Ok(Self {
            latest: Arc::new(Latest::new(volume.snapshot())),
            volume: Some(volume),
            directory,
            next_batch_at: Instant::now(),
        })
    }

    pub fn latest(&self) -> Arc<Latest> {
        self.latest.clone()
    }

    pub fn run(mut self, mut messages: Receiver<Message>) {
        let Stop(waiter) = loop {
            let stop = if self.volume.is_some() { self.write_batch(&mut messages) } else { self.reopen(&mut messages) };
            if let Some(stop) = stop {
                break stop;
            }
        };
        self.with_volume(Volume::finish).ok();
        self.shut(closed());
        drop((self, messages));
        drop(waiter);
    }

    fn write_batch(&mut self, messages: &mut Receiver<Message>) -> Option<Stop> {
        let volume = self.volume.as_ref()?;
        let (mut batch, mut answers, mut bytes) = (Batch::default(), Vec::new(), 0);
        let mut next = messages.blocking_recv();
        std::thread::sleep(self.next_batch_at.saturating_duration_since(Instant::now()));
        let stop = loop {
            let change = match next {
                Some(Message::Write(change)) => change,
                Some(Message::Close(waiter)) => break Some(Stop(Some(waiter))),
                None => break answers.is_empty().then_some(Stop(None)),
            };
            let mut transaction = Transaction::new(volume, &batch);
            answers.push(change(&mut transaction));
            let writes = transaction.into_writes();
            bytes += writes.values().flatten().map(|cell| cell.len()).sum::<usize>();
            batch.writes.extend(writes);
            let has_room = answers.len() < BATCH_TRANSACTIONS && bytes < BATCH_BYTES;
            next = if has_room { messages.try_recv().ok() } else { None };
        };
        self.next_batch_at = Instant::now() + if answers.len() >= CROWDED { PACE } else { Duration::ZERO };
        let synced = self.with_volume(|volume| volume.commit(batch));
        answers.into_iter().for_each(|answer| answer(synced.clone()));
        self.with_volume(Volume::tidy).ok();
        stop
    }

    /// Shows readers the result of `write`, or closes the store if it fails.
    fn with_volume(&mut self, write: impl FnOnce(&mut Volume) -> Result<()>) -> Result<()> {
        let volume = self.volume.as_mut().ok_or_else(closed)?;
        let written = without_panic(|| write(volume));
        match &written {
            Ok(()) => self.latest.set(Ok(volume.snapshot())),
            Err(error) => {
                tracing::error!(%error, "a write to the store failed; it is closed until it can be opened again");
                self.shut(error.clone());
                self.directory.drop_cached_pages();
            }
        }
        written
    }

    /// After one failed write, such as on a full disk, sled fails for good until it is opened again.
    fn reopen(&mut self, messages: &mut Receiver<Message>) -> Option<Stop> {
        let (mut pause, mut last_try) = (FIRST_PAUSE, Instant::now());
        while self.volume.is_none() {
            match messages.try_recv() {
                Ok(Message::Write(refused)) => drop(refused),
                Ok(Message::Close(waiter)) => return Some(Stop(Some(waiter))),
                Err(TryRecvError::Disconnected) => return Some(Stop(None)),
                Err(TryRecvError::Empty) => std::thread::sleep(Duration::from_millis(10)),
            }
            if last_try.elapsed() < pause {
                continue;
            }
            match open_volume(&self.directory) {
                Ok(volume) => {
                    tracing::info!("the store is open again");
                    self.latest.set(Ok(volume.snapshot()));
                    self.volume = Some(volume);
                }
                Err(error) => {
                    tracing::error!(%error, "the store is still closed");
                    self.latest.set(Err(error));
                }
            }
            (pause, last_try) = (LONGEST_PAUSE.min(2 * pause), Instant::now());
        }
        None
    }

    fn shut(&mut self, reason: StoreError) {
        let volume = self.volume.take();
        // sled unwraps a last sync as it is dropped.
        without_panic(|| {
            self.latest.set(Err(reason));
            drop(volume);
            Ok(())
        })
        .ok();
    }
}

fn open_volume(directory: &Directory) -> Result<Volume> {
    let opened = without_panic(|| Volume::open(directory));
    opened.inspect_err(|_| directory.drop_cached_pages()).map_err(|error| explain(directory.path(), error))
}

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
