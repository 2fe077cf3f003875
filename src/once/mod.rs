//! Runs `once` routes. The ledger decides, and this module reads and writes the store and talks to the CMS for it.
//!
//! `engine` has the way of a request from start to end.

mod answer;
mod ask;
mod audit;
mod batch;
mod dated;
mod ending;
mod engine;
mod guarded;
mod key;
mod locate;
mod locks;
mod lookup;
mod messages;
mod operator;
mod origin;
mod owners;
mod progress;
mod records;
mod send;
mod sweep;
mod trial;
mod writes;

pub use audit::{AUDIT_RESULTS, BlindVerdict, stored_verdicts};
pub use batch::{BatchItem, BatchResult, passing_problem, problems};
pub use ending::Undelivered;
pub use engine::Engine;
pub use guarded::{GuardedRequest, GuardedResponse, Outcome, Reply};
pub use key::{Identity, identify};
pub use lookup::{LookupClient, MadeUpLookup};
pub use operator::{Adopted, Adoption, Asked, BulkRelease, Expected, OperatorError, Reconciled};
pub use trial::Trial;
pub use writes::PassingWrite;

/// For the fuzz targets.
#[cfg(any(test, fuzzing))]
pub mod parsers {
    pub use super::{
        answer::classify, batch::records::answers as answers_by_record, dated::seconds_of, lookup::cache::resources_in,
    };
}
