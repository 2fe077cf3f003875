//! All tables share one keyspace, and the first byte of a key names its table. These bytes are a stored format.
//!
//! Each comment gives the parts of the rest of the key and, after an arrow, the value. Indexes have no value.

use crate::ledger::Timestamp;

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Table {
    /// The secret, under an empty key.
    CallerSecret = b'a',
    /// State, route → number of keys.
    KeyCounts = b'c',
    /// Key → record.
    Keys = b'k',
    /// Name → text.
    Metadata = b'n',
    /// State, key. Leaves out `done`.
    KeysByState = b's',
    /// Start time, key.
    UnknownByAge = b'u',
    /// Expiry time, key.
    KeysByExpiry = b'x',

    /// Start time, event id.
    QueuedByAge = b'A',
    /// State or `b`, route → number of events, or of queued bytes.
    InboxCounts = b'C',
    /// Route, zero, due time, event id. Only the first event of each entry's queue.
    Due = b'D',
    /// Event id → event.
    Events = b'E',
    /// Entry or lone event, position, event id → the event's key in `Due`.
    EntryQueues = b'L',
    /// Entry key → mark.
    Marks = b'M',
    /// Event id → payload.
    Payloads = b'P',
    /// The highest id or position so far, under an empty key.
    InboxSequence = b'Q',
    /// Digest → receipt.
    Receipts = b'R',
    /// State, event id. Leaves out `delivered`.
    EventsByState = b'S',
    /// Expiry time, the whole key of a receipt, mark or event.
    InboxByExpiry = b'X',
}

impl Table {
    pub fn key(self, parts: &[&[u8]]) -> Vec<u8> {
        let mut key = Vec::with_capacity(1 + parts.iter().map(|part| part.len()).sum::<usize>());
        key.push(self as u8);
        parts.iter().for_each(|part| key.extend_from_slice(part));
        key
    }
}

/// Bytes that sort as the times do.
pub fn time_bytes(time: Timestamp) -> [u8; 8] {
    (time.0 ^ i64::MIN).to_be_bytes()
}

pub fn time_from(bytes: [u8; 8]) -> Timestamp {
    Timestamp(i64::from_be_bytes(bytes) ^ i64::MIN)
}
