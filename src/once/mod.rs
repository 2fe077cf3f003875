//! Runs `once` routes. The ledger decides, and this module reads and writes the store and talks to the CMS for it.
//!
//! `engine` has the way of a request from start to end.

mod answer;
mod engine;
mod guarded;
mod key;
mod locks;
mod lookup;
mod messages;
mod operator;
mod records;
mod sweep;

pub use engine::Engine;
pub use guarded::{GuardedRequest, GuardedResponse, Outcome, Reply};
pub use key::{Identity, identify};
pub use lookup::LookupClient;
pub use operator::OperatorError;
