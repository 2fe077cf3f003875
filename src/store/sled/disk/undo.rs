//! Opens a store that was left by a gate without a journal.
//!
//! Each of its batches began by saving the cells that it would overwrite, in pieces that start with the batch's number,
//! and ended with its summary. So a crash may have left half a batch, to be taken back.

use super::{base::Base, changes};
use crate::store::{Result, StoreError};

const PREFIX: &[u8] = b"\0undo";

/// Takes back whatever `batch` had written, and then removes the undo log.
pub fn roll_back(base: &Base, batch: u64) -> Result<()> {
    let pieces = base.0.scan_prefix(PREFIX).collect::<sled::Result<Vec<_>>>()?;
    for saved in pieces.iter().filter_map(|(_, piece)| piece.strip_prefix(&batch.to_be_bytes())) {
        base.apply(&changes::decode(saved).ok_or_else(|| StoreError::Damaged("its undo log is cut off".into()))?)?;
    }
    base.apply(&pieces.iter().map(|(name, _)| (name.to_vec(), None)).collect())
}
