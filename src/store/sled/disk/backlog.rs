//! Which changed cells sled has yet to get.
//!
//! They go a step at a time, since writes wait meanwhile. Each waits until it has been left alone for a step, so a claim
//! that soon becomes a result is written once.

use std::collections::BTreeSet;

/// In bytes of journal.
const STEP: u64 = 64 << 10;

type Names = BTreeSet<Vec<u8>>;

#[derive(Default)]
pub struct Backlog {
    this_step: Names,
    last_step: Names,
    step_began_at: u64,
}

impl Backlog {
    pub fn note(&mut self, name: &[u8]) {
        if !self.this_step.contains(name) {
            self.last_step.remove(name);
            self.this_step.insert(name.to_vec());
        }
    }

    /// None until the step is over.
    pub fn take_settled(&mut self, journal_length: u64) -> Names {
        let step = journal_length - self.step_began_at;
        if step < STEP {
            return Names::new();
        }
        // Keeping a large batch back would give the next checkpoint two of them at once.
        let settled = if step >= 2 * STEP {
            self.take_all()
        } else {
            std::mem::replace(&mut self.last_step, std::mem::take(&mut self.this_step))
        };
        self.step_began_at = journal_length;
        settled
    }

    /// The next step begins at the start of the journal.
    pub fn take_all(&mut self) -> Names {
        let Self { mut this_step, mut last_step, .. } = std::mem::take(self);
        this_step.append(&mut last_step);
        this_step
    }
}
