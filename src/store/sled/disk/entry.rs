//! How an entry is laid out in cells.
//!
//! sled moves a page that outgrows a quarter of a segment to a file that it never syncs. Small cells keep
//! every page below that, so a long value is split.

use bytes::Bytes;
use sled::IVec;

use super::Changes;
use crate::store::{Result, StoreError};

const LONGEST_KEY: usize = 768;
pub const LARGEST_CELL: usize = 32 * 1024;
/// The most bytes of a value that one cell holds. This is a stored format.
const PART: usize = 31 * 1024;

/// The first byte in the name of the cell that holds an entry's checksum, length and first part.
pub const HEAD: u8 = 1;
/// The first byte in the names of the cells that hold the other parts.
pub const TAIL: u8 = 2;
const HEADER: usize = 8;

pub trait Read {
    fn cell(&self, name: &[u8]) -> Result<Option<IVec>>;

    /// Reads up to `limit` stored cells from `from` and below `to`.
    fn cells(&self, from: &[u8], to: &[u8], limit: usize) -> Result<CellRange>;

    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.cell(&head_name(key))?.map(|head| assemble(self, key, head)).transpose()
    }

    /// Up to `limit` entries whose keys start with `prefix` and lie above `after`, in order, with their whole keys.
    fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<(Vec<u8>, Bytes)>> {
        self.scan_heads(prefix, after, limit)?.into_iter().map(|head| head.assemble(self)).collect()
    }

    /// Like `scan`, but reads only the first cell of each entry.
    fn scan_heads(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<Head>> {
        let start = head_name(prefix);
        let to = above_all(&start);
        let mut from = after.map_or(Vec::new(), |after| just_above(&head_name(after))).max(start);
        let mut entries = Vec::new();
        while from < to && entries.len() < limit {
            let wanted = limit - entries.len();
            let range = self.cells(&from, &to, wanted)?;
            let heads =
                range.cells.into_iter().filter_map(|(name, cell)| Some(Head { key: name[1..].into(), cell: cell? }));
            entries.extend(heads.take(wanted));
            from = range.end;
        }
        Ok(entries)
    }
}

/// An entry of which only the first cell has been read.
pub struct Head {
    pub key: Vec<u8>,
    cell: IVec,
}

impl Head {
    /// The beginning of a value that goes on in other cells. The entry's checksum covers the whole value, so only
    /// sled's own protects these bytes.
    pub fn beginning(&self) -> Result<Option<&[u8]>> {
        Ok((header(&self.key, &self.cell)?.1 > PART).then(|| &self.cell[HEADER..]))
    }

    /// The key and the whole value.
    pub fn assemble(self, source: &(impl Read + ?Sized)) -> Result<(Vec<u8>, Bytes)> {
        let value = assemble(source, &self.key, self.cell)?;
        Ok((self.key, value))
    }
}

/// All cells whose names are at least `start` and below `end`. A scan continues at `end`.
pub struct CellRange {
    start: Vec<u8>,
    end: Vec<u8>,
    limit: usize,
    cells: Changes,
}

impl CellRange {
    /// `cells` are the first `limit` cells from `from` and below `to`.
    pub fn new(from: &[u8], to: &[u8], limit: usize, cells: Changes) -> Self {
        let end = match cells.last_key_value() {
            Some((last, _)) if cells.len() == limit => just_above(last),
            _ => to.to_vec(),
        };
        Self { start: from.to_vec(), end, limit, cells }
    }

    /// Applies the changes that lie in the range. If there are more than `limit` of them, the range ends earlier.
    pub fn overlay(&mut self, changes: &Changes) {
        let mut within = changes.range::<Vec<u8>, _>(&self.start..&self.end);
        self.cells.extend(within.by_ref().take(self.limit).map(|(name, cell)| (name.clone(), cell.clone())));
        if let Some((beyond, _)) = within.next() {
            self.cells.split_off(beyond);
            self.end.clone_from(beyond);
        }
    }
}

pub fn split(key: &[u8], value: &[u8]) -> Result<Changes> {
    let length = match u32::try_from(value.len()) {
        Ok(length) if key.len() <= LONGEST_KEY => length,
        _ => {
            let (key, value) = (key.len(), value.len());
            let message = format!("a name of {key} bytes with a value of {value} is too large for the store");
            return Err(StoreError::Unavailable(message));
        }
    };
    let (first, rest) = value.split_at(value.len().min(PART));
    let head = [&checksum(key, value).to_be_bytes(), &length.to_be_bytes(), first].concat();
    let tails = tail_names(key, value.len()).zip(rest.chunks(PART)).map(|(name, part)| (name, Some(part.into())));
    Ok(tails.chain([(head_name(key), Some(head.into()))]).collect())
}

/// The names of the cells that currently hold the entry under `key`.
pub fn cell_names(source: &impl Read, key: &[u8]) -> Result<Vec<Vec<u8>>> {
    let Some(head) = source.cell(&head_name(key))? else { return Ok(Vec::new()) };
    Ok(tail_names(key, header(key, &head)?.1).chain([head_name(key)]).collect())
}

fn assemble(source: &(impl Read + ?Sized), key: &[u8], head: IVec) -> Result<Bytes> {
    let (expected, length) = header(key, &head)?;
    let mut value = Bytes::from_owner(head).slice(HEADER..);
    if length > PART {
        let mut parts = Vec::new();
        for name in tail_names(key, length) {
            parts.push(source.cell(&name)?.ok_or_else(|| damaged(key, "lacks a part"))?);
        }
        value = [&value[..]].into_iter().chain(parts.iter().map(|part| &part[..])).collect::<Vec<_>>().concat().into();
    }
    if checksum(key, &value) == expected { Ok(value) } else { Err(damaged(key, "does not match its checksum")) }
}

fn header(key: &[u8], head: &[u8]) -> Result<(u32, usize)> {
    let &[a, b, c, d, length @ ..] = head.first_chunk::<HEADER>().ok_or_else(|| damaged(key, "is cut off"))?;
    Ok((u32::from_be_bytes([a, b, c, d]), u32::from_be_bytes(length) as usize))
}

pub fn checksum(name: &[u8], content: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(name);
    hasher.update(content);
    hasher.finalize()
}

pub fn damaged(key: &[u8], fault: &str) -> StoreError {
    StoreError::Damaged(format!("the stored entry {} {fault}", hex::encode(key)))
}

fn head_name(key: &[u8]) -> Vec<u8> {
    [&[HEAD], key].concat()
}

fn tail_names(key: &[u8], length: usize) -> impl Iterator<Item = Vec<u8>> {
    (1..length.div_ceil(PART) as u32).map(move |part| [&[TAIL], key, &part.to_be_bytes()].concat())
}

fn just_above(name: &[u8]) -> Vec<u8> {
    [name, &[0]].concat()
}

/// The lowest name above every one that starts with `prefix`.
fn above_all(prefix: &[u8]) -> Vec<u8> {
    let last = prefix.iter().rposition(|&byte| byte < u8::MAX).unwrap_or(0);
    [&prefix[..last], &[prefix[last] + 1]].concat()
}
