//! Keeps work on a large body off the event loop, where every other request would wait for it.

use tokio::sync::{Semaphore, SemaphorePermit};

/// Parsing and hashing this much takes about half a millisecond.
const LARGE: usize = 256 << 10;

/// More at once would only multiply the memory that the work takes.
static PLACES: Semaphore = Semaphore::const_new(2);

/// Where some work will run: here, or on another thread, in a place that is held until the work is done.
pub struct Place(Option<SemaphorePermit<'static>>);

impl Place {
    /// `size` is how many bytes the work may have to go through.
    pub async fn for_size(size: usize) -> Self {
        Self(if size < LARGE { None } else { PLACES.acquire().await.ok() })
    }

    pub async fn run<T: Send + 'static>(self, work: impl FnOnce() -> T + Send + 'static) -> T {
        match &self.0 {
            None => work(),
            Some(_) => tokio::task::spawn_blocking(work).await.expect("the work on a body does not panic"),
        }
    }
}
