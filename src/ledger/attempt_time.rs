//! Tells a retry whose date is the time of each attempt from another write that differs only in its date.
//!
//! A retry's date has moved on as far as the clock has. So its distance from the time of arrival stays the same,
//! whatever the client's time zone, and however wrong its clock is.

use serde::{Deserialize, Serialize};

use super::{Fingerprint, KeyRecord};

const TOLERANCE_SECONDS: u64 = 10;
/// This allows for a date without seconds.
pub const WIDEST_TOLERANCE_SECONDS: u64 = 90;
/// No time zone is further from UTC.
const NEAR_PRESENT_SECONDS: u64 = 15 * 3600;

/// Key records store this, so add optional fields and never change one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AttemptTime {
    /// The request's fingerprint without its date.
    pub undated: Fingerprint,
    /// The seconds from the request's arrival to its date.
    pub ahead: i64,
}

impl KeyRecord {
    /// Whether a request differs from the key's first only in a date that has moved with the clock.
    pub fn is_repeated_at(&self, own: &AttemptTime) -> bool {
        let Some(first) = self.metadata.attempt_time.filter(|first| first.undated == own.undated) else { return false };
        let has_answered = self.done().is_some_and(|done| done.delivered_at.is_some());
        let is_likely_retry = !has_answered && first.ahead.unsigned_abs() <= NEAR_PRESENT_SECONDS;
        first.ahead.abs_diff(own.ahead) <= if is_likely_retry { WIDEST_TOLERANCE_SECONDS } else { TOLERANCE_SECONDS }
    }
}
