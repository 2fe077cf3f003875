//! What truly happened at the CMS. The promise is judged by this, and no gate can read it.

use super::{Scenario, Who};
use crate::ledger::{AbsentFor, ResourceRef, StoredAnswer};

/// Whose credentials ask: a caller's, or `None` for the gate's own.
pub type Viewer = Option<u8>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cms {
    /// One for each claim. Its place is its token, and the id of the record that it makes.
    pub attempts: Vec<Write>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Write {
    /// Set once it has made a record.
    pub who: Who,
    pub effect: Effect,
    /// An operator released its key, or the key expired, so the promise no longer covers it.
    pub is_waived: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    Nothing,
    /// The CMS is still working on it, or its lookups lag.
    Hidden,
    Shown,
    Deleted,
}

/// What becomes of a send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Answered,
    /// Or provably never sent.
    Refused,
    AnswerLost,
    RequestLost,
}

impl Fate {
    pub const ALL: [Self; 4] = [Self::Answered, Self::Refused, Self::AnswerLost, Self::RequestLost];
}

impl Cms {
    pub fn has(&self, id: usize) -> bool {
        matches!(self.attempts[id].effect, Effect::Hidden | Effect::Shown)
    }

    pub fn is_hidden(&self, id: usize) -> bool {
        self.attempts[id].effect == Effect::Hidden
    }

    pub fn records(&self) -> impl Iterator<Item = usize> {
        (0..self.attempts.len()).filter(|&id| self.has(id))
    }

    /// Whether there is a record that the promise covers.
    pub fn has_promised_record(&self) -> bool {
        self.records().any(|id| !self.attempts[id].is_waived)
    }

    /// What a lookup lists.
    pub fn list(&self, scenario: &Scenario, viewer: Viewer) -> Vec<usize> {
        let is_listed = |&id: &usize| !scenario.renames && !self.is_hidden(id) && self.shows(scenario, id, viewer);
        self.records().filter(is_listed).collect()
    }

    /// Whether a request by id finds the record. Unlike a list, it does not lag behind the CMS's own answer.
    pub fn shows(&self, scenario: &Scenario, id: usize, viewer: Viewer) -> bool {
        let all_see_all = scenario.policy.absent_for == AbsentFor::AnyCaller;
        let may_see = |caller| caller == self.attempts[id].who.caller || (all_see_all && caller != 0);
        self.has(id) && viewer.is_none_or(may_see)
    }

    pub fn waive(&mut self) {
        self.attempts.iter_mut().for_each(|attempt| attempt.is_waived = true);
    }
}

/// A record as `viewer` is shown it. The status says whose answer it is.
pub fn located(id: usize, viewer: Viewer) -> ResourceRef {
    let answer = StoredAnswer {
        status: status_for(viewer),
        headers: vec![(String::new(), id.to_string())],
        body: bytes::Bytes::new(),
    };
    ResourceRef { url: Some(id.to_string()), id: Some(id.to_string()), answer }
}

pub fn status_for(viewer: Viewer) -> u16 {
    viewer.map_or(299, |caller| 210 + u16::from(caller))
}

pub fn id_in(url: Option<&String>) -> usize {
    url.and_then(|url| url.parse().ok()).expect("every record has an id and a URL")
}
