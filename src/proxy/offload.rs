//! Keeps work on a large body off the event loop, where every other request would wait for it.

use http::header::CONTENT_ENCODING;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{config::Size, request::Head};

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

    /// For a body of `size` bytes as it was sent. A compressed one may grow as far as `limit`.
    pub async fn for_body(head: &Head, size: usize, limit: Size) -> Self {
        Self::for_size(if head.headers.contains_key(CONTENT_ENCODING) { limit.0 } else { size }).await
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
