//! Decides when a store whose volume is running out is rewritten without its expired keys.

use std::{
    os::unix::fs::MetadataExt,
    time::{Duration, Instant},
};

use super::{SledStore, keys};
use crate::{
    locked,
    store::{KeyStore, LeaseStore, Result, Room},
};

/// A copy takes up to this many times the size of its values, since sled rewrites a page as it fills.
const COPY_FACTOR: u64 = 6;
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);

impl SledStore {
    /// Rewrites the store if the copy would fit, and would take half the space or less.
    pub(super) async fn reclaim_space(&self, room: Room) -> Result<()> {
        let (started, now) = (Instant::now(), self.now());
        if started < *locked(&self.next_reclaim_at) {
            return Ok(());
        }
        let counts = self.key_counts().await?;
        let all = (counts.in_flight + counts.done + counts.unknown).max(1);
        let expired = self.disk.read_blocking(move |snapshot| keys::count_expired(snapshot, now)).await?;
        let used = self.path.join("sled/db").metadata()?.blocks() * 512;
        let rewrite = self.disk.write(move |transaction| {
            let left = transaction.stored_bytes() / all * all.saturating_sub(expired);
            let copy = left * COPY_FACTOR + room.reserve() / 8;
            if copy < room.free && 2 * copy < used {
                keys::remove_expired(transaction, now)?;
                transaction.commit_by_copy();
            }
            Ok(())
        });
        let result = rewrite.await;
        *locked(&self.next_reclaim_at) = Instant::now() + SHORTEST_PAUSE.max(10 * started.elapsed());
        result
    }

    /// Whether sled can be trusted to delete without filling the volume.
    pub(super) fn has_room_to_delete(&self) -> bool {
        Room::at(&self.path).ok().is_none_or(|room| room.free > room.reserve() / 4 * 3)
    }
}
