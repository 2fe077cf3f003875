//! A hash of every key that has a record, so that a key which sled loses while running is not claimed again.

use std::hash::{BuildHasher, RandomState};

use super::entry::HEAD;
use crate::store::sled::table::Table;

const LIST_COUNT: usize = 1024;
/// A full list grows by this many hashes, instead of doubling.
const LIST_GROWTH: usize = 32;

/// Sorted lists take half the memory of a hash table, and this is the one structure of ours that grows with the store.
pub struct KnownKeys {
    lists: Vec<Vec<u64>>,
    hasher: RandomState,
}

impl Default for KnownKeys {
    fn default() -> Self {
        Self { lists: vec![Vec::new(); LIST_COUNT], hasher: RandomState::new() }
    }
}

impl KnownKeys {
    pub fn contains(&self, name: &[u8]) -> bool {
        self.hash(name).is_some_and(|hash| self.lists[hash as usize % LIST_COUNT].binary_search(&hash).is_ok())
    }

    pub fn set(&mut self, name: &[u8], is_present: bool) {
        let Some(hash) = self.hash(name) else { return };
        let list = &mut self.lists[hash as usize % LIST_COUNT];
        match (list.binary_search(&hash), is_present) {
            (Err(place), true) => {
                if list.len() == list.capacity() {
                    list.reserve_exact(LIST_GROWTH);
                }
                list.insert(place, hash);
            }
            (Ok(place), false) => drop(list.remove(place)),
            (Ok(_), true) | (Err(_), false) => {}
        }
    }

    /// `None` unless the cell is the head of a key's record.
    fn hash(&self, name: &[u8]) -> Option<u64> {
        name.starts_with(&[HEAD, Table::Keys as u8]).then(|| self.hasher.hash_one(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_exactly_the_keys_that_are_present() {
        let name = |number: u32| [&[HEAD, Table::Keys as u8][..], &number.to_be_bytes()].concat();
        let mut known = KnownKeys::default();
        (0..50_000).chain(0..10).for_each(|number| known.set(&name(number), true));
        (0..60_000).step_by(3).for_each(|number| known.set(&name(number), false));
        assert!((0..60_000).all(|number| known.contains(&name(number)) == (number < 50_000 && number % 3 != 0)));
    }
}
