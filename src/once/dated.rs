//! Leads a retry to its key when that key is made of content, and the content has the time of each attempt.
//!
//! The claim is bound to its undated content and the date's distance from the clock, both of which a retry has too.

use super::{Engine, GuardedRequest, locate::Location};
use crate::{
    ledger::{Attempt, AttemptTime, Binding, Key, KeyMetadata, KeyRecord, WIDEST_TOLERANCE_SECONDS},
    store::Result,
};

/// The seconds since 1970 of a date as APIs write it. Its time zone is the same in every attempt, and is left out.
pub fn seconds_of(date: &str) -> Option<i64> {
    match date.trim().parse::<i64>() {
        Ok(milliseconds @ 100_000_000_000..) => Some(milliseconds / 1000),
        Ok(seconds) => Some(seconds),
        Err(_) => {
            let digits: String = date.chars().filter(char::is_ascii_digit).chain("00".chars()).take(14).collect();
            let civil = jiff::civil::DateTime::strptime("%Y%m%d%H%M%S", digits).ok()?;
            Some(jiff::tz::Offset::UTC.to_timestamp(civil).ok()?.as_second())
        }
    }
}

/// The keys of the bindings that may lead to an earlier attempt. The request's own comes first.
fn binding_keys(request: &GuardedRequest) -> Option<([Key; 3], AttemptTime)> {
    let (undated_key, time) = (request.identity.date?.undated_key, request.attempt_time()?);
    let own = time.ahead.div_euclid(WIDEST_TOLERANCE_SECONDS.cast_signed());
    let key = |slot: i64| {
        Key(blake3::derive_key("oncegate dated key 1", &[&undated_key.0[..], &slot.to_le_bytes()].concat()))
    };
    (undated_key != request.key()).then(|| ([own, own - 1, own + 1].map(key), time))
}

impl Engine {
    /// The key of an earlier attempt at the same write, other than the request's own.
    pub(super) async fn earlier_attempt(&self, request: &GuardedRequest) -> Result<Option<Key>> {
        let Some((keys, time)) = binding_keys(request) else { return Ok(None) };
        for key in keys {
            let Some(Binding { key, origin }) = self.unexpired(key).await?.and_then(|it| it.metadata.binding) else {
                continue;
            };
            let is_earlier = |bound: KeyRecord| bound.version.origin == origin && bound.is_repeated_at(&time);
            if key != request.key() && self.unexpired(key).await?.is_some_and(is_earlier) {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }

    /// Lets later attempts find `claim`. Fails if another attempt has been claimed since `location`.
    pub(super) async fn bind_date(
        &self,
        request: &GuardedRequest,
        location: &Location,
        claim: &KeyRecord,
        attempt: Attempt,
    ) -> Result<bool> {
        let Some(([key, ..], _)) = binding_keys(request).filter(|_| location.key == request.key()) else {
            return Ok(true);
        };
        let found = self.records.get(key).await?;
        if self.earlier_attempt(request).await?.is_some() && claim.last_send.is_first {
            return Ok(false);
        }
        let metadata = KeyMetadata { alias: format!("the date of {}", claim.metadata.alias), ..request.metadata(None) };
        let binding = Binding { key: location.key, origin: claim.version.origin };
        let record = KeyRecord::binding(metadata, binding, attempt, self.records.now());
        // An attempt in a neighbouring slot may have been bound at the same moment.
        Ok(self.records.swap(key, found.as_ref(), &record).await?
            && (!claim.last_send.is_first || self.earlier_attempt(request).await?.is_none()))
    }
}

#[test]
fn dates_are_read_as_apis_write_them() {
    for date in [
        "2026-01-02T03:04:00",
        "2026-01-02 03:04:00.5+02:00",
        "20260102T03:04:00",
        "2026-01-02T03:04",
        "1767323040",
        "1767323040000",
    ] {
        assert_eq!(seconds_of(date), Some(1_767_323_040), "{date}");
    }
    assert_eq!(seconds_of("tomorrow"), None);
}
