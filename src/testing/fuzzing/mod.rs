//! The bodies of the fuzz targets in `fuzz/`. Each takes any bytes, and panics only if it finds a bug.

mod answer;
mod connection;
mod disk;
mod operator;
mod request;
mod settings;
mod stored;
mod stream;
#[cfg(test)]
mod tests;
mod webhook;

use std::sync::Arc;

pub use answer::answer;
use bytes::Bytes;
pub use connection::connection;
pub use disk::disk;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
pub use operator::operator;
pub use request::{body, head};
pub use settings::config;
pub use stored::stored;
pub use stream::stream;
pub use webhook::signature;

use crate::{
    config::{Config, ConfigLoader, Size},
    ledger::Timestamp,
    request::{Head, Request},
};

const NOW: Timestamp = Timestamp(1_767_225_600_000);

fn load(config: &str) -> Arc<Config> {
    ConfigLoader::default().load_text("gate.yaml", config).unwrap_or_else(|error| panic!("{error}")).into()
}

fn request_of(method: Method, target: &[u8], headers: HeaderMap, body: Bytes) -> Request {
    Request::new(Head::new(method, target, headers), body, Size(64 << 10))
}

/// Reads a first line, headers, a blank line and a body, and skips lines that are not valid headers.
fn parse_message(input: &[u8]) -> (&[u8], HeaderMap, Bytes) {
    let end = memchr::memmem::find(input, b"\n\n").unwrap_or(input.len());
    let mut lines = input[..end].split(|&byte| byte == b'\n');
    let first = lines.next().unwrap_or_default();
    let header = |line: &[u8]| {
        let (name, value) = line.split_at(memchr::memchr(b':', line)?);
        Some((HeaderName::from_bytes(name).ok()?, HeaderValue::from_bytes(value[1..].trim_ascii()).ok()?))
    };
    (first, lines.filter_map(header).collect(), Bytes::copy_from_slice(input.get(end + 2..).unwrap_or_default()))
}
