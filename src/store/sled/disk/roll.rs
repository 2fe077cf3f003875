//! A hash of every key that has a record, so that one which sled loses while running is not claimed again.

use std::{collections::HashSet, hash::BuildHasher};

use super::entry::HEAD;
use crate::store::sled::table::Table;

#[derive(Default)]
pub struct Roll(HashSet<u64>);

impl Roll {
    pub fn has(&self, name: &[u8]) -> bool {
        self.hash(name).is_some_and(|hash| self.0.contains(&hash))
    }

    pub fn set(&mut self, name: &[u8], is_present: bool) {
        match self.hash(name) {
            Some(hash) if is_present => self.0.insert(hash),
            Some(hash) => self.0.remove(&hash),
            None => false,
        };
    }

    fn hash(&self, name: &[u8]) -> Option<u64> {
        name.starts_with(&[HEAD, Table::Keys as u8]).then(|| self.0.hasher().hash_one(name))
    }
}
