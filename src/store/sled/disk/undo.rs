//! The undo log, which makes a batch atomic. sled's own batches cost a second sync, and block every reader.
//!
//! The log holds the old content of each cell that the latest batch overwrote. It is split into pieces that each fit a
//! cell. A piece is the batch's number, followed by cells as [`changes::encode`] writes them. This is a stored format.

use super::{Changes, changes, entry::LARGEST_CELL, tree::CellTree};
use crate::store::{Result, StoreError};

pub const PREFIX: &[u8] = b"\0undo";

/// Replaces the undo log with that of `batch`.
pub fn save(tree: &CellTree, batch: u64, overwritten: &Changes) -> Result<()> {
    let mut pieces: Vec<Vec<u8>> = Vec::new();
    for (name, cell) in overwritten {
        let saved = changes::encode(name, cell.as_deref());
        match pieces.last_mut() {
            Some(piece) if piece.len() + saved.len() <= LARGEST_CELL => piece.extend(saved),
            _ => pieces.push([&batch.to_be_bytes(), &saved[..]].concat()),
        }
    }
    let mut names = (0u32..).map(|number| [PREFIX, &number.to_be_bytes()].concat());
    for (piece, name) in pieces.into_iter().zip(&mut names) {
        tree.0.insert(name, piece)?;
    }
    // The previous batch may have needed more pieces.
    for name in names {
        if !tree.0.contains_key(&name)? {
            break;
        }
        tree.0.remove(name)?;
    }
    Ok(())
}

/// Restores whatever `batch` overwrote, if the undo log is that batch's, and then removes the log.
pub fn roll_back(tree: &CellTree, batch: u64) -> Result<()> {
    let pieces = tree.0.scan_prefix(PREFIX).collect::<sled::Result<Vec<_>>>()?;
    for (_, piece) in &pieces {
        tree.apply(&overwritten_by(batch, piece)?)?;
    }
    tree.apply(&pieces.iter().map(|(name, _)| (name.to_vec(), None)).collect())
}

/// The cells in one piece of the log, or none if the piece is another batch's.
pub fn overwritten_by(batch: u64, piece: &[u8]) -> Result<Changes> {
    let saved = piece.strip_prefix(&batch.to_be_bytes()).unwrap_or_default();
    changes::decode(saved).ok_or_else(|| StoreError::Damaged("its undo log is cut off".into()))
}
