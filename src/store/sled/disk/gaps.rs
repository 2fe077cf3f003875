//! Finds damage in sled's log before sled does.
//!
//! sled takes any gap for a write that a crash cut short. It drops what follows and overwrites it, and that would leave
//! nothing to salvage. So a store is not opened if acknowledged writes lie beyond a gap.

use std::{collections::HashSet, fs};

use super::{
    database::SEGMENT_BYTES,
    directory::Directory,
    log::{Log, PageChange},
    manifest::{self, Manifest},
};
use crate::store::{Result, StoreError};

/// Fails if sled would drop part of a batch up to number `acknowledged`.
pub fn check(directory: &Directory, acknowledged: u64) -> Result<()> {
    let Some(log) = Log::open(directory)? else { return Ok(()) };
    let first = snapshot_segment(directory)?;
    let last_synced = log.segments.iter().filter_map(|segment| segment.synced).fold(first, u64::max);

    // The pages that would lose a change. It is known to be an acknowledged one once a manifest has followed it.
    let (mut unconfirmed, mut confirmed) = (HashSet::new(), HashSet::new());
    let (mut previous_batch, mut has_stopped) = (u64::MAX, false);
    for segment in log.segments.iter().filter(|segment| segment.number >= first) {
        let is_whole = log.visit(segment, |message| {
            if has_stopped || message.is_after_gap {
                unconfirmed.insert(message.page);
            } else if matches!(message.change, PageChange::Replace(_)) {
                // A power cut can leave a gap in a segment that was being reused. All of its pages are replaced later.
                unconfirmed.remove(&message.page);
                confirmed.remove(&message.page);
            }
            if let Some(batch) = manifest_batch(&message.change) {
                // The next batch can write the last acknowledged manifest again, along with the rest of its page.
                if batch < acknowledged || (batch == acknowledged && previous_batch < batch) {
                    confirmed.extend(unconfirmed.drain());
                }
                previous_batch = batch;
            }
        })?;
        // After a gap in an old segment, sled goes on with the next one. In the latest ones it stops.
        has_stopped |= !is_whole && segment.number >= last_synced;
    }
    if confirmed.is_empty() { Ok(()) } else { Err(StoreError::Damaged("part of sled's log cannot be read".into())) }
}

/// The segment from which sled reads its log. Its snapshot is named after the position that it has reached.
fn snapshot_segment(directory: &Directory) -> Result<u64> {
    let mut latest = 0;
    for file in fs::read_dir(directory.sled())? {
        let name = file?.file_name();
        let position = name.to_str().and_then(|name| u64::from_str_radix(name.strip_prefix("snap.")?, 16).ok());
        latest = latest.max(position.unwrap_or(0));
    }
    Ok(latest / SEGMENT_BYTES as u64)
}

/// The manifest is always in the first leaf, which has no prefix.
fn manifest_batch(change: &PageChange) -> Option<u64> {
    let content = match change {
        PageChange::Set(manifest::NAME, content) => content,
        PageChange::Replace(Some(leaf)) => &leaf.cells.iter().find(|(name, _)| *name == manifest::NAME)?.1,
        _ => return None,
    };
    Some(Manifest::from_bytes(content.bytes).ok()?.point.batch)
}
