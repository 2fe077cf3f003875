//! The work of a run. A key is a number, and the number says what the key creates and how it is first sent.

use std::ops::Range;

use serde_json::{Value, json};

use crate::support::{Request, post};

const CYCLE: u64 = 20;
/// The places in a cycle whose keys are first sent together.
const BATCHES: [Range<u64>; 2] = [12..15, 15..20];
const NOTES: [Range<u64>; 2] = [9..12, 17..20];
/// The gate reads only the newest 1,000 records or 50 pages. A shelf gets about 60 notes, so every note is within reach.
const KEYS_PER_SHELF: u64 = 200;

/// An article has an alias. A note has none, so it is keyed by its content and looked for among the newest on its shelf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Article,
    Note,
    ArticleInBatch,
    NoteInBatch,
}

impl Kind {
    pub fn of(key: u64) -> Self {
        match (is_note(key), batch_of(key).is_some()) {
            (false, false) => Self::Article,
            (true, false) => Self::Note,
            (false, true) => Self::ArticleInBatch,
            (true, true) => Self::NoteInBatch,
        }
    }
}

/// The keys below `end`, in the groups in which they are first sent.
pub fn groups(end: u64) -> impl Iterator<Item = Range<u64>> {
    let group_from = move |key| (key < end).then(|| key..batch_of(key).map_or(key + 1, |batch| batch.end.min(end)));
    std::iter::successors(group_from(0), move |group| group_from(group.end))
}

pub fn is_note(key: u64) -> bool {
    NOTES.iter().any(|places| places.contains(&(key % CYCLE)))
}

pub fn shelf_of(key: u64) -> u64 {
    key / KEYS_PER_SHELF
}

/// The gate holds a lost note if another has most of its words, so the number is the longer word.
pub fn text_of(key: u64) -> String {
    format!("Note {key:08}")
}

/// One key goes alone, and several go in a batch.
pub fn request(keys: &[u64]) -> Request {
    if let [key] = *keys {
        return post(&path(key)).json(body(key));
    }
    let items: Vec<_> = keys.iter().map(|&key| json!({ "path": path(key), "body": body(key) })).collect();
    post("/batch").json(json!({ "requests": items }))
}

fn batch_of(key: u64) -> Option<Range<u64>> {
    let (place, first) = (key % CYCLE, key - key % CYCLE);
    BATCHES.iter().find(|places| places.contains(&place)).map(|places| first + places.start..first + places.end)
}

fn path(key: u64) -> String {
    if is_note(key) { format!("/shelves/{}/notes", shelf_of(key)) } else { "/articles".into() }
}

fn body(key: u64) -> Value {
    match is_note(key) {
        true => json!({ "number": key, "text": text_of(key) }),
        false => json!({ "number": key, "alias": key.to_string() }),
    }
}
