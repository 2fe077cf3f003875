//! Which requests a drain waits for.
//!
//! The port stays open while the gate drains, so requests keep arriving. Only *real work* delays the exit: what was
//! under way at the signal, and unguarded writes that began before that had ended. Later reads and responses without
//! a declared end get a few seconds more. WebSockets and event streams get none.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use arc_swap::ArcSwap;
use http::{HeaderMap, Method, header::CONTENT_LENGTH};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use crate::{
    document::ContentType,
    problem::{Code, Problem},
};

pub struct Drain {
    /// Cancelled at the signal.
    pub started: CancellationToken,
    /// Requests that began before the signal, and the gate's own tasks.
    work: TaskTracker,
    late_writes: TaskTracker,
    /// Set once `work` has ended, or a steady stream of writes would keep the gate up.
    refuses_writes: AtomicBool,
    /// Requests that are not real work.
    others: ArcSwap<TaskTracker>,
}

/// The drain knows of a request while it has this.
#[derive(Default)]
pub struct DrainToken(Option<TaskTrackerToken>);

impl Drain {
    pub fn new(work: TaskTracker, started: CancellationToken) -> Self {
        Self {
            started,
            work,
            late_writes: TaskTracker::new(),
            refuses_writes: false.into(),
            others: ArcSwap::default(),
        }
    }

    pub async fn real_work_ended(&self) {
        self.work.close();
        self.work.wait().await;
        self.refuse_writes();
        self.late_writes.close();
        self.late_writes.wait().await;
    }

    pub fn refuse_writes(&self) {
        self.refuses_writes.store(true, SeqCst);
    }

    pub fn real_work_left(&self) -> usize {
        self.work.len() + self.late_writes.len()
    }

    /// Waits for the other requests that are under way now, but not for those that begin meanwhile.
    pub async fn others_ended(&self) {
        let others = self.others.swap(Arc::default());
        others.close();
        others.wait().await;
    }

    pub(super) fn begin_request(&self) -> DrainToken {
        if self.started.is_cancelled() { self.other() } else { DrainToken(Some(self.work.token())) }
    }

    /// Call this before an unguarded write is sent. It refuses one that the exit could cut off.
    pub(super) fn admit_write(&self, token: &mut DrainToken) -> Result<(), Problem> {
        if token.0.as_ref().is_some_and(|token| TaskTracker::ptr_eq(token.task_tracker(), &self.work)) {
            return Ok(());
        }
        // The token comes first, so that the drain either waits for this write or has refused it.
        let late = self.late_writes.token();
        if self.refuses_writes.load(SeqCst) {
            return Err(stopping());
        }
        token.0 = Some(late);
        Ok(())
    }

    /// Call this when the CMS begins a response that is streamed to the client.
    pub(super) fn note_response(&self, token: &mut DrainToken, method: &Method, status: u16, headers: &HeaderMap) {
        if headers.contains_key(CONTENT_LENGTH) || matches!(status, 100 | 102..200) {
            return;
        }
        if status == 101 || ContentType::of(headers).is_event_stream() {
            token.0 = None;
        } else if method.is_safe() {
            *token = self.other();
        }
    }

    /// A token for a request that is not real work.
    pub(super) fn other(&self) -> DrainToken {
        DrainToken(Some(self.others.load().token()))
    }
}

pub(super) fn stopping() -> Problem {
    Problem::new(Code::Overloaded, "The gate is shutting down. Nothing was sent; try again shortly.")
}
