//! A summary of what the store should hold. One flipped bit can make sled drop keys silently, and a forgotten key
//! means a second create. So every batch writes a manifest, and start-up compares the store with it.

use sled::Tree;

use super::entry::checksum;
use crate::store::{Result, StoreError};

pub const NAME: &[u8] = b"\0summary";
/// The format that is written: sled holds everything.
const FORMAT: u64 = 1;
/// Format 2 is only read. It is format 1 with a [`Journal`](super::journal::Journal) beside it.
const NEWEST: u64 = 2;

#[derive(Clone, Copy)]
pub struct Manifest {
    pub point: CommitPoint,
    pub contents: ContentDigest,
}

/// A store's id, and the number of a batch in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CommitPoint {
    pub store: u64,
    pub batch: u64,
}

/// The number of cells, and the sum of their checksums.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct ContentDigest {
    pub cells: u64,
    digest: u64,
}

impl Manifest {
    pub const LENGTH: usize = 40;

    pub fn read(tree: &Tree) -> Result<Option<Self>> {
        tree.get(NAME)?.map(|cell| Self::from_bytes(&cell)).transpose()
    }

    pub fn write(self, tree: &Tree) -> Result<()> {
        tree.insert(NAME, self.to_bytes())?;
        Ok(())
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        match bytes.as_chunks().0.iter().copied().map(u64::from_be_bytes).collect::<Vec<_>>()[..] {
            [1..=NEWEST, store, batch, cells, digest] => {
                Ok(Self { point: CommitPoint { store, batch }, contents: ContentDigest { cells, digest } })
            }
            [format, ..] if format > NEWEST => Err(StoreError::Unavailable(format!(
                "it has format {format}, and this oncegate reads up to format {NEWEST}: use a newer oncegate"
            ))),
            _ => Err(StoreError::Damaged("its summary cannot be read".into())),
        }
    }

    pub fn to_bytes(self) -> Vec<u8> {
        [FORMAT, self.point.store, self.point.batch, self.contents.cells, self.contents.digest]
            .map(u64::to_be_bytes)
            .concat()
    }
}

impl ContentDigest {
    /// Accounts for a cell that changes from `old` to `new`.
    pub fn replace(&mut self, name: &[u8], old: Option<&[u8]>, new: Option<&[u8]>) {
        if let Some(old) = old {
            self.cells = self.cells.wrapping_sub(1);
            self.digest = self.digest.wrapping_sub(checksum(name, old).into());
        }
        if let Some(new) = new {
            self.cells = self.cells.wrapping_add(1);
            self.digest = self.digest.wrapping_add(checksum(name, new).into());
        }
    }
}
