//! Bounds what the gate holds at once: bytes in memory, requests and connections.

mod memory;
mod permit;
mod slots;
mod transfers;

use bytes::Bytes;
pub use memory::{MAX_MEDIUM_ANSWER, MAX_SMALL_ANSWER, MemoryBudget, Reservation};
pub use permit::{InFlight, Permit};
pub use slots::{Slot, Slots};
pub use transfers::{STEP, Transfer, Transfers};

/// Keeps `guard`, such as a reservation, alive until the last clone of the returned bytes is dropped.
pub fn attach(body: Bytes, guard: impl Send + 'static) -> Bytes {
    struct Owner<G> {
        body: Bytes,
        _guard: G,
    }

    impl<G> AsRef<[u8]> for Owner<G> {
        fn as_ref(&self) -> &[u8] {
            &self.body
        }
    }

    Bytes::from_owner(Owner { body, _guard: guard })
}
