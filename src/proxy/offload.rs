//! Keeps work on a large body off the event loop, where every other request would wait for it.

use tokio::sync::{Semaphore, SemaphorePermit};

/// Parsing and hashing this much takes about half a millisecond.
const MIN_OFFLOADED_SIZE: usize = 256 << 10;

/// More threads at once would only multiply the memory that the work takes.
static BLOCKING_THREADS: Semaphore = Semaphore::const_new(2);

/// Where some work on a body will run.
pub enum Executor {
    EventLoop,
    BlockingThread { _permit: SemaphorePermit<'static> },
}

impl Executor {
    /// Waits for a free thread if the work may have to go through a large `size` in bytes.
    pub async fn for_size(size: usize) -> Self {
        if size < MIN_OFFLOADED_SIZE {
            return Self::EventLoop;
        }
        Self::BlockingThread { _permit: BLOCKING_THREADS.acquire().await.expect("the semaphore is never closed") }
    }

    pub async fn run<T: Send + 'static>(self, work: impl FnOnce() -> T + Send + 'static) -> T {
        match &self {
            Self::EventLoop => work(),
            Self::BlockingThread { .. } => {
                tokio::task::spawn_blocking(work).await.expect("the work on a body does not panic")
            }
        }
    }
}
