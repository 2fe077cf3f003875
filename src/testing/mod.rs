//! Code that only tests, fuzzers and benchmarks use. None of it is in a release build.

#[cfg(feature = "bench")]
pub mod bench;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
#[cfg(test)]
pub mod properties;
