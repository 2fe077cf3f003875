//! Keeps queries from swamping the CMS. Only so many run at once, and one at a time while it does not answer.

use std::{num::NonZeroUsize, sync::Mutex, time::Duration};

use tokio::{
    sync::{MutexGuard, Notify},
    time::{Instant, sleep_until, timeout},
};

use crate::{
    limits::{Slot, Slots},
    locked,
};

/// After this many failures in a row, the CMS counts as down.
const FAILURES: u32 = 16;
const PAUSE_PER_FAILURE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// While the CMS is down, a query waits this long for its turn, or for the news that the CMS is back.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Throttle {
    running: Slots,
    /// Waiters take this lock in order of arrival.
    queue: tokio::sync::Mutex<()>,
    ended: Notify,
    probe: tokio::sync::Mutex<()>,
    /// How many queries have failed in a row, and when the last did.
    failures: Mutex<Option<(u32, Instant)>>,
}

pub struct Turn<'a> {
    throttle: &'a Throttle,
    slot: Option<Slot>,
    _probe: Option<MutexGuard<'a, ()>>,
}

impl Throttle {
    /// `None` if the CMS is down, and another query is finding out whether it still is.
    pub async fn turn(&self, limit: NonZeroUsize) -> Option<Turn<'_>> {
        loop {
            if self.next_probe_at().is_some() {
                let probe = timeout(LONGEST_WAIT, self.probe.lock()).await.ok()?;
                if let Some(at) = self.next_probe_at() {
                    sleep_until(at).await;
                    return Some(Turn { throttle: self, slot: None, _probe: Some(probe) });
                }
            }
            let _first_in_queue = self.queue.lock().await;
            while self.next_probe_at().is_none() {
                if let Some(slot) = self.running.try_take(limit) {
                    return Some(Turn { throttle: self, slot: Some(slot), _probe: None });
                }
                self.ended.notified().await;
            }
        }
    }

    /// `None` unless the CMS is down.
    fn next_probe_at(&self) -> Option<Instant> {
        let (count, last) = (*locked(&self.failures))?;
        Some(last + LONGEST_PAUSE.min(PAUSE_PER_FAILURE * count.checked_sub(FAILURES)?))
    }
}

impl Turn<'_> {
    pub fn end(self, was_answered: bool) {
        let mut failures = locked(&self.throttle.failures);
        let count = failures.map_or(0, |(count, _)| count).saturating_add(1);
        *failures = (!was_answered).then(|| (count, Instant::now()));
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.slot = None;
        self.throttle.ended.notify_one();
    }
}
