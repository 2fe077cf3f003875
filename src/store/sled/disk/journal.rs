//! Reads the write-ahead log of a format 2 store. Such a store's latest batches may be in its `journal` file alone.
//!
//! The file has one frame for each batch: a checksum, a length, the manifest after the batch, and the batch's cells.
//! It was overwritten from its start at every checkpoint, so older frames may follow the current ones.

use bytes::Buf;

use super::{
    Changes, changes,
    manifest::{CommitPoint, Manifest},
};

/// The current batches of a journal, merged into one.
pub struct Journal {
    /// The state that the first batch was applied to.
    pub starts_after: CommitPoint,
    /// The manifest after the last batch.
    pub manifest: Manifest,
    pub changes: Changes,
}

impl Journal {
    /// Stops at a frame that is older, cut off or damaged. The commit marker tells whether such a frame was needed.
    pub fn parse(mut content: &[u8]) -> Option<Self> {
        let previous = |point: CommitPoint| CommitPoint { batch: point.batch.wrapping_sub(1), ..point };
        let (manifest, changes) = take_frame(&mut content)?;
        let mut journal = Self { starts_after: previous(manifest.point), manifest, changes };
        while let Some((manifest, changes)) = take_frame(&mut content)
            && previous(manifest.point) == journal.manifest.point
        {
            journal.manifest = manifest;
            journal.changes.extend(changes);
        }
        Some(journal)
    }
}

fn take_frame(rest: &mut &[u8]) -> Option<(Manifest, Changes)> {
    let checksum = rest.try_get_u32().ok()?;
    let length = u32::from_be_bytes(*rest.first_chunk()?) as usize;
    let checked = rest.split_off(..length.checked_add(4)?)?;
    if crc32fast::hash(checked) != checksum {
        return None;
    }
    let (manifest, cells) = checked[4..].split_at_checked(Manifest::LENGTH)?;
    Some((Manifest::from_bytes(manifest).ok()?, changes::decode(cells)?))
}
