//! oncegate is a reverse proxy that makes writes to a CMS safe to retry.
//!
//! The product is the `oncegate` command; this library is its implementation.

mod admin;
#[cfg(feature = "bench")]
#[doc(hidden)]
pub mod bench;
mod cli;
mod config;
mod demo;
mod document;
mod failpoint;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod inbox;
mod ledger;
mod limits;
mod memo;
mod once;
mod problem;
#[cfg(test)]
mod properties;
mod proxy;
mod random;
mod request;
mod retry;
mod route;
mod server;
mod signature;
mod store;
mod telemetry;
mod template;
mod tls;
mod upstream;
mod webhook;

pub use cli::run;
