//! Reads sled's `db` file without sled, which stops at the first damaged byte and overwrites what follows.
//!
//! The file is a log in segments of one size, which are reused in any order. A segment has a header with its number,
//! and then messages. Each message has a checksum, and replaces or amends one page of the tree. This is the format of
//! sled 0.34.

use std::{
    fs::File,
    io::{self, ErrorKind},
    os::unix::fs::FileExt,
};

use super::{database::SEGMENT_BYTES, directory::Directory};

const SEGMENT_HEADER: usize = 20;
/// sled starts no message in a segment that has less room than this.
const LONGEST_MESSAGE_HEADER: usize = 32;

// The kinds of message that matter here.
const PADDING: u8 = 2;
const FREE: u8 = 4;
const NODE: u8 = 8;
const LINK: u8 = 10;

pub struct Log {
    file: File,
    /// Oldest first.
    pub segments: Vec<Segment>,
}

pub struct Segment {
    pub number: u64,
    /// The number of the last segment that sled had synced when it began this one. `None` if the header is damaged.
    pub synced: Option<u64>,
    offset: u64,
}

pub struct Message<'a> {
    pub page: u64,
    pub change: PageChange<'a>,
    /// Whether something earlier in the segment cannot be read.
    pub is_after_gap: bool,
}

/// Names lack their page's prefix.
pub enum PageChange<'a> {
    /// The page is now this leaf, or with `None` something that holds no cells.
    Replace(Option<Leaf<'a>>),
    Set(&'a [u8], Span<'a>),
    Delete(&'a [u8]),
    Other,
}

/// The cells whose names are at least `low` and below `high`. An empty `high` is no limit.
pub struct Leaf<'a> {
    pub low: &'a [u8],
    pub high: &'a [u8],
    pub prefix: &'a [u8],
    pub cells: Vec<(&'a [u8], Span<'a>)>,
}

/// Bytes, and where they are in the file.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub bytes: &'a [u8],
    pub offset: u64,
}

/// A message whose checksum is right.
struct Frame<'a> {
    kind: u8,
    segment: u64,
    page: u64,
    body: Span<'a>,
}

impl Log {
    /// `None` if there is no such file.
    pub fn open(directory: &Directory) -> io::Result<Option<Self>> {
        let file = match File::open(directory.sled().join("db")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let mut log = Self { file, segments: Vec::new() };
        for offset in (0..log.file.metadata()?.len()).step_by(SEGMENT_BYTES) {
            if let Some((number, synced)) = segment_header(&log.read(offset, SEGMENT_HEADER)?) {
                log.segments.push(Segment { number, synced: Some(synced), offset });
            } else if let Some(frame) = (Span { bytes: &log.read(offset, SEGMENT_BYTES)?, offset }).find_frame(None) {
                log.segments.push(Segment { number: frame.segment, synced: None, offset });
            }
        }
        log.segments.sort_by_key(|segment| segment.number);
        Ok(Some(log))
    }

    /// Returns fewer bytes at the end of the file.
    pub fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length.min(self.file.metadata()?.len().saturating_sub(offset) as usize)];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }

    /// Visits every whole message of a segment, in order. Returns whether the segment is full and has no gap.
    pub fn visit(&self, segment: &Segment, mut visit: impl FnMut(Message)) -> io::Result<bool> {
        let content = self.read(segment.offset, SEGMENT_BYTES)?;
        let (mut rest, end) = (Span { bytes: &content, offset: segment.offset }, segment.offset + SEGMENT_BYTES as u64);
        rest.take(SEGMENT_HEADER);
        let mut is_after_gap = segment.synced.is_none();
        while rest.offset + LONGEST_MESSAGE_HEADER as u64 <= end {
            let next = rest.frame(Some(segment.number));
            is_after_gap |= next.is_none();
            let Some(frame) = next.or_else(|| rest.find_frame(Some(segment.number))) else { return Ok(false) };
            if frame.kind == PADDING {
                break;
            }
            visit(Message { page: frame.page, change: frame.change().unwrap_or(PageChange::Other), is_after_gap });
        }
        Ok(!is_after_gap)
    }
}

/// The segment's number, and that of the last one that was synced.
fn segment_header(header: &[u8]) -> Option<(u64, u64)> {
    let (checksum, fields) = header.split_first_chunk()?;
    let &[start, synced] = fields.as_chunks().0 else { return None };
    let number = |position| (i64::from_le_bytes(position) ^ i64::MAX).max(0).unsigned_abs() / SEGMENT_BYTES as u64;
    is_checksum(*checksum, &[fields]).then(|| (number(start), number(synced)))
}

fn is_checksum(stored: [u8; 4], parts: &[&[u8]]) -> bool {
    let mut hasher = crc32fast::Hasher::new();
    parts.iter().for_each(|part| hasher.update(part));
    !hasher.finalize() == u32::from_le_bytes(stored)
}

impl<'a> Frame<'a> {
    fn change(&self) -> Option<PageChange<'a>> {
        let mut body = self.body;
        match self.kind {
            FREE => Some(PageChange::Replace(None)),
            NODE => Some(PageChange::Replace(body.leaf())),
            LINK => match body.byte()? {
                0 => Some(PageChange::Set(body.counted()?.bytes, body.counted()?)),
                1 => Some(PageChange::Delete(body.counted()?.bytes)),
                _ => None,
            },
            _ => None,
        }
    }
}

/// Each of these reads from the start of the span, and moves it past what was read.
impl<'a> Span<'a> {
    /// The message that starts here, if it is whole and has this segment number. A reused segment ends in older ones.
    fn frame(&mut self, number: Option<u64>) -> Option<Frame<'a>> {
        let mut rest = *self;
        let checksum = rest.take(4)?.bytes.try_into().ok()?;
        let (kind, length, segment, page) = (rest.byte()?, rest.number()?, rest.number()?, rest.number()?);
        let header = &self.bytes[4..self.bytes.len() - rest.bytes.len()];
        let body = rest.take(length.try_into().ok()?)?;
        if number.is_some_and(|number| number != segment) || !is_checksum(checksum, &[body.bytes, header]) {
            return None;
        }
        *self = rest;
        Some(Frame { kind, segment, page, body })
    }

    /// The next whole message that changes a page, however far on it starts.
    fn find_frame(&mut self, number: Option<u64>) -> Option<Frame<'a>> {
        loop {
            self.take(memchr::memchr3(FREE, NODE, LINK, self.bytes.get(4..)?)?)?;
            if let Some(frame) = self.frame(number) {
                return Some(frame);
            }
            self.take(1)?;
        }
    }

    fn leaf(&mut self) -> Option<Leaf<'a>> {
        let (_next, _merging_child, _is_merging) = (self.number()?, self.number()?, self.byte()?);
        let (prefix_length, low, high) = (self.byte()?, self.counted()?.bytes, self.counted()?.bytes);
        let is_index = self.byte()? != 0;
        if is_index {
            return None;
        }
        let names: Vec<_> = (0..self.number()?).map(|_| Some(self.counted()?.bytes)).collect::<Option<_>>()?;
        let cells = names.into_iter().map(|name| Some((name, self.counted()?))).collect::<Option<_>>()?;
        Some(Leaf { low, high, prefix: low.get(..prefix_length.into())?, cells })
    }

    /// A length, and that many bytes.
    fn counted(&mut self) -> Option<Self> {
        let length = self.number()?.try_into().ok()?;
        self.take(length)
    }

    /// An integer of variable length, whose first byte says how long it is.
    fn number(&mut self) -> Option<u64> {
        let first = u64::from(self.byte()?);
        Some(match first {
            0..=240 => first,
            241..=248 => 240 + 256 * (first - 241) + u64::from(self.byte()?),
            249 => 2288 + 256 * u64::from(self.byte()?) + u64::from(self.byte()?),
            _ => self.take(first as usize - 247)?.bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)),
        })
    }

    fn byte(&mut self) -> Option<u8> {
        Some(self.take(1)?.bytes[0])
    }

    fn take(&mut self, length: usize) -> Option<Self> {
        let taken = Self { bytes: self.bytes.split_off(..length)?, offset: self.offset };
        self.offset += length as u64;
        Some(taken)
    }
}
