//! A request's way through a gate, as `once` drives it, with a pause wherever it waits for the store or the CMS.

use super::{
    ANONYMOUS, BOB, Scenario, Who,
    cms::{Effect, Fate, Write, id_in, located},
    stored::{NOW, PAST, Stored, TICK},
    world::World,
};
use crate::ledger::{
    Absence, Attempt, AttemptId, Change, KeyMetadata, KeyRecord, LeaseId, LookupSpec, Next, OnMismatch, SendOutcome,
    next_step,
};

const HOST: &str = "";

/// What a gate is about to do, with the record as it last read it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Phase {
    #[default]
    Idle,
    /// Storing what a lookup found: with the gate's own credentials if there is no `who`, and before a create if there is no record.
    Recovering {
        who: Option<Who>,
        record: Option<Stored>,
        id: usize,
    },
    Freeing {
        record: Stored,
    },
    Claiming {
        who: Who,
        record: Option<Stored>,
    },
    Sending {
        who: Who,
        record: Stored,
        attempt: usize,
        ticks: u8,
    },
    Concluding {
        who: Who,
        record: Stored,
        attempt: usize,
        heard: Heard,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Heard {
    Created(usize),
    Refused,
    Nothing,
}

impl Phase {
    pub fn record(&mut self) -> Option<&mut Stored> {
        match self {
            Self::Idle => None,
            Self::Recovering { record, .. } | Self::Claiming { record, .. } => record.as_mut(),
            Self::Freeing { record } | Self::Sending { record, .. } | Self::Concluding { record, .. } => Some(record),
        }
    }
}

impl World {
    /// Reading and asking the CMS are one step: a write between them fails the same swap as a write just after them.
    pub fn arrive(&mut self, scenario: &Scenario, who: Who, cms_answers: bool) -> Option<Phase> {
        let record = self.store.clone();
        let deleted_at = if self.saw_delete { NOW } else { PAST };
        match next_step(record.as_deref(), who.caller(), &scenario.policy, deleted_at, NOW) {
            Next::Create if !scenario.before_create => self.bid(scenario, who, None),
            Next::Resend => self.bid(scenario, who, record),
            Next::Create | Next::LookUp => self.look_up(scenario, Some(who), record, cms_answers),
            Next::Recheck => self.recheck(scenario, who, record?),
            Next::Replay | Next::LookUpForCaller | Next::OtherCaller => self.repeat_of_done(scenario, who, record?),
            Next::Wait | Next::Hold => None,
        }
    }

    pub fn sweep(&self, scenario: &Scenario) -> Option<Phase> {
        let record = self.store.clone().filter(|record| record.unknown().is_some());
        let record =
            record.filter(|record| scenario.policy.has_own_credentials && record.can_look_up(&scenario.policy))?;
        self.look_up(scenario, None, Some(record), true)
    }

    /// A request that is decided again counts as over: the same one may arrive anew at any time.
    pub fn proceed(&mut self, scenario: &Scenario, phase: Phase) -> Option<Phase> {
        let next = match phase {
            Phase::Recovering { who, record, id } => self.recover(scenario, who, record, id),
            Phase::Freeing { record } => self.apply(Some(&record), Change::Free).then_some(Phase::Idle),
            Phase::Claiming { who, record } => self.claim(scenario, who, record),
            Phase::Concluding { who, record, attempt, heard } => self.conclude(scenario, who, record, attempt, heard),
            Phase::Idle | Phase::Sending { .. } => return None,
        };
        Some(next.unwrap_or_default())
    }

    /// A gate whose lease has lapsed may still send, until the claim's deadline.
    pub fn send(&mut self, scenario: &Scenario, phase: Phase, fate: Fate) -> Option<Phase> {
        let Phase::Sending { who, record, attempt, ticks } = phase else { return None };
        if fate != Fate::Refused && ticks > 1 {
            return None;
        }
        self.witness.note_send(scenario, &self.cms, attempt, ticks <= 1);
        let same = self.cms.records().next().filter(|_| scenario.policy.destination_deduplicates);
        let (effect, heard) = match fate {
            Fate::Answered => (Effect::Shown, Heard::Created(same.unwrap_or(attempt))),
            Fate::AnswerLost => (Effect::Hidden, Heard::Nothing),
            Fate::RequestLost => (Effect::Nothing, Heard::Nothing),
            Fate::Refused => (Effect::Nothing, Heard::Refused),
        };
        if same.is_none() && effect != Effect::Nothing {
            let made = &mut self.cms.attempts[attempt];
            (made.who, made.effect) = (who, effect);
        }
        Some(Phase::Concluding { who, record, attempt, heard })
    }

    fn look_up(&self, scenario: &Scenario, who: Option<Who>, record: Option<Stored>, answers: bool) -> Option<Phase> {
        let policy = &scenario.policy;
        let list = |viewer| answers.then(|| self.cms.list(scenario, viewer));
        let mut listed = list(who.and_then(Who::viewer));
        if let (Some(done), Some(listed)) = (record.as_ref().and_then(|record| record.done()), &mut listed) {
            listed.retain(|&id| id == id_in(done.id.as_ref()));
        }
        if let Some(&[id]) = listed.as_deref() {
            return Some(Phase::Recovering { who, record, id });
        }
        let who = who?;
        let Some(record) = record else {
            return listed.is_none_or(|listed| listed.is_empty()).then(|| self.bid(scenario, who, None))?;
        };
        record.unknown()?;
        let mut absence = Absence { asked_at: NOW, seen_by: Some(who.caller()) };
        if policy.has_own_credentials {
            (listed, absence.seen_by) = (list(None), None);
        }
        match listed.as_deref() {
            Some(&[id]) => Some(Phase::Recovering { who: None, record: Some(record), id }),
            Some([]) if record.permits_resend(absence, policy).is_ok() => self.bid(scenario, who, Some(record)),
            Some([]) | None if policy.destination_deduplicates => self.bid(scenario, who, Some(record)),
            _ => None,
        }
    }

    fn recover(&mut self, scenario: &Scenario, who: Option<Who>, record: Option<Stored>, id: usize) -> Option<Phase> {
        let found = located(id, who.and_then(Who::viewer));
        let saved = match record {
            Some(seen) => self.amend(seen.clone(), |record| {
                record.recover(seen.last_send.attempt, found.clone(), who.map(Who::caller), NOW)
            }),
            None => {
                let existing = KeyRecord::existing(metadata(scenario), self.ticket(scenario, who?)?, found, NOW);
                self.begin(None, existing)
            }
        };
        self.answer(scenario, who?, &saved.filter(|record| record.done().is_some())?, Some(id))
    }

    fn recheck(&mut self, scenario: &Scenario, who: Who, record: Stored) -> Option<Phase> {
        let viewer = who.viewer().filter(|_| !scenario.policy.has_own_credentials);
        if !self.cms.shows(scenario, id_in(record.done()?.id.as_ref()), viewer) {
            return Some(Phase::Freeing { record });
        }
        self.apply(Some(&record), record.confirm(NOW));
        Some(self.repeat_of_done(scenario, who, record).unwrap_or_default())
    }

    fn repeat_of_done(&mut self, scenario: &Scenario, who: Who, record: Stored) -> Option<Phase> {
        match record.when_done(who.caller(), &scenario.policy) {
            Next::LookUpForCaller => self.look_up(scenario, Some(who), Some(record), true),
            _ => self.answer(scenario, who, &record, None),
        }
    }

    fn bid(&self, scenario: &Scenario, who: Who, record: Option<Stored>) -> Option<Phase> {
        self.ticket(scenario, who)?;
        let is_rejected = record.as_ref().is_some_and(|record| is_rejected(scenario, who, record));
        (!is_rejected).then_some(Phase::Claiming { who, record })
    }

    fn claim(&mut self, scenario: &Scenario, who: Who, from: Option<Stored>) -> Option<Phase> {
        let (ticket, attempt) = (self.ticket(scenario, who)?, self.cms.attempts.len());
        let claim = match &from {
            Some(record) => record.reclaim(ticket, NOW)?,
            None => KeyRecord::claim(metadata(scenario), ticket, NOW),
        };
        Some(Phase::Sending { who, record: self.begin(from, claim)?, attempt, ticks: 0 })
    }

    fn conclude(
        &mut self,
        scenario: &Scenario,
        who: Who,
        claim: Stored,
        attempt: usize,
        heard: Heard,
    ) -> Option<Phase> {
        let ending = match heard {
            Heard::Created(id) => SendOutcome::Created(located(id, who.viewer())),
            Heard::Refused => SendOutcome::NotApplied(String::new()),
            Heard::Nothing => SendOutcome::Unknown(String::new()),
        };
        let saved = self.amend(claim, |record| record.conclude(token(attempt), ending.clone(), NOW))?;
        let Heard::Created(id) = heard else { return None };
        if saved.answer_for(who.caller()) == Some(&located(id, who.viewer()).answer) {
            self.tell(scenario, who, &saved, id, false);
        }
        None
    }

    /// As `repeat::answer`: with what the caller earned, or else with what its `own` lookup showed it.
    fn answer(&mut self, scenario: &Scenario, who: Who, record: &Stored, own: Option<usize>) -> Option<Phase> {
        let earned = record.answer_for(who.caller());
        earned.into_iter().for_each(|answer| self.witness.note_replay(who, record, answer));
        let id = earned.and(record.done()).map(|done| id_in(done.url.as_ref())).or(own)?;
        if !is_rejected(scenario, who, record) {
            self.tell(scenario, who, record, id, record.is_mismatch(who.fingerprint(), HOST));
        }
        Some(Phase::Idle)
    }

    fn ticket(&self, scenario: &Scenario, who: Who) -> Option<Attempt> {
        let (attempt, holder) = (self.cms.attempts.len(), LeaseId([0; 8]));
        let (caller, fingerprint) = (who.caller(), who.fingerprint());
        // Alice and Bob are alike, so only she needs to go first.
        (attempt < scenario.most_claims && (attempt > 0 || who.caller != BOB.caller)).then(|| Attempt {
            attempt: token(attempt),
            caller,
            fingerprint,
            lease: holder,
            timeout: TICK,
        })
    }

    /// Stores a record that was made from a ticket.
    fn begin(&mut self, from: Option<Stored>, record: KeyRecord) -> Option<Stored> {
        self.apply(from.as_ref(), Change::Put(record.into())).then_some(())?;
        self.cms.attempts.push(Write { who: ANONYMOUS, effect: Effect::Nothing, is_waived: false });
        self.store.clone()
    }
}

fn is_rejected(scenario: &Scenario, who: Who, record: &KeyRecord) -> bool {
    scenario.policy.on_mismatch == OnMismatch::Reject && record.is_mismatch(who.fingerprint(), HOST)
}

fn token(attempt: usize) -> AttemptId {
    AttemptId((attempt as u64).to_le_bytes())
}

fn metadata(scenario: &Scenario) -> KeyMetadata {
    let conclusive = !scenario.renames;
    let probe = LookupSpec { get: String::new(), also_absent: vec![], matches: vec![], verify: vec![], conclusive };
    KeyMetadata {
        route: String::new(),
        namespace: None,
        alias: String::new(),
        stand_in: false,
        captures: Vec::new(),
        host: HOST.into(),
        scheme: String::new(),
        idempotency_key: String::new(),
        lookup: scenario.policy.has_lookup.then_some(probe),
        retention_ms: scenario.expires.then_some(TICK.as_millis() as u64),
    }
}
