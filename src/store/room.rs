//! How much room a store's volume has left. sled needs some even to delete, so it must never fill the volume.

use std::{io, path::Path};

use bytesize::ByteSize;

use super::{Result, StoreError};

const LARGEST_RESERVE: u64 = 256 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub free: u64,
    pub total: u64,
}

impl Room {
    pub fn at(path: &Path) -> io::Result<Self> {
        let volume = rustix::fs::statvfs(path)?;
        let bytes = |blocks: u64| blocks.saturating_mul(volume.f_frsize);
        Ok(Self { free: bytes(volume.f_bavail), total: bytes(volume.f_blocks) })
    }

    /// What is kept free for outcomes, expiry and compaction.
    pub fn reserve(self) -> u64 {
        LARGEST_RESERVE.min(self.total / 3)
    }

    pub fn is_low(self) -> bool {
        self.free < self.reserve() / 2 * 3
    }

    /// Fails if the store must take nothing new.
    pub fn require(self) -> Result<()> {
        if self.free >= self.reserve() {
            return Ok(());
        }
        Err(StoreError::Unavailable(format!(
            "the store's volume has only {} left, so new keys and webhooks are refused; repeats still replay. Grow the \
             volume, or shorten `retention`",
            ByteSize(self.free)
        )))
    }
}
