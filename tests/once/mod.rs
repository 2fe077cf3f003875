//! `once` routes without a lookup: one send for each key, and its answer for every repeat.

mod answers;
mod bad_input;
mod bodies;
mod callers;
mod charsets;
mod concurrency;
mod crashes;
mod ending;
mod fingerprints;
mod graphql;
mod keys;
mod matching;
mod replay;
mod retention;
mod unknown;
