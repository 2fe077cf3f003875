//! Flushes sled ahead of a checkpoint, so that the checkpoint, which writes wait for, finds little left to do.

use std::thread::{Builder, JoinHandle};

use sled::Tree;

use super::without_panic;
use crate::store::Result;

#[derive(Default)]
pub struct Flusher(Option<JoinHandle<Result<()>>>);

impl Flusher {
    /// `wait` must come before the next write to sled. A flush that meets a write can hang if the disk then fails.
    pub fn begin(&mut self, tree: Tree) -> Result<()> {
        let flush = move || without_panic(|| Ok(tree.flush().map(drop)?));
        self.0 = Some(Builder::new().name("store-flusher".into()).spawn(flush)?);
        Ok(())
    }

    pub fn wait(&mut self) -> Result<()> {
        self.0.take().and_then(|thread| thread.join().ok()).unwrap_or(Ok(()))
    }
}

/// The thread keeps sled's files locked.
impl Drop for Flusher {
    fn drop(&mut self) {
        let _ = self.wait();
    }
}
