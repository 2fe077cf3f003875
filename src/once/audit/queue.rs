//! The audits that this gate has under way, and what they and other queries have shown of each route so far.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{ROUND_INTERVAL, Subject};
use crate::{
    config::OncePlan,
    document::ResourceAddress,
    ledger::{Audit, AuditStep, Audited, Key, Timestamp, Trust},
    locked,
};

const MOST_WAITING: usize = 5;
const MOST_OPEN: usize = 8;
/// This many resources that nothing ever showed, within `NEVER_SEEN_SPAN`, are no coincidence.
const NEVER_SEEN_LIMIT: usize = 3;
const NEVER_SEEN_SPAN: Duration = Duration::from_secs(3600);

/// By the route's key name.
#[derive(Default)]
pub struct Audits(Mutex<HashMap<String, RouteAudits>>);

#[derive(Default)]
struct RouteAudits {
    entries: Vec<Entry>,
    /// How many resources were turned away since the last audit began.
    turned_away: usize,
    has_worker: bool,
    /// When the rounds so far would be over, at one for each `ROUND_INTERVAL`.
    busy_until: Timestamp,
    never_seen: Vec<Timestamp>,
    stalled_at: Option<Timestamp>,
}

struct Entry {
    subject: Arc<Subject>,
    audit: Audit,
    /// `None` until the first round starts.
    due_at: Option<Timestamp>,
}

pub enum Next {
    Round(Arc<Subject>),
    Wait,
    Stop,
}

impl Audits {
    /// Everything but `is_blind`, which is in the store.
    pub fn trust(&self, plan: &OncePlan, key: Key) -> Trust {
        self.with_route(&plan.key_name, |route| {
            let current = || route.entries.iter().filter(|entry| entry.subject.plan.is_audited_like(plan));
            let doubts_recheck =
                |entry: &Entry| entry.subject.key == key || entry.audit.suspects(Audited::Recheck).is_some();
            Trust {
                is_blind: false,
                lookup_missed_at: current().filter_map(|entry| entry.audit.suspects(Audited::Lookup)).min(),
                recheck_is_doubted: current().any(doubts_recheck),
                stalled_at: route.stalled_at,
            }
        })
    }

    pub fn note_stall(&self, plan: &OncePlan, at: Timestamp) {
        self.with_route(&plan.key_name, |route| route.stalled_at = route.stalled_at.max(Some(at)));
    }

    pub fn note_write(&self, addresses: &[ResourceAddress]) {
        for entry in locked(&self.0).values_mut().flat_map(|route| &mut route.entries) {
            entry.audit.was_written |= entry.subject.addresses.iter().any(|own| addresses.contains(own));
        }
    }

    /// Says whether the route needs a worker. A full queue keeps a fair sample, so that no kind of request goes unaudited.
    pub(super) fn offer(&self, plan: &OncePlan, now: Timestamp, make_subject: impl FnOnce() -> Subject) -> bool {
        if !self.with_route(&plan.key_name, RouteAudits::wants_another) {
            return false;
        }
        let entry = Entry { subject: make_subject().into(), audit: Audit::new(now), due_at: None };
        self.with_route(&plan.key_name, |route| {
            let waiting = route.waiting();
            if waiting.len() >= MOST_WAITING {
                route.entries.remove(waiting[fastrand::usize(..waiting.len())]);
            }
            route.entries.push(entry);
            !std::mem::replace(&mut route.has_worker, true)
        })
    }

    pub(super) fn next(&self, key_name: &str, now: Timestamp) -> Next {
        self.with_route(key_name, |route| {
            if route.entries.is_empty() {
                route.has_worker = false;
                return Next::Stop;
            }
            // A quiet route may run two rounds at once, so that a second round does not delay the next create's first.
            let is_rested = route.busy_until <= now + ROUND_INTERVAL;
            let Some(index) = route.next_due(now).filter(|_| is_rested) else { return Next::Wait };
            route.busy_until = route.busy_until.max(now) + ROUND_INTERVAL;
            if route.entries[index].due_at.replace(now).is_none() {
                route.turned_away = 0;
            }
            Next::Round(route.entries[index].subject.clone())
        })
    }

    /// Applies `judge` to the subject's audit. A resource that was never seen is one too many if others were not either.
    pub(super) fn judge(
        &self,
        subject: &Arc<Subject>,
        judge: impl FnOnce(&mut Audit) -> AuditStep,
    ) -> Option<AuditStep> {
        self.with_route(&subject.plan.key_name, |route| {
            let entry = route.entry(subject)?;
            let (step, at) = (judge(&mut entry.audit), entry.due_at.unwrap_or_default());
            match step {
                AuditStep::NeverSeen(query) => {
                    route.never_seen.retain(|earlier| at.since(*earlier) < NEVER_SEEN_SPAN);
                    route.never_seen.push(at);
                    Some(if route.never_seen.len() >= NEVER_SEEN_LIMIT { AuditStep::Blind(query) } else { step })
                }
                _ => Some(step),
            }
        })
    }

    pub(super) fn postpone(&self, subject: &Arc<Subject>, until: Timestamp) {
        self.with_route(&subject.plan.key_name, |route| route.entry(subject).map(|entry| entry.due_at = Some(until)));
    }

    pub(super) fn close(&self, subject: &Arc<Subject>) {
        self.with_route(&subject.plan.key_name, |route| route.entries.retain(|it| !Arc::ptr_eq(&it.subject, subject)));
    }

    /// Drops the misses so far, which an operator has answered for.
    pub(super) fn forget_misses(&self, plan: &OncePlan) {
        self.with_route(&plan.key_name, |route| {
            route.never_seen.clear();
            route.entries.retain(|entry| !entry.audit.has_begun());
        });
    }

    fn with_route<T>(&self, key_name: &str, work: impl FnOnce(&mut RouteAudits) -> T) -> T {
        work(locked(&self.0).entry(key_name.to_owned()).or_default())
    }
}

impl RouteAudits {
    fn wants_another(&mut self) -> bool {
        if self.waiting().len() < MOST_WAITING {
            return true;
        }
        self.turned_away += 1;
        fastrand::usize(..MOST_WAITING + self.turned_away) < MOST_WAITING
    }

    fn waiting(&self) -> Vec<usize> {
        (0..self.entries.len()).filter(|&index| self.entries[index].due_at.is_none()).collect()
    }

    /// Open audits come first, since they may be holding keys.
    fn next_due(&self, now: Timestamp) -> Option<usize> {
        let open = self.entries.iter().enumerate().filter_map(|(index, entry)| Some((entry.due_at?, index)));
        let has_room = open.clone().count() < MOST_OPEN;
        let due = open.filter(|(due_at, _)| *due_at <= now).min().map(|(_, index)| index);
        due.or_else(|| self.waiting().pop().filter(|_| has_room))
    }

    fn entry(&mut self, subject: &Arc<Subject>) -> Option<&mut Entry> {
        self.entries.iter_mut().find(|entry| Arc::ptr_eq(&entry.subject, subject))
    }
}
