//! How a record changes. Each change is stored only if the record still has the version it was made from.

use std::time::Duration;

use super::{
    AttemptId, Caller, CallerAnswer, Claim, Done, Fingerprint, HistoryEntry, HistoryKind, KeyMetadata, KeyRecord,
    LastSend, LeaseId, State, StoredAnswer, Timestamp, Unknown, Version,
};

/// The first events say how a key began and the last ones how it stands, so the middle is dropped.
const HISTORY_HEAD: usize = 4;
const HISTORY_LIMIT: usize = 24;
const SHORTEST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Change {
    Keep,
    Put(Box<KeyRecord>),
    Free,
}

/// One request's bid to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Attempt {
    pub attempt: AttemptId,
    pub caller: Caller,
    pub fingerprint: Fingerprint,
    pub lease: LeaseId,
    pub timeout: Duration,
}

/// A record at the CMS, as an answer or a lookup showed it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ResourceRef {
    pub url: Option<String>,
    pub id: Option<String>,
    pub answer: StoredAnswer,
}

/// How a send ended.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SendOutcome {
    Created(ResourceRef),
    /// The CMS refused it, or it was never sent.
    NotApplied(String),
    Unknown(String),
}

/// An operator may not touch a key whose request is under way.
#[derive(Debug, PartialEq, Eq)]
pub struct InFlight;

impl KeyRecord {
    /// The claim of a free key.
    pub fn claim(metadata: KeyMetadata, ticket: Attempt, now: Timestamp) -> Self {
        let mut record = Self::begin(metadata, ticket, ticket.state(None, now), now);
        record.log(HistoryKind::Claimed, "", now);
        record
    }

    /// A free key whose record the CMS turns out to have already.
    pub fn existing(metadata: KeyMetadata, ticket: Attempt, located: ResourceRef, now: Timestamp) -> Self {
        let mut record = Self::begin(metadata, ticket, located.state(Some(ticket.caller), now), now);
        record.log(HistoryKind::Recovered, "the CMS had it before the first create", now);
        record
    }

    /// The claim of an unknown key. The caller has the evidence for it from `next_step` or `permits_resend`.
    pub fn reclaim(&self, ticket: Attempt, now: Timestamp) -> Option<Self> {
        let before = (self.last_send, self.unknown()?.clone());
        let mut next = self.moved_to(ticket.state(Some(before), now), now);
        next.last_send = ticket.sender(false);
        next.log(HistoryKind::Resent, "", now);
        Some(next)
    }

    /// Records how `attempt` ended. A late ending still counts, unless something has superseded it.
    pub fn conclude(&self, attempt: AttemptId, ending: SendOutcome, now: Timestamp) -> Change {
        if self.last_send.attempt != attempt {
            return Change::Keep;
        }
        match (&self.state, ending) {
            (
                State::Done(Done { answer: None, .. }) | State::InFlight(_) | State::Unknown(_),
                SendOutcome::Created(located),
            ) => {
                let detail = format!("the CMS answered {}", located.answer.status);
                self.put(located.state(Some(self.last_send.caller), now), HistoryKind::Created, &detail, now)
            }
            (State::Done(_), _) => Change::Keep,
            (_, SendOutcome::NotApplied(_)) if self.last_send.is_first => Change::Free,
            (State::InFlight(Claim { before: Some((sender, unknown)), .. }), SendOutcome::NotApplied(why)) => {
                let restored = Self { last_send: *sender, ..self.clone() };
                restored.put(State::Unknown(unknown.clone()), HistoryKind::NotApplied, &why, now)
            }
            (_, SendOutcome::NotApplied(_)) => Change::Keep,
            (_, SendOutcome::Unknown(cause)) => self.lose(cause, now, now),
        }
    }

    /// The holder of the claim is gone. Its request may be under way until the claim's deadline.
    pub fn lapse(&self, now: Timestamp) -> Change {
        match &self.state {
            State::InFlight(claim) => {
                self.lose("the gate that claimed it did not record an answer".into(), claim.deadline.max(now), now)
            }
            _ => Change::Keep,
        }
    }

    /// A lookup found the record, with the credentials of `finder` or else with the gate's own.
    /// `attempt` is the latest send that it knew of. After a newer one, what it found may have been deleted and replaced.
    pub fn recover(&self, attempt: AttemptId, located: ResourceRef, finder: Option<Caller>, now: Timestamp) -> Change {
        if self.last_send.attempt != attempt {
            return Change::Keep;
        }
        let is_news = match &self.state {
            State::Unknown(_) => true,
            State::Done(done) => done.answer.is_none() && finder.is_some(),
            State::InFlight(_) => false,
        };
        let whose = if finder.is_some() { "a caller's" } else { "the gate's own" };
        let detail = format!("a lookup with {whose} credentials found it");
        if is_news { self.put(located.state(finder, now), HistoryKind::Recovered, &detail, now) } else { Change::Keep }
    }

    /// A lookup left the key unknown.
    pub fn note(&self, finding: &str, now: Timestamp) -> Change {
        match self.unknown() {
            Some(unknown) if unknown.finding.as_deref() != Some(finding) => {
                let state = State::Unknown(Unknown { finding: Some(finding.to_owned()), ..unknown.clone() });
                self.put(state, HistoryKind::LookedUp, finding, now)
            }
            _ => Change::Keep,
        }
    }

    /// Takes on a background lookup if one is due, so that other gates leave it. Each wait is as long as the key had been unknown.
    pub fn book_lookup(&self, now: Timestamp) -> Option<Self> {
        let unknown = self.unknown()?;
        let last = unknown.looked_at.unwrap_or(unknown.since);
        let is_due = now.since(last) >= last.since(unknown.since).clamp(SHORTEST_BACKOFF, LONGEST_BACKOFF);
        is_due.then(|| self.moved_to(State::Unknown(Unknown { looked_at: Some(now), ..unknown.clone() }), now))
    }

    /// A recheck that began at `asked_at` saw the record.
    pub fn confirm(&self, asked_at: Timestamp) -> Change {
        self.done().map_or(Change::Keep, |done| {
            let state = State::Done(Done { confirmed_at: asked_at, ..done.clone() });
            Change::Put(self.moved_to(state, asked_at).into())
        })
    }

    /// An operator vouches that the sender's request made the record at `url`.
    pub fn adopt(&self, url: &str, id: Option<String>, now: Timestamp) -> Result<Change, InFlight> {
        self.release()?;
        let known_id = self.done().filter(|done| done.url.as_deref() == Some(url)).and_then(|done| done.id.clone());
        let located = ResourceRef {
            url: Some(url.to_owned()),
            id: id.or(known_id),
            answer: StoredAnswer::of_url(201, Some(url)),
        };
        Ok(self.put(located.state(Some(self.last_send.caller), now), HistoryKind::Adopted, url, now))
    }

    /// An operator vouches that the key may be created again.
    pub fn release(&self) -> Result<Change, InFlight> {
        if matches!(self.state, State::InFlight(_)) { Err(InFlight) } else { Ok(Change::Free) }
    }

    fn begin(metadata: KeyMetadata, ticket: Attempt, state: State, now: Timestamp) -> Self {
        Self {
            version: Version { origin: ticket.attempt, writes: 0 },
            expires_at: expiry(&metadata, &state, now),
            metadata,
            last_send: ticket.sender(true),
            state,
            created_at: now,
            history: Vec::new(),
        }
    }

    fn lose(&self, cause: String, settle_from: Timestamp, now: Timestamp) -> Change {
        let earlier = match &self.state {
            State::InFlight(claim) => claim.before.as_ref().map(|(_, unknown)| unknown),
            _ => self.unknown(),
        };
        let unknown = Unknown {
            since: earlier.map_or(now, |earlier| earlier.since),
            settle_from: earlier.map_or(settle_from, |earlier| earlier.settle_from.max(settle_from)),
            cause: cause.clone(),
            finding: None,
            looked_at: None,
        };
        self.put(State::Unknown(unknown), HistoryKind::Unknown, &cause, now)
    }

    fn put(&self, state: State, kind: HistoryKind, detail: &str, now: Timestamp) -> Change {
        let mut next = self.moved_to(state, now);
        next.log(kind, detail, now);
        Change::Put(next.into())
    }

    fn moved_to(&self, state: State, now: Timestamp) -> Self {
        let stays = state.name() == self.state.name();
        Self {
            version: Version { writes: self.version.writes.wrapping_add(1), ..self.version },
            expires_at: if stays { self.expires_at } else { expiry(&self.metadata, &state, now) },
            state,
            ..self.clone()
        }
    }

    fn log(&mut self, kind: HistoryKind, detail: &str, at: Timestamp) {
        if self.history.len() >= HISTORY_LIMIT {
            self.history.remove(HISTORY_HEAD);
        }
        self.history.push(HistoryEntry { at, kind, detail: detail.to_owned() });
    }
}

fn expiry(metadata: &KeyMetadata, state: &State, now: Timestamp) -> Option<Timestamp> {
    let from = match state {
        State::InFlight(_) => return None,
        State::Done(_) => now,
        State::Unknown(unknown) => unknown.settle_from.max(now),
    };
    Some(from + Duration::from_millis(metadata.retention_ms?))
}

impl Attempt {
    fn sender(self, is_first: bool) -> LastSend {
        LastSend { attempt: self.attempt, is_first, caller: self.caller, fingerprint: self.fingerprint }
    }

    fn state(self, before: Option<(LastSend, Unknown)>, now: Timestamp) -> State {
        State::InFlight(Claim { lease: self.lease, claimed_at: now, deadline: now + self.timeout, before })
    }
}

impl ResourceRef {
    fn state(self, earned_by: Option<Caller>, now: Timestamp) -> State {
        let earned = earned_by.map(|by| CallerAnswer { by, answer: self.answer });
        State::Done(Done { url: self.url, id: self.id, answer: earned, confirmed_at: now })
    }
}
