//! Exponential backoff, for retry routes and webhook deliveries.

use std::time::Duration;

/// The delay after `attempts` failures. It starts at `first` and doubles. A longer `retry_after` replaces it, and
/// neither goes beyond `max`.
pub fn backoff(first: Duration, max: Duration, attempts: u32, retry_after: Option<Duration>) -> Duration {
    let doubled = first.saturating_mul(2u32.saturating_pow(attempts.saturating_sub(1))).min(max);
    // Jitter shortens the delay, so that retries which have reached `max` stay spread out too.
    let jittered = doubled.mul_f64(1.0 - fastrand::f64() / 4.0);
    jittered.max(retry_after.unwrap_or_default()).min(max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_its_limit_whatever_retry_after_asks() {
        let (first, max) = (Duration::from_secs(1), Duration::from_secs(600));
        let seconds = |attempts, retry_after| backoff(first, max, attempts, retry_after).as_secs_f64();
        for (attempts, most) in [(1, 1.0), (2, 2.0), (5, 16.0), (11, 600.0), (u32::MAX, 600.0)] {
            assert!((most * 0.75..=most).contains(&seconds(attempts, None)), "{attempts}");
        }
        assert_eq!(seconds(1, Some(Duration::from_secs(30))), 30.0);
        assert_eq!(seconds(1, Some(Duration::MAX)), 600.0);
    }
}
