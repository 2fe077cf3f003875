//! Flushes sled on a thread of its own. Begun ahead of a checkpoint, it leaves that little to do while writes wait.

use std::{
    sync::mpsc::{Receiver, RecvTimeoutError, channel},
    thread::Builder,
    time::Duration,
};

use super::{base::Base, closed, without_panic};
use crate::store::Result;

const NUDGE_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Flusher(Option<(Base, Receiver<Result<()>>)>);

impl Flusher {
    pub fn begin(&mut self, base: &Base) -> Result<()> {
        let (tree, (report, outcome)) = (base.0.clone(), channel());
        let flush = move || report.send(without_panic(move || Ok(tree.flush().map(drop)?)));
        Builder::new().name("store-flusher".into()).spawn(flush)?;
        self.0 = Some((base.clone(), outcome));
        Ok(())
    }

    pub fn wait(&mut self) -> Result<()> {
        let Some((base, outcome)) = self.0.take() else { return Ok(()) };
        loop {
            match outcome.recv_timeout(NUDGE_AFTER) {
                Ok(flushed) => return flushed,
                // If the disk fails while a reader splits a page, sled tells a waiting flush only at the next write.
                Err(RecvTimeoutError::Timeout) => base.scribble()?,
                Err(RecvTimeoutError::Disconnected) => return Err(closed()),
            }
        }
    }
}

/// The thread keeps sled's files locked.
impl Drop for Flusher {
    fn drop(&mut self) {
        let _ = self.wait();
    }
}
