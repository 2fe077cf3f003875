//! A token bucket that keeps retries from multiplying the load on a CMS that is down.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A full bucket pays for 60 retries. After those, a CMS that is down gets one retry for every ten requests.
const MAX_BALANCE: u32 = 600;
const RETRY_COST: u32 = 10;
const REQUEST_CREDIT: u32 = 1;
/// A CMS that mostly answers can afford more retries.
const ANSWER_CREDIT: u32 = 5;

pub struct RetryBudget(AtomicU32);

impl Default for RetryBudget {
    fn default() -> Self {
        Self(AtomicU32::new(MAX_BALANCE))
    }
}

impl RetryBudget {
    pub fn credit_request(&self) {
        self.deposit(REQUEST_CREDIT);
    }

    pub fn credit_answer(&self) {
        self.deposit(ANSWER_CREDIT);
    }

    pub fn try_spend_retry(&self) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |balance| balance.checked_sub(RETRY_COST)).is_ok()
    }

    fn deposit(&self, amount: u32) {
        let _ = self.0.fetch_update(Relaxed, Relaxed, |balance| Some(MAX_BALANCE.min(balance + amount)));
    }
}
