//! The rules for one key, as plain functions of its record, an event and the time. No I/O and no clock,
//! so tests and the model checker run the very code that the gate runs.

mod check;
mod decide;
mod ids;
mod markup;
#[cfg(test)]
mod model;
mod probe;
pub mod raw;
mod record;
#[cfg(test)]
mod tests;
mod time;
mod transition;

pub use check::{Check, Compare};
pub use decide::{Absence, AbsentFor, Hold, Next, OnAbsent, OnMismatch, Policy, host_name, next_step};
pub use ids::{AttemptId, Caller, Fingerprint, Key, LeaseId};
pub use probe::{LookupResult, LookupSpec};
pub use record::{
    CallerAnswer, Claim, Done, HistoryEntry, HistoryKind, KeyMetadata, KeyRecord, LastSend, State, StateName,
    StoredAnswer, Unknown, Version,
};
pub use time::Timestamp;
pub use transition::{Attempt, Change, InFlight, ResourceRef, SendOutcome};
