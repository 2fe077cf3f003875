//! What happens to an event after it was accepted. No I/O and no clock.

use std::time::Duration;

use super::{Changed, EventId, EventState, InboxEvent, Mark, Revision, Turn};
use crate::ledger::{LeaseId, Timestamp};

#[derive(Clone, Debug)]
pub enum EventChange {
    /// Ends the hold that [`InboxEvent::take`] gave. `attempt` is the `attempts` of the event as it was taken.
    Report {
        holder: LeaseId,
        attempt: u32,
        result: Attempted,
        schedule: Schedule,
    },
    Redeliver {
        force: bool,
    },
    Drop,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attempted {
    Delivered,
    /// The handler is not working on the event, and may take it later.
    Failed(String),
    /// The handler may still be working on it.
    Lost(String),
    /// The handler will never take it.
    Rejected(String),
    /// Nothing was tried: the event was finished already, or the gate was not sure of its lease.
    Nothing,
}

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// The wait before the next attempt, if there is one.
    pub delay: Duration,
    pub give_up_after: Duration,
    /// How long after a lost attempt the entry's next event waits, so that it is not overtaken by that attempt.
    pub settle: Duration,
    pub retention: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("there is no such event; it may have been dropped, or have passed its retention")]
    NotFound,
    #[error("another attempt has taken the event over")]
    Superseded,
    #[error("the event is being delivered; try again when that attempt has ended")]
    BeingDelivered,
    #[error("its entry has moved on to revision {0}, which this event would undo; use force to send it all the same")]
    BelowMark(Revision),
    #[error("event {0} has since removed its entry, which this event would undo; use force to send it all the same")]
    Removed(EventId),
}

impl InboxEvent {
    /// Puts the event in the hands of `holder`.
    pub fn take(&mut self, holder: LeaseId, now: Timestamp) {
        let was_held = self.turn.as_mut().and_then(|turn| turn.holder.replace(holder)).is_some();
        if self.state != EventState::Queued {
            return;
        }
        if was_held {
            self.lost_at = Some(now);
            self.last_failure = Some("a gate stopped, or lost its store, during an attempt".into());
        }
        self.attempts = self.attempts.saturating_add(1);
    }

    pub fn holder(&self) -> Option<LeaseId> {
        self.turn?.holder
    }
}

impl EventChange {
    /// Whether `apply` reads its `mark` and `number`. For other changes a store may pass `None` and 0.
    pub fn joins_the_line(&self) -> bool {
        matches!(self, Self::Redeliver { .. })
    }

    /// `mark` is that of the event's entry, and `number` the next of the sequence.
    pub fn apply(&self, event: InboxEvent, mark: Option<&Mark>, number: u64, now: Timestamp) -> Changed {
        match self {
            Self::Report { holder, attempt, .. } if event.holder() != Some(*holder) || event.attempts != *attempt => {
                Err(Refusal::Superseded)
            }
            Self::Report { result, schedule, .. } => Ok(Some(report(event, result, schedule, now))),
            _ if event.holder().is_some() => Err(Refusal::BeingDelivered),
            Self::Redeliver { force } => redeliver(event, mark.filter(|_| !force), number, now).map(Some),
            Self::Drop => Ok(None),
        }
    }
}

fn report(mut event: InboxEvent, result: &Attempted, schedule: &Schedule, now: Timestamp) -> InboxEvent {
    let give_up_at = event.queued_at + schedule.give_up_after;
    if let Attempted::Failed(cause) | Attempted::Lost(cause) | Attempted::Rejected(cause) = result {
        event.last_failure = Some(cause.clone());
    }
    if let Attempted::Lost(_) = result {
        event.lost_at = Some(now);
    }
    event.state = match result {
        Attempted::Delivered => EventState::Delivered,
        Attempted::Rejected(_) => EventState::Dead,
        Attempted::Failed(_) | Attempted::Lost(_) if now >= give_up_at => EventState::Dead,
        _ => event.state,
    };
    let due_at = if event.state == EventState::Queued {
        Some((now + schedule.delay).min(give_up_at))
    } else {
        event.finished_at.get_or_insert(now);
        event.lost_at.map(|lost_at| lost_at + schedule.settle).filter(|&settled| event.entry.is_some() && now < settled)
    };
    event.turn = event.turn.zip(due_at).map(|(turn, due_at)| Turn { due_at, holder: None, ..turn });
    let is_over = event.state == EventState::Delivered && event.turn.is_none();
    event.expires_at = is_over.then(|| now + schedule.retention);
    event
}

fn redeliver(event: InboxEvent, mark: Option<&Mark>, number: u64, now: Timestamp) -> Result<InboxEvent, Refusal> {
    // An event that still has its turn is ahead of everything newer, and so undoes nothing.
    if let Some(mark) = mark.filter(|mark| event.turn.is_none() && now < mark.expires_at) {
        if event.mark.is_none_or(|own| own.is_below(mark.revision)) {
            return Err(Refusal::BelowMark(mark.revision));
        }
        if let Some(removal) = mark.removed_by.filter(|&removal| removal > event.id) {
            return Err(Refusal::Removed(removal));
        }
    }
    let turn = Some(Turn { position: event.turn.map_or(number, |turn| turn.position), due_at: now, holder: None });
    Ok(match event.state {
        EventState::Queued => InboxEvent { turn, ..event },
        _ => InboxEvent {
            state: EventState::Queued,
            queued_at: now,
            finished_at: None,
            attempts: 0,
            turn,
            expires_at: None,
            ..event
        },
    })
}
