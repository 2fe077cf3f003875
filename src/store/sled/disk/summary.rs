//! What the store should hold. One flipped bit can make sled drop keys without a word, and a forgotten key
//! is a second create, so every batch writes this down and start-up compares.

use sled::Tree;

use super::entry::checksum;
use crate::store::{Result, StoreError};

const NAME: &[u8] = b"\0summary";
const NEWEST: u64 = Format::Journaled as u64;

#[derive(Clone, Copy)]
pub enum Format {
    /// sled has everything. Gates that know of no journal read this format alone.
    Whole = 1,
    Journaled = 2,
}

#[derive(Clone, Copy)]
pub struct Summary {
    pub mark: Mark,
    pub contents: Contents,
}

/// How far one store has got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mark {
    pub store: u64,
    pub batch: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Contents {
    pub cells: u64,
    digest: u64,
}

impl Summary {
    pub const LENGTH: usize = 40;

    pub fn read(tree: &Tree) -> Result<Option<Self>> {
        tree.get(NAME)?.map(|cell| Self::from_bytes(&cell)).transpose()
    }

    pub fn write(self, format: Format, tree: &Tree) -> Result<()> {
        tree.insert(NAME, self.to_bytes(format))?;
        Ok(())
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        match bytes.as_chunks().0.iter().copied().map(u64::from_be_bytes).collect::<Vec<_>>()[..] {
            [1..=NEWEST, store, batch, cells, digest] => {
                Ok(Self { mark: Mark { store, batch }, contents: Contents { cells, digest } })
            }
            [format, ..] if format > NEWEST => Err(StoreError::Unavailable(format!(
                "it has format {format}, and this oncegate reads up to format {NEWEST}: use a newer oncegate"
            ))),
            _ => Err(StoreError::Damaged("its summary cannot be read".into())),
        }
    }

    pub fn to_bytes(self, format: Format) -> Vec<u8> {
        [format as u64, self.mark.store, self.mark.batch, self.contents.cells, self.contents.digest]
            .map(u64::to_be_bytes)
            .concat()
    }
}

impl Contents {
    pub fn add(&mut self, name: &[u8], cell: &[u8]) {
        self.cells = self.cells.wrapping_add(1);
        self.digest = self.digest.wrapping_add(checksum(name, cell).into());
    }

    pub fn remove(&mut self, name: &[u8], cell: &[u8]) {
        self.cells = self.cells.wrapping_sub(1);
        self.digest = self.digest.wrapping_sub(checksum(name, cell).into());
    }
}
