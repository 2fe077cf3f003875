//! The export format: lines of JSON. A header, one line for each item, and a last line with their number and hash.
//! Checksum lines in between let a reader of a stream verify the items so far without waiting for the end.
//! It is a stored format: add optional fields, and never change one.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Totals;
use crate::{
    inbox::{HighWaterMark, InboxEvent, Payload, Receipt},
    ledger::{Key, KeyRecord, Timestamp},
};

pub const MEDIA_TYPE: &str = "application/jsonl";
const FORMAT: u32 = 1;
const LONGEST_HEADER: usize = 4096;

#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    oncegate_export: u32,
    pub exported_at: Timestamp,
    caller_secret: Key,
    /// The number of keys and events when the export began, for showing progress.
    pub estimate: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    #[serde(rename = "note")]
    Meta {
        name: String,
        value: String,
    },
    Key {
        key: Key,
        record: Box<KeyRecord>,
    },
    Receipt(Receipt),
    Event {
        event: Box<InboxEvent>,
        payload: Box<Payload>,
    },
    Mark(HighWaterMark),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ControlLine {
    Check(Checksum),
    End(Checksum),
    Failed(String),
}

/// The hash covers the header and the items so far, without their line ends.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
struct Checksum {
    items: u64,
    blake3: String,
}

/// Why something is not a whole export.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidExport {
    #[error("it is not an oncegate export; a compressed one must be unpacked first")]
    NotAnExport,
    #[error("it has format {0}, and this oncegate reads format {FORMAT}; use a newer oncegate")]
    NewerFormat(u32),
    #[error("it is cut off after {0} items")]
    CutOff(u64),
    #[error("line {0} is damaged: {1}")]
    Line(u64, String),
    #[error("it does not match the hash in line {0}, so it was damaged or edited")]
    HashMismatch(u64),
    #[error("the store could not be read to the end: {0}")]
    Failed(String),
}

impl Header {
    pub fn new(exported_at: Timestamp, caller_secret: [u8; 32], estimate: u64) -> Self {
        Self { oncegate_export: FORMAT, exported_at, caller_secret: Key(caller_secret), estimate }
    }

    pub fn caller_secret(&self) -> [u8; 32] {
        self.caller_secret.0
    }
}

impl Checksum {
    fn new(items: u64, hasher: &blake3::Hasher) -> Self {
        Self { items, blake3: hasher.finalize().to_string() }
    }
}

#[derive(Default)]
pub struct Encoder {
    output: Vec<u8>,
    hasher: blake3::Hasher,
    items: u64,
}

impl Encoder {
    pub fn new(header: &Header) -> Self {
        let mut encoder = Self::default();
        encoder.hashed_line(header);
        encoder
    }

    pub fn push(&mut self, item: &Item) {
        self.items += 1;
        self.hashed_line(item);
    }

    pub fn buffered(&self) -> usize {
        self.output.len()
    }

    pub fn take(&mut self) -> Bytes {
        self.end_chunk(&ControlLine::Check(Checksum::new(self.items, &self.hasher)))
    }

    pub fn finish(mut self) -> Bytes {
        self.end_chunk(&ControlLine::End(Checksum::new(self.items, &self.hasher)))
    }

    pub fn fail(mut self, cause: String) -> Bytes {
        self.end_chunk(&ControlLine::Failed(cause))
    }

    fn end_chunk(&mut self, control: &ControlLine) -> Bytes {
        self.line(control);
        std::mem::take(&mut self.output).into()
    }

    fn hashed_line(&mut self, value: &impl Serialize) {
        let line = self.line(value);
        self.hasher.update(&self.output[line]);
    }

    fn line(&mut self, value: &impl Serialize) -> Range<usize> {
        let start = self.output.len();
        serde_json::to_writer(&mut self.output, value).expect("stored types are plain data");
        self.output.push(b'\n');
        start..self.output.len() - 1
    }
}

/// Takes an export in chunks of any size, and returns each item once a checksum line has verified it.
#[derive(Default)]
pub struct Decoder {
    header: Option<Header>,
    totals: Totals,
    partial_line: Vec<u8>,
    unchecked: Vec<Item>,
    hasher: blake3::Hasher,
    lines: u64,
    has_ended: bool,
}

impl Decoder {
    pub fn push(&mut self, mut chunk: &[u8]) -> Result<Vec<Item>, InvalidExport> {
        let mut items = Vec::new();
        while let Some(end) = memchr::memchr(b'\n', chunk) {
            let mut line = std::mem::take(&mut self.partial_line);
            line.extend_from_slice(&chunk[..end]);
            items.extend(self.line(&line)?);
            chunk = &chunk[end + 1..];
        }
        self.partial_line.extend_from_slice(chunk);
        if self.header.is_none() && self.partial_line.len() > LONGEST_HEADER {
            Err(InvalidExport::NotAnExport)
        } else {
            Ok(items)
        }
    }

    pub fn header(&self) -> Option<&Header> {
        self.header.as_ref()
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// Returns the items that were still held back.
    pub fn finish(&mut self) -> Result<(Header, Vec<Item>), InvalidExport> {
        let cut_off = InvalidExport::CutOff(self.totals.items());
        let items = match self.push(b"\n") {
            Err(InvalidExport::Line(..)) if !self.has_ended => return Err(cut_off),
            items => items?,
        };
        match &self.header {
            Some(header) if self.has_ended => Ok((header.clone(), items)),
            _ => Err(cut_off),
        }
    }

    fn line(&mut self, line: &[u8]) -> Result<Vec<Item>, InvalidExport> {
        // Terminals and editors change line ends and add byte-order marks.
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        self.lines += 1;
        if line.is_empty() {
            return Ok(Vec::new());
        } else if self.has_ended {
            return Err(InvalidExport::Line(self.lines, "it follows the end of the export".into()));
        } else if self.header.is_none() {
            self.header = Some(parse_header(line)?);
        } else if let Ok(control) = serde_json::from_slice(line) {
            return self.read_control_line(control);
        } else {
            let damaged =
                |error: serde_json::Error| InvalidExport::Line(self.lines, error.to_string().replace("line 1 ", ""));
            let item = serde_json::from_slice(line).map_err(damaged)?;
            self.totals.add(&item);
            self.unchecked.push(item);
        }
        self.hasher.update(line);
        Ok(Vec::new())
    }

    fn read_control_line(&mut self, control: ControlLine) -> Result<Vec<Item>, InvalidExport> {
        self.has_ended = matches!(control, ControlLine::End(_));
        match control {
            ControlLine::Failed(cause) => Err(InvalidExport::Failed(cause)),
            ControlLine::Check(sum) | ControlLine::End(sum)
                if sum == Checksum::new(self.totals.items(), &self.hasher) =>
            {
                Ok(std::mem::take(&mut self.unchecked))
            }
            _ => Err(InvalidExport::HashMismatch(self.lines)),
        }
    }
}

fn parse_header(line: &[u8]) -> Result<Header, InvalidExport> {
    let header: serde_json::Value = serde_json::from_slice(line).map_err(|_| InvalidExport::NotAnExport)?;
    match header["oncegate_export"].as_u64().and_then(|format| format.try_into().ok()) {
        Some(FORMAT) => {
            Header::deserialize(header).map_err(|_| InvalidExport::Line(1, "it is not a whole header".into()))
        }
        Some(format @ FORMAT..) => Err(InvalidExport::NewerFormat(format)),
        _ => Err(InvalidExport::NotAnExport),
    }
}
