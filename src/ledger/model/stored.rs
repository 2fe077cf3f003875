//! Records as the model keeps them. It is always `NOW`, and a tick moves every stored time back, so time adds few states.

use std::{
    cmp::Ordering,
    hash::{DefaultHasher, Hash, Hasher},
    ops::Deref,
    sync::Arc,
    time::Duration,
};

use crate::ledger::{KeyRecord, State, Timestamp, Unknown};

/// `upstream.timeout` and `settle` are one tick each.
pub const TICK: Duration = Duration::from_millis(2);
pub const NOW: Timestamp = Timestamp(10);
/// No rule tells this from any earlier time.
pub const PAST: Timestamp = Timestamp(8);

/// A record without what decides nothing. It is hashed once, since hashing is most of a checker's work.
#[derive(Clone, Debug)]
pub struct Stored {
    record: Arc<KeyRecord>,
    digest: u64,
}

impl Stored {
    pub fn new(mut record: KeyRecord) -> Self {
        let blank = |unknown: &mut Unknown| (unknown.since, unknown.cause) = (PAST, String::new());
        (record.history, record.created_at) = (Vec::new(), PAST);
        match &mut record.state {
            State::InFlight(claim) => {
                claim.claimed_at = PAST;
                claim.before.iter_mut().for_each(|(_, unknown)| blank(unknown));
            }
            State::Unknown(unknown) => blank(unknown),
            State::Done(_) => {}
        }
        let mut hasher = DefaultHasher::new();
        record.hash(&mut hasher);
        Self { record: record.into(), digest: hasher.finish() }
    }

    pub fn edit(&mut self, edit: impl FnOnce(&mut KeyRecord)) {
        let mut record = KeyRecord::clone(self);
        edit(&mut record);
        *self = Self::new(record);
    }

    pub fn age(&mut self) {
        let age = |time: &mut Timestamp, floor| *time = Timestamp(time.0 - (NOW.0 - PAST.0)).max(floor);
        self.edit(|record| {
            record.expires_at.iter_mut().for_each(|time| age(time, NOW));
            match &mut record.state {
                State::InFlight(claim) => {
                    age(&mut claim.deadline, NOW);
                    claim.before.iter_mut().for_each(|(_, unknown)| age(&mut unknown.settle_from, PAST));
                }
                State::Unknown(unknown) => age(&mut unknown.settle_from, PAST),
                State::Done(done) => age(&mut done.confirmed_at, PAST),
            }
        });
    }
}

impl Deref for Stored {
    type Target = KeyRecord;

    fn deref(&self) -> &KeyRecord {
        &self.record
    }
}

impl Hash for Stored {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.digest);
    }
}

impl Ord for Stored {
    fn cmp(&self, other: &Self) -> Ordering {
        self.digest.cmp(&other.digest)
    }
}

impl PartialOrd for Stored {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Stored {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Eq for Stored {}
