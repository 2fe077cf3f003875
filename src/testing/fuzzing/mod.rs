//! The bodies of the fuzz targets in `fuzz/`. Each takes any bytes, and panics only if it finds a bug.

mod request;
mod settings;
mod stored;
#[cfg(test)]
mod tests;
mod webhook;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
pub use request::{body, head};
pub use settings::config;
pub use stored::stored;
pub use webhook::signature;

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
