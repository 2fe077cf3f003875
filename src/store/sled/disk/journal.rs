//! Makes a batch durable and atomic with one write and one sync. sled gets the batches later.
//!
//! A frame is a checksum, a length, the summary after the batch, and the batch's cells. Once sled has flushed them all,
//! frames are written from the start again, over the old ones, which the batch numbers tell apart.

use std::{fs::File, io::Read, os::unix::fs::FileExt};

use bytes::Buf;

use super::{
    Changes, changes,
    summary::{Format, Mark, Summary},
};
use crate::store::{Result, StoreError};

pub struct Journal {
    file: File,
    length: u64,
}

impl Journal {
    /// Starts at the beginning, so sled must have flushed whatever the file holds.
    pub fn over(file: File) -> Self {
        Self { file, length: 0 }
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn append(&mut self, summary: Summary, changes: &Changes) -> Result<()> {
        let frame = frame(summary, changes)?;
        self.file.write_all_at(&frame, self.length)?;
        self.file.sync_data()?;
        self.length += frame.len() as u64;
        Ok(())
    }

    /// As for `over`.
    pub fn rewind(&mut self) {
        self.length = 0;
    }
}

/// The batches in a journal, as one.
pub struct Batches {
    /// What the first of them followed on.
    pub after: Mark,
    pub summary: Summary,
    pub changes: Changes,
}

impl Batches {
    pub fn in_file(mut file: File) -> Result<Option<Self>> {
        // A gate that was killed may have left a frame unsynced, and sled must get nothing that could yet be lost.
        file.sync_data()?;
        let mut content = Vec::new();
        file.read_to_end(&mut content)?;
        Ok(Self::parse(&content))
    }

    /// A frame that was cut off ends them, as does a damaged one: the witness tells which it was.
    fn parse(mut content: &[u8]) -> Option<Self> {
        let before = |summary: &Summary| Mark { batch: summary.mark.batch.wrapping_sub(1), ..summary.mark };
        let (summary, changes) = take_frame(&mut content)?;
        let mut all = Self { after: before(&summary), summary, changes };
        while let Some((summary, changes)) =
            take_frame(&mut content).filter(|(next, _)| before(next) == all.summary.mark)
        {
            all.summary = summary;
            all.changes.extend(changes);
        }
        Some(all)
    }
}

fn frame(summary: Summary, changes: &Changes) -> Result<Vec<u8>> {
    let mut frame = Vec::with_capacity(4096);
    frame.extend([0; 8].into_iter().chain(summary.to_bytes(Format::Journaled)));
    changes::encode(changes, &mut frame);
    let length = u32::try_from(frame.len() - 8).map_err(|_| StoreError::Unavailable("a batch is over 4 GiB".into()))?;
    frame[4..8].copy_from_slice(&length.to_be_bytes());
    let checksum = crc32fast::hash(&frame[4..]);
    frame[..4].copy_from_slice(&checksum.to_be_bytes());
    Ok(frame)
}

fn take_frame(rest: &mut &[u8]) -> Option<(Summary, Changes)> {
    let checksum = rest.try_get_u32().ok()?;
    let length = u32::from_be_bytes(*rest.first_chunk()?) as usize;
    let checked = rest.split_off(..length.checked_add(4)?).filter(|checked| crc32fast::hash(checked) == checksum)?;
    let (summary, cells) = checked[4..].split_at_checked(Summary::LENGTH)?;
    Some((Summary::from_bytes(summary).ok()?, changes::decode(cells)?))
}
