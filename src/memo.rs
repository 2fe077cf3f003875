//! Remembers what was last worked out from some bytes. In a storm of retries the same bytes come again and again.

use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

const SLOTS: usize = 64;
/// With `SLOTS`, bounds the memory.
const LARGEST: usize = 64 << 10;

pub struct Memo<T>([Mutex<Option<(Bytes, T)>>; SLOTS]);

impl<T: Clone> Memo<T> {
    pub const fn new() -> Self {
        Self([const { Mutex::new(None) }; SLOTS])
    }

    /// A result of `work` must depend on `bytes` alone. Errors are not remembered.
    pub fn of<E>(&self, bytes: &Bytes, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        if bytes.len() > LARGEST {
            return work();
        }
        let slot = crc32fast::hash(bytes) as usize % SLOTS;
        if let Some((_, known)) = self.slot(slot).as_ref().filter(|(from, _)| from == bytes) {
            return Ok(known.clone());
        }
        work().inspect(|result| *self.slot(slot) = Some((bytes.clone(), result.clone())))
    }

    fn slot(&self, slot: usize) -> MutexGuard<'_, Option<(Bytes, T)>> {
        self.0[slot].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_bytes_get_a_remembered_result() {
        let memo = Memo::new();
        for number in 0..10 * SLOTS {
            let bytes = Bytes::from(number.to_string());
            assert_eq!(memo.of(&bytes, || Err(())), Err(()));
            assert_eq!(memo.of(&bytes, || Ok::<_, ()>(number)), Ok(number));
            assert_eq!(memo.of(&number.to_string().into(), || Err(())), Ok(number));
        }
    }
}
