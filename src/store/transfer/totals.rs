//! How much of each kind an export holds.

use std::fmt;

use serde::Serialize;

use super::Item;
use crate::{inbox::EventState, ledger::StateName};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    pub keys: u64,
    pub in_flight: u64,
    pub unknown: u64,
    pub events: u64,
    pub queued: u64,
    pub dead: u64,
    pub receipts: u64,
    pub marks: u64,
    pub notes: u64,
}

impl Totals {
    pub fn add(&mut self, item: &Item) {
        match item {
            Item::Key { record, .. } => {
                self.keys += 1;
                self.in_flight += u64::from(record.state.name() == StateName::InFlight);
                self.unknown += u64::from(record.state.name() == StateName::Unknown);
            }
            Item::Event { event, .. } => {
                self.events += 1;
                self.queued += u64::from(event.state == EventState::Queued);
                self.dead += u64::from(event.state == EventState::Dead);
            }
            Item::Receipt(_) => self.receipts += 1,
            Item::Mark(_) => self.marks += 1,
            Item::Meta { .. } => self.notes += 1,
        }
    }

    pub fn items(&self) -> u64 {
        self.keys + self.events + self.receipts + self.marks + self.notes
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { keys, in_flight, unknown, events, queued, dead, .. } = self;
        let plural = |count: &u64| if *count == 1 { "" } else { "s" };
        write!(f, "{keys} key{} ({in_flight} in flight, {unknown} unknown) and ", plural(keys))?;
        write!(f, "{events} webhook event{} ({queued} queued, {dead} dead)", plural(events))
    }
}
