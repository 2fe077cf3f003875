//! What one guarded request holds of `limits.in_flight` and `limits.buffered`.

use std::num::NonZeroUsize;

use super::{Reservation, Slot, Slots};
use crate::{config::Limits, problem::Problem};

/// Requests that wait for the CMS are counted apart, so that a CMS that hangs leaves room for replays and webhooks.
#[derive(Default)]
pub struct InFlight {
    at_gate: Slots,
    at_cms: Slots,
}

pub struct Permit {
    pub memory: Reservation,
    _slot: Slot,
    /// `None` once the request is counted there.
    at_cms: Option<Slots>,
    limit: NonZeroUsize,
}

impl InFlight {
    pub fn admit(&self, memory: Reservation, limits: &Limits) -> Result<Permit, Problem> {
        let limit = limits.in_flight;
        Ok(Permit { memory, _slot: take(&self.at_gate, limit)?, at_cms: Some(self.at_cms.clone()), limit })
    }
}

impl Permit {
    /// Call this before the request waits for the CMS, or for another request that does.
    pub fn wait_for_cms(&mut self) -> Result<(), Problem> {
        if let Some(at_cms) = &self.at_cms {
            let slot = take(at_cms, self.limit)?;
            self.memory.leave_headroom()?;
            (self._slot, self.at_cms) = (slot, None);
        }
        Ok(())
    }
}

fn take(slots: &Slots, limit: NonZeroUsize) -> Result<Slot, Problem> {
    slots.try_take(limit).ok_or_else(|| Problem::overloaded("many requests under way", "in_flight", limit))
}
