//! Judges a route's lookup and recheck by a resource that is known to exist, because the CMS has just created it.
//!
//! A query that misses the resource, and still misses it after `settle`, is blind. The difficulty is that the resource
//! may have been deleted or renamed meanwhile. So each query is a witness for the other, and the address that the CMS
//! gave for the resource is a third.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Drift, LookupResult, Observation, Policy, SOON, Timestamp};

/// A CMS that keeps failing gives no verdict, and is not asked for ever.
const MOST_ROUNDS: u32 = 32;
/// Hardly anyone deletes a resource this soon after its create.
const AT_ONCE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Audited {
    Lookup,
    Recheck,
}

/// What each way to the resource showed. One that the route does not have, or that was not needed, is `None`.
#[derive(Clone, Debug, Default)]
pub struct AuditRound {
    pub lookup: Option<Observation>,
    pub recheck: Option<Observation>,
    pub address: Option<Observation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AuditStep {
    /// No query called the resource absent.
    Passed,
    Again(Timestamp),
    /// The resource was changed or deleted, or the CMS gave no clear answer.
    Inconclusive,
    /// Nothing ever showed the resource. Once, that may be a quick deletion. If it keeps happening, every query is blind.
    NeverSeen(Audited),
    Blind(Audited),
}

/// The audit of one resource.
#[derive(Clone, Copy, Debug, Default)]
pub struct Audit {
    created_at: Timestamp,
    rounds: u32,
    began_at_once: bool,
    /// Since when each query has missed the resource, in the order of [`Audited::ALL`].
    missed_since: [Option<Timestamp>; 2],
    was_seen: bool,
    /// In the last round, a second way to the resource agreed that it is not there.
    seems_deleted: bool,
    /// A write to the resource has passed through the gate.
    pub was_written: bool,
}

impl Audited {
    pub const ALL: [Self; 2] = [Self::Lookup, Self::Recheck];

    pub fn name(self) -> &'static str {
        match self {
            Self::Lookup => "lookup",
            Self::Recheck => "recheck",
        }
    }
}

impl AuditRound {
    /// Whether a query has missed the resource, and the other does not show whether it exists.
    pub fn needs_address(&self) -> bool {
        self.all().any(Observation::is_empty) && !self.all().any(Observation::is_found)
    }

    fn all(&self) -> impl Iterator<Item = &Observation> {
        [&self.lookup, &self.recheck, &self.address].into_iter().flatten()
    }

    /// A recheck that shows another resource than the lookup does has missed ours.
    fn has_missed(&self, query: Audited) -> bool {
        let Some(seen) = self.of(query) else { return false };
        seen.is_empty() || (seen.drift == Drift::Renamed && self.lookup.as_ref().is_some_and(Observation::is_found))
    }

    fn of(&self, query: Audited) -> Option<&Observation> {
        match query {
            Audited::Lookup => self.lookup.as_ref(),
            Audited::Recheck => self.recheck.as_ref(),
        }
    }
}

impl Audit {
    pub fn new(created_at: Timestamp) -> Self {
        Self { created_at, ..Self::default() }
    }

    pub fn has_begun(&self) -> bool {
        self.rounds > 0
    }

    /// Since when `query` has missed a resource that probably exists.
    pub fn suspects(&self, query: Audited) -> Option<Timestamp> {
        if self.seems_deleted { None } else { self.missed_since[query as usize] }
    }

    pub fn judge(&mut self, round: &AuditRound, policy: &Policy, now: Timestamp) -> AuditStep {
        self.take_in(round, policy);
        let Some(&oldest_miss) = self.missed_since.iter().flatten().min() else { return AuditStep::Passed };
        let is_listed = round.lookup.as_ref().is_some_and(Observation::is_found);
        let has_changed = !is_listed && round.all().any(|seen| seen.drift != Drift::Unchanged);
        if has_changed || self.rounds >= MOST_ROUNDS {
            return AuditStep::Inconclusive;
        }

        // Each pause is as long as the miss has lasted, so that a lookup that only lags is soon cleared.
        let pause = now.since(oldest_miss).min((oldest_miss + policy.settle).since(now)).max(SOON);
        let Some(query) = Audited::ALL.into_iter().find(|&query| self.is_overdue(query, round, policy)) else {
            return AuditStep::Again(now + pause);
        };
        if round.all().any(Observation::is_found) {
            return AuditStep::Blind(query);
        }
        if self.was_written || self.was_seen {
            return AuditStep::Inconclusive;
        }
        if self.seems_deleted {
            return if self.began_at_once { AuditStep::NeverSeen(query) } else { AuditStep::Inconclusive };
        }
        if round.all().any(|seen| seen.shows_stall(policy)) {
            return AuditStep::Again(now + pause);
        }
        // There is no witness. Holding a sound route costs an operator's minute, and trusting a blind one duplicates.
        AuditStep::Blind(query)
    }

    fn take_in(&mut self, round: &AuditRound, policy: &Policy) {
        if !self.has_begun() {
            self.began_at_once = round.all().any(|seen| seen.asked_at.since(self.created_at) <= AT_ONCE);
        }
        self.rounds += 1;
        self.was_seen |= round.all().any(Observation::is_found);
        self.seems_deleted =
            !round.all().any(Observation::is_found) && round.all().filter(|it| it.is_empty()).count() > 1;
        for query in Audited::ALL {
            let (Some(seen), since) = (round.of(query), &mut self.missed_since[query as usize]) else { continue };
            if round.has_missed(query) {
                since.get_or_insert(seen.asked_at);
            } else if matches!(seen.result, LookupResult::Found(_) | LookupResult::Taken(_)) {
                *since = None;
            }
            // As for a resend, `settle` starts again after a stall.
            if since.is_some() && seen.shows_stall(policy) {
                *since = Some(seen.answered_at);
            }
        }
    }

    fn is_overdue(&self, query: Audited, round: &AuditRound, policy: &Policy) -> bool {
        let (Some(since), Some(seen)) = (self.missed_since[query as usize], round.of(query)) else { return false };
        self.rounds > 1 && round.has_missed(query) && seen.asked_at >= since + policy.settle
    }
}

#[cfg(test)]
mod tests {
    use super::{AuditStep::*, Audited::*, *};
    use crate::ledger::{Purpose, Question, ResourceRef, StoredAnswer, Viewer};

    /// Each round is a letter for the lookup, the recheck and the address: found, empty, renamed, unclear, down or none.
    /// The rounds are a minute apart, which is `settle`.
    fn verdict(rounds: &[&str], was_written: bool) -> AuditStep {
        let policy = Policy { settle: Duration::from_secs(60), ..Policy::default() };
        let mut audit = Audit { was_written, ..Audit::new(Timestamp(0)) };
        let mut step = Again(Timestamp(0));
        for (minute, letters) in (0..).zip(rounds) {
            assert!(matches!(step, Again(_)), "{rounds:?} ended early with {step:?}");
            let now = Timestamp(minute * 60_000);
            let [lookup, recheck, address] = [0, 1, 2].map(|index| observation(letters.as_bytes()[index], now));
            step = audit.judge(&AuditRound { lookup, recheck, address }, &policy, now);
        }
        step
    }

    fn observation(letter: u8, now: Timestamp) -> Option<Observation> {
        let found = LookupResult::Found(ResourceRef { url: None, id: None, answer: StoredAnswer::of_url(200, None) });
        let result = match letter {
            b'f' | b'r' => found,
            b'e' => LookupResult::Empty,
            b'u' => LookupResult::Unclear(String::new()),
            b'd' => LookupResult::Unavailable(String::new()),
            _ => return None,
        };
        let question = Question { purpose: Purpose::LookUpDone, viewer: Viewer::Gate };
        let drift = if letter == b'r' { Drift::Renamed } else { Drift::Unchanged };
        Some(Observation { question, asked_at: now, answered_at: now, result, drift })
    }

    #[test]
    fn a_miss_that_outlasts_settle_is_blind_unless_the_resource_went_away() {
        for (rounds, expected) in [
            (&["ff-"][..], Passed),
            (&["u--"], Passed),
            (&["ef-", "ff-"], Passed),
            (&["ef-", "ef-"], Blind(Lookup)),
            (&["fe-", "fe-"], Blind(Recheck)),
            (&["fr-", "fr-"], Blind(Recheck)),
            (&["eef", "eef"], Blind(Lookup)),
            (&["e-u", "e-u"], Blind(Lookup)),
            (&["er-"], Inconclusive),
            (&["ef-", "eee"], Inconclusive),
            (&["fe-", "eee"], Inconclusive),
            (&["e-e", "e-e"], NeverSeen(Lookup)),
            (&["ef-", "df-", "ef-"], Blind(Lookup)),
            (&["edu", "edu"], Again(Timestamp(61_000))),
        ] {
            assert_eq!(verdict(rounds, false), expected, "{rounds:?}");
        }
    }

    #[test]
    fn a_write_through_the_gate_excuses_a_miss_unless_a_witness_shows_the_resource_unchanged() {
        assert_eq!(verdict(&["e-u", "e-u"], true), Inconclusive);
        assert_eq!(verdict(&["ef-", "ef-"], true), Blind(Lookup));
    }
}
