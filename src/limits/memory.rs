//! Accounts for the memory that requests and the CMS's answers take, against `limits.buffered`.
//!
//! When memory is short, slow clients are shed first. A request that still does not fit is refused, and its client can
//! send it again. An answer cannot be refused, because its write has happened, so it waits in the CMS's socket. Two
//! rules keep that wait from deadlocking:
//!
//! - Answers wait only for other answers, within a share of the budget. A request holds its memory until it has its
//!   answer, so an answer that waited for requests might wait for its own.
//! - An answer reserves all that it may need at once, and only ever moves from the medium share to the large one.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use tokio::sync::{Mutex, Notify};

use super::transfers::{Transfer, Transfers};
use crate::{
    config::{Limits, SharedConfig, Size},
    problem::Problem,
};

/// An answer up to this size needs no reservation, and the socket's buffer takes it at once.
pub const MAX_SMALL_ANSWER: usize = 32 << 10;
/// Answers up to this size have their own share, so that huge answers do not hold them up.
pub const MAX_MEDIUM_ANSWER: usize = 512 << 10;
/// A request up to this size may go an eighth over the budget, unless it has to wait for the CMS. So replays and
/// webhooks go on while a CMS that hangs keeps the budget full.
const MAX_SMALL_REQUEST: usize = 1 << 20;
/// An answer that has been first in its queue for this long sheds readers that are merely slow.
const ANSWER_PATIENCE: Duration = Duration::from_secs(15);
/// A reader that is cut off loses the answer to a write, so it may pause for longer than a sender may.
const READER_STALL: Duration = Duration::from_secs(4);
const SHED_INTERVAL: Duration = Duration::from_millis(100);

/// Clones share one budget.
#[derive(Clone, Default)]
pub struct MemoryBudget(Arc<Budget>);

#[derive(Default)]
struct Budget {
    /// Without a configuration, the default limits apply.
    config: Option<SharedConfig>,
    used: AtomicUsize,
    medium_answers: AnswerShare,
    large_answers: AnswerShare,
    uploads: Transfers,
    responses: Transfers,
}

#[derive(Default)]
struct AnswerShare {
    used: AtomicUsize,
    /// Waiters take this lock in order of arrival, so that small reservations cannot starve a large one.
    queue: Mutex<()>,
    released: Notify,
}

#[derive(Clone, Copy, PartialEq)]
enum AnswerClass {
    Medium,
    Large,
}

/// Bytes of the budget, which are given back when this is dropped.
pub struct Reservation {
    budget: MemoryBudget,
    /// `None` for a request.
    class: Option<AnswerClass>,
    bytes: usize,
}

impl MemoryBudget {
    pub fn new(config: SharedConfig) -> Self {
        Self(Arc::new(Budget { config: Some(config), ..Budget::default() }))
    }

    /// An empty reservation for a request, to grow with `try_resize`.
    pub fn for_request(&self) -> Reservation {
        Reservation { budget: self.clone(), class: None, bytes: 0 }
    }

    /// Waits until an answer of `bytes` fits. An answer larger than its share reserves the whole share.
    pub async fn for_answer(&self, bytes: usize) -> Reservation {
        let class = AnswerClass::of(bytes);
        let (share, capacity) = (self.share(class), class.part_of(self.capacity()));
        let bytes = bytes.min(capacity);
        let _first_in_queue = share.queue.lock().await;
        let first_since = Instant::now();
        while let excess @ 1.. = (share.used.load(Relaxed) + bytes).saturating_sub(capacity) {
            let is_impatient = first_since.elapsed() >= ANSWER_PATIENCE;
            self.0.responses.shed(excess, |it| {
                AnswerClass::of(it.size()) == class && (is_impatient || it.quiet_for() >= READER_STALL)
            });
            let _ = tokio::time::timeout(SHED_INTERVAL, share.released.notified()).await;
        }
        share.used.fetch_add(bytes, Relaxed);
        self.0.used.fetch_add(bytes, Relaxed);
        Reservation { budget: self.clone(), class: Some(class), bytes }
    }

    /// Notes that a body of `size` keeps the gate waiting. Each such connection has buffers that no reservation
    /// covers, so there may be only `limits.in_flight` of them.
    pub fn begin_upload(&self, size: usize, limits: &Limits) -> Transfer {
        self.0.uploads.shed_down_to(limits.in_flight.get() - 1);
        self.0.uploads.begin(size)
    }

    /// Notes that a response of `size` stays in memory until its client has read it.
    pub fn begin_response(&self, size: usize) -> Transfer {
        let transfer = self.0.responses.begin(size);
        transfer.hold(size);
        transfer
    }

    fn capacity(&self) -> usize {
        let of = |limits: &Limits| limits.buffered.0.max(limits.body.0.saturating_mul(2));
        self.0.config.as_ref().map_or_else(|| of(&Limits::default()), |config| of(&config.load().limits))
    }

    fn share(&self, class: AnswerClass) -> &AnswerShare {
        match class {
            AnswerClass::Medium => &self.0.medium_answers,
            AnswerClass::Large => &self.0.large_answers,
        }
    }
}

impl AnswerClass {
    fn of(bytes: usize) -> Self {
        if bytes <= MAX_MEDIUM_ANSWER { Self::Medium } else { Self::Large }
    }

    /// By default, the large share has room for two answers of the greatest size that is read.
    fn part_of(self, capacity: usize) -> usize {
        match self {
            Self::Medium => capacity / 4,
            Self::Large => capacity / 32 * 17,
        }
    }
}

impl Reservation {
    pub fn try_grow(&mut self, more: usize) -> Result<(), Problem> {
        self.try_resize(self.bytes.saturating_add(more))
    }

    /// Reserves `bytes` in all for a request, or refuses the request if they exceed `limits.buffered`.
    pub fn try_resize(&mut self, bytes: usize) -> Result<(), Problem> {
        self.try_resize_during(bytes, None)
    }

    /// Like `try_resize`, for a body that may still be arriving.
    pub fn try_resize_during(&mut self, bytes: usize, upload: Option<&Transfer>) -> Result<(), Problem> {
        if bytes > self.bytes {
            let capacity = self.budget.capacity();
            let headroom = if bytes <= MAX_SMALL_REQUEST { capacity / 8 } else { 0 };
            self.grow_within(bytes - self.bytes, capacity.saturating_add(headroom), upload)?;
        }
        self.shrink_to(bytes);
        if let Some(upload) = upload {
            upload.hold(bytes);
        }
        Ok(())
    }

    /// Refuses a request that fits only by the headroom for small ones.
    pub(super) fn leave_headroom(&mut self) -> Result<(), Problem> {
        self.grow_within(0, self.budget.capacity(), None)
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        let Some(freed @ 1..) = self.bytes.checked_sub(bytes) else { return };
        self.bytes = bytes;
        self.budget.0.used.fetch_sub(freed, Relaxed);
        if let Some(share) = self.class.map(|class| self.budget.share(class)) {
            share.used.fetch_sub(freed, Relaxed);
            share.released.notify_one();
        }
    }

    fn grow_within(&mut self, more: usize, limit: usize, upload: Option<&Transfer>) -> Result<(), Problem> {
        let Budget { used, uploads, responses, .. } = &*self.budget.0;
        let before = used.fetch_add(more, Relaxed);
        let excess = (before + more).saturating_sub(limit);
        // Allow one reservation over the limit if it is the only one, or its request could never be served.
        let is_alone = before == self.bytes;
        if excess == 0
            || is_alone
            || uploads.shed(excess, |it| it.yields_to(upload))
            || responses.shed(excess, |it| it.has_stalled())
        {
            self.bytes += more;
            return Ok(());
        }
        used.fetch_sub(more, Relaxed);
        Err(Problem::overloaded("many bodies in memory", "buffered", Size(self.budget.capacity())))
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

    #[tokio::test]
    async fn requests_that_fill_the_budget_refuse_large_requests_but_hold_up_no_answer() {
        let budget = MemoryBudget::default();
        let mut request = budget.for_request();
        request.try_resize(budget.capacity()).unwrap();
        assert!(budget.for_request().try_resize(MAX_SMALL_REQUEST + 1).is_err());
        let mut small = budget.for_request();
        assert!(small.try_resize(1).is_ok() && small.leave_headroom().is_err());
        for size in [MAX_MEDIUM_ANSWER, usize::MAX] {
            assert!(budget.for_answer(size).now_or_never().is_some());
        }
    }

    #[tokio::test]
    async fn answers_leave_less_for_requests() {
        let budget = MemoryBudget::default();
        let answer = budget.for_answer(30 << 20).await;
        assert!(budget.for_request().try_resize(40 << 20).is_err());
        drop(answer);
        assert_eq!(budget.0.used.load(Relaxed), 0);
    }

    #[tokio::test]
    async fn answers_wait_in_order_and_one_that_gives_up_blocks_no_other() {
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
