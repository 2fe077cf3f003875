//! Collects the body of an answer, and reserves memory for it as it grows.

use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::limits::{self, MAX_MEDIUM_ANSWER, MAX_SMALL_ANSWER, MemoryBudget, Reservation};

/// No chunk that pingora reads is larger.
const MAX_CHUNK: usize = 128 << 10;
/// A caller without a limit must not allocate whatever an answer announces.
const MAX_PREALLOCATED: usize = 32 << 20;
/// Slow clients are shed long before this. Only answers that a failing store has yet to take can hold memory so long.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

pub struct AnswerBuffer {
    bytes: Vec<u8>,
    has_content_length: bool,
    /// The most that the buffer can come to hold.
    max_size: usize,
    /// Growing beyond this size needs a new reservation.
    allowed_size: usize,
    reservation: Option<Reservation>,
}

impl AnswerBuffer {
    /// The caller stops reading after the chunk that reaches `limit`.
    pub fn new(content_length: Option<usize>, limit: usize) -> Self {
        Self {
            bytes: Vec::new(),
            has_content_length: content_length.is_some(),
            max_size: content_length.unwrap_or(usize::MAX).min(limit.saturating_add(MAX_CHUNK)),
            allowed_size: MAX_SMALL_ANSWER,
            reservation: None,
        }
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Waits if the budget has no memory for the answer yet, and returns for how long. That time is not the CMS's.
    pub async fn push(&mut self, chunk: &[u8], budget: &MemoryBudget) -> Result<Duration, &'static str> {
        let waited = self.make_room(self.len() + chunk.len(), budget).await?;
        self.bytes.extend_from_slice(chunk);
        Ok(waited)
    }

    async fn make_room(&mut self, needed: usize, budget: &MemoryBudget) -> Result<Duration, &'static str> {
        if needed <= self.allowed_size {
            return Ok(Duration::ZERO);
        }
        // An answer of unknown length counts as medium until it proves to be large.
        let may_be_medium = !self.has_content_length && needed <= MAX_MEDIUM_ANSWER;
        let size = if may_be_medium { self.max_size.min(MAX_MEDIUM_ANSWER) } else { self.max_size };
        let started = Instant::now();
        let reservation = tokio::time::timeout(LONGEST_WAIT, budget.for_answer(size)).await;
        self.reservation = Some(reservation.map_err(|_| "the gate had no memory for the CMS's answer")?);
        self.bytes.reserve_exact(size.min(MAX_PREALLOCATED).saturating_sub(self.len()));
        self.allowed_size = if size <= MAX_MEDIUM_ANSWER { MAX_MEDIUM_ANSWER } else { usize::MAX };
        Ok(started.elapsed())
    }

    /// The memory stays reserved until the last clone of the returned bytes is dropped.
    pub fn finish(mut self) -> Bytes {
        let Some(mut reservation) = self.reservation else { return self.bytes.into() };
        self.bytes.shrink_to_fit();
        reservation.shrink_to(self.bytes.len());
        limits::attach(self.bytes.into(), reservation)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_large_answer_waits_for_memory_and_a_smaller_one_does_not() {
        let budget = MemoryBudget::default();
        let read = |content_length, size| {
            let mut buffer = AnswerBuffer::new(content_length, 16 << 20);
            buffer.push(&vec![0; size], &budget).now_or_never().map(|_| buffer.finish())
        };
        let unsent = [read(None, 15 << 20).unwrap(), read(Some(15 << 20), 15 << 20).unwrap()];
        assert!(read(None, MAX_MEDIUM_ANSWER + 1).is_none() && read(Some(5 << 20), MAX_SMALL_ANSWER + 1).is_none());
        assert!(read(None, MAX_MEDIUM_ANSWER).is_some() && read(Some(3 << 20), 3 << 20).is_some());

        drop(unsent);
        assert!(budget.for_answer(usize::MAX).now_or_never().is_some(), "the large pool is empty again");
        let medium: Option<Vec<_>> = (0..32).map(|_| read(None, MAX_MEDIUM_ANSWER)).collect();
        assert!(medium.is_some(), "the medium pool is empty again");
    }
}
