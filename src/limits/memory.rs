//! Accounts for the memory that requests and the CMS's answers take.
//!
//! A request that does not fit is refused, and its client can send it again. An answer cannot be refused, because its
//! write has happened, so it waits in the CMS's socket until it fits. Two rules keep that wait from deadlocking:
//!
//! - Answers have pools of their own. A request holds its memory until it has its answer, so in a shared pool the
//!   requests could leave no room for the answers that they wait for.
//! - An answer reserves all that it may need at once, and only ever moves from the medium pool to the large one.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use tokio::sync::{Mutex, Notify};

use crate::{
    config::{Limits, Size},
    problem::Problem,
};

/// Answers up to this size have their own pool, so that a few slow readers of huge answers do not hold them up.
pub const MAX_MEDIUM_ANSWER: usize = 512 << 10;
const MEDIUM_ANSWER_POOL: usize = 16 << 20;
const LARGE_ANSWER_POOL: usize = 34 << 20;

/// Clones share one budget.
#[derive(Clone, Default)]
pub struct MemoryBudget {
    /// Request bodies and their copies, long headers and large replays, bounded by `limits.buffered`.
    requests: Arc<Pool>,
    medium_answers: Arc<Pool>,
    large_answers: Arc<Pool>,
}

#[derive(Default)]
struct Pool {
    used: AtomicUsize,
    /// Waiters take this lock in order of arrival, so that small reservations cannot starve a large one.
    queue: Mutex<()>,
    released: Notify,
}

/// Bytes of the budget, which are given back when this is dropped.
pub struct Reservation {
    pool: Arc<Pool>,
    bytes: usize,
}

impl MemoryBudget {
    /// An empty reservation for a request, to grow with `try_grow` or `try_resize`.
    pub fn for_request(&self) -> Reservation {
        Reservation { pool: self.requests.clone(), bytes: 0 }
    }

    /// Waits until an answer of `bytes` fits. An answer larger than its pool reserves the whole pool.
    pub async fn for_answer(&self, bytes: usize) -> Reservation {
        let (pool, capacity) = if bytes <= MAX_MEDIUM_ANSWER {
            (&self.medium_answers, MEDIUM_ANSWER_POOL)
        } else {
            (&self.large_answers, LARGE_ANSWER_POOL)
        };
        let mut reservation = Reservation { pool: pool.clone(), bytes: 0 };
        let _first_in_queue = pool.queue.lock().await;
        while !reservation.grow_within(bytes.min(capacity), capacity) {
            pool.released.notified().await;
        }
        reservation
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Reserves `more` bytes for a request, or refuses the request if they exceed `limits.buffered`.
    pub fn try_grow(&mut self, more: usize, limits: &Limits) -> Result<(), Problem> {
        let capacity = limits.buffered.max(Size(limits.body.0.saturating_mul(2)));
        if self.grow_within(more, capacity.0) {
            Ok(())
        } else {
            Err(Problem::overloaded("many bodies in memory", "buffered", capacity))
        }
    }

    pub fn try_resize(&mut self, bytes: usize, limits: &Limits) -> Result<(), Problem> {
        if bytes > self.bytes {
            return self.try_grow(bytes - self.bytes, limits);
        }
        self.shrink_to(bytes);
        Ok(())
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        if bytes < self.bytes {
            self.pool.used.fetch_sub(self.bytes - bytes, Relaxed);
            self.bytes = bytes;
            self.pool.released.notify_one();
        }
    }

    /// Returns whether the pool had `more` bytes to give.
    fn grow_within(&mut self, more: usize, capacity: usize) -> bool {
        let grow = |used: usize| {
            let total = used.checked_add(more)?;
            // Allow one reservation over the capacity if it is the only one, or its request could never be served.
            let is_alone = used == self.bytes;
            (total <= capacity || is_alone).then_some(total)
        };
        let has_grown = self.pool.used.fetch_update(Relaxed, Relaxed, grow).is_ok();
        if has_grown {
            self.bytes += more;
        }
        has_grown
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn requests_that_fill_the_budget_refuse_other_requests_but_hold_up_no_answer() {
        let (budget, limits) = (MemoryBudget::default(), Limits::default());
        let mut request = budget.for_request();
        request.try_grow(limits.buffered.0, &limits).unwrap();
        assert!(budget.for_request().try_grow(1, &limits).is_err());
        for size in [MAX_MEDIUM_ANSWER, usize::MAX] {
            assert!(budget.for_answer(size).now_or_never().is_some());
        }
    }

    #[test]
    fn answers_wait_in_order_and_one_that_gives_up_blocks_no_other() {
        let budget = MemoryBudget::default();
        let mut held = budget.for_answer(30 << 20).now_or_never().unwrap();
        let [mut first, mut second, mut third] =
            [30 << 20, 20 << 20, 1 << 20].map(|size| budget.for_answer(size).boxed());
        for waiter in [&mut first, &mut second, &mut third] {
            assert!(waiter.now_or_never().is_none());
        }
        drop(first);
        assert!((&mut second).now_or_never().is_none());
        held.shrink_to(10 << 20);
        assert!(second.now_or_never().is_some() && third.now_or_never().is_some());
    }
}
