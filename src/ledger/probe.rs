//! The lookup for one key as its first request fixed it, and what a list of records says about that key.

use serde::{Deserialize, Serialize};

use super::Check;
use crate::document::Json;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LookupSpec {
    /// The request target.
    pub get: String,
    /// Targets that must show nothing either, before an empty lookup counts.
    pub also_absent: Vec<String>,
    /// What makes a record this key's.
    pub matches: Vec<Check>,
    /// What makes it ours, and whole.
    pub verify: Vec<Check>,
    /// Whether the CMS is sure to show the record under this lookup, if it has it.
    pub conclusive: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LookupResult<T = Json> {
    Found(T),
    Empty,
    /// The name is in use, but not clearly by this key's request.
    Taken(String),
    /// The CMS answered, and the answer says nothing about this key.
    Unclear(String),
    /// The CMS gave no answer, or a server error.
    Unavailable(String),
}

impl<T> LookupResult<T> {
    pub fn and_then<U>(self, read: impl FnOnce(T) -> LookupResult<U>) -> LookupResult<U> {
        match self {
            Self::Found(record) => read(record),
            Self::Empty => LookupResult::Empty,
            Self::Taken(why) => LookupResult::Taken(why),
            Self::Unclear(why) => LookupResult::Unclear(why),
            Self::Unavailable(why) => LookupResult::Unavailable(why),
        }
    }
}

impl LookupSpec {
    pub fn read(&self, records: Vec<Json>) -> LookupResult {
        let listed = records.len();
        let mut matching = self.matching(records);
        match (matching.pop(), matching.len()) {
            (None, _) if listed == 0 => LookupResult::Empty,
            (None, _) => LookupResult::Unclear("the lookup returned records, of which none matches".into()),
            (Some(record), 0) => match self.verify.iter().find_map(|check| check.failure(&record)) {
                None => LookupResult::Found(record),
                Some(failure) => LookupResult::Taken(format!("the CMS has a record for it, but its {failure}")),
            },
            (Some(_), _) => LookupResult::Taken("the CMS has several records for it".into()),
        }
    }

    pub fn matching(&self, mut records: Vec<Json>) -> Vec<Json> {
        records.retain(|record| self.matches.iter().all(|check| check.passes(record)));
        records
    }

    /// Whether this lookup would find what a request with the `other` lookup creates, and notice a part missing from it.
    pub fn covers(&self, other: &Self) -> bool {
        let asks_for_all = |theirs: &Check| {
            let own = self.verify.iter().find(|own| own.field == theirs.field);
            own.is_some_and(|own| theirs.expected.iter().all(|part| own.expected.contains(part)))
        };
        self.get == other.get
            && self.matches == other.matches
            && (other.conclusive || !self.conclusive)
            && other.verify.iter().filter(|check| check.field.is_plural()).all(asks_for_all)
    }
}
