//! Judges what the clients were told by what the CMS has.

use super::clients::Heard;
use super::cms::Facts;

#[derive(Debug, Default)]
pub struct Tally {
    pub keys: usize,
    pub acknowledged: usize,
    /// Keys whose outcome was unknown at some time.
    pub lost_answers: usize,
    /// Those of them that ended in a success.
    pub resolved: usize,
    /// Notes that are left to an operator by design, since the list gave the gate no highest id before their send.
    pub unmarked: usize,
    /// Other keys that are left to an operator. Of any further ones, the clients ran out of attempts.
    held: usize,
    duplicates: usize,
    wrong_urls: usize,
    lost_acknowledgements: usize,
    /// Keys that are held although the CMS shows their record.
    overlooked: usize,
}

impl Tally {
    /// `replayed` is the URL that the store alone gave for the key at the end.
    pub fn count(&mut self, facts: &Facts, heard: &Heard, replayed: Option<&String>) {
        let is_acknowledged = !heard.urls.is_empty();
        let was_lost = heard.was_unknown || heard.is_held || facts.lost_an_answer;
        self.keys += 1;
        self.acknowledged += usize::from(is_acknowledged);
        self.lost_answers += usize::from(was_lost);
        self.resolved += usize::from(was_lost && is_acknowledged);
        self.unmarked += usize::from(heard.is_held && !is_acknowledged && facts.may_lack_mark);
        self.held += usize::from(heard.is_held && !is_acknowledged && !facts.may_lack_mark);
        self.duplicates += facts.urls.len().saturating_sub(1);
        self.wrong_urls += heard.urls.iter().chain(replayed).filter(|url| Some(*url) != facts.urls.first()).count();
        self.lost_acknowledgements += usize::from(is_acknowledged && replayed.is_none());
        self.overlooked += usize::from(heard.is_held && facts.is_listed && !facts.may_lack_mark);
    }

    pub fn faults(&self) -> usize {
        self.duplicates + self.wrong_urls + self.lost_acknowledgements + self.overlooked
    }
}
