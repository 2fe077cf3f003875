//! What truly happened at the CMS. The promise is judged by this, and no gate can read it.

use super::{Scenario, Who};
use crate::{
    document::{Field, FieldPath},
    ledger::{
        AbsentFor, Caller, KeyRecord, LookupResult, LookupSpec, Purpose, Question, Resource, ResourceRef, StoredAnswer,
        Viewer,
    },
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cms {
    /// There is one for each claim. Its index is the attempt's id, and the id of the resource that it makes.
    pub writes: Vec<Write>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Write {
    /// This is set once the write has made a resource.
    pub who: Who,
    pub effect: Effect,
    /// An operator released its key, or the key expired, so the promise no longer covers it.
    pub is_waived: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    Nothing,
    /// The CMS is still working on the write, or its lookups lag.
    Hidden,
    Shown,
    Deleted,
}

/// What becomes of a send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Answered,
    /// The CMS refused the request, or it was provably never sent.
    Refused,
    AnswerLost,
    RequestLost,
    /// The CMS called it a success, and yet shows nothing.
    Acknowledged,
}

impl Fate {
    pub const USUAL: [Self; 4] = [Self::Answered, Self::Refused, Self::AnswerLost, Self::RequestLost];
}

/// A resource in a list, by its id. It has no fields, since the model's lookups check none.
struct Listed(usize);

impl Resource for Listed {
    fn fields(&self, _: &FieldPath) -> Vec<Field> {
        Vec::new()
    }
}

impl Cms {
    pub fn has(&self, id: usize) -> bool {
        matches!(self.writes[id].effect, Effect::Hidden | Effect::Shown)
    }

    pub fn is_hidden(&self, id: usize) -> bool {
        self.writes[id].effect == Effect::Hidden
    }

    pub fn resources(&self) -> impl Iterator<Item = usize> {
        (0..self.writes.len()).filter(|&id| self.has(id))
    }

    /// Whether there is a resource that the promise covers.
    pub fn has_promised_resource(&self) -> bool {
        self.resources().any(|id| !self.writes[id].is_waived)
    }

    pub fn waive(&mut self) {
        self.writes.iter_mut().for_each(|write| write.is_waived = true);
    }

    pub fn ask(
        &self,
        scenario: &Scenario,
        Question { purpose, viewer }: Question,
        spec: Option<&LookupSpec>,
        record: Option<&KeyRecord>,
        answers: bool,
    ) -> LookupResult<ResourceRef> {
        if !answers || purpose == Purpose::Address {
            return LookupResult::Unclear(String::new());
        }
        if scenario.blind.is_some() {
            return LookupResult::Empty;
        }
        let is_visible = |&id: &usize| !self.is_hidden(id) && self.shows(scenario, id, viewer);
        if purpose == Purpose::Mark {
            let id = self.resources().filter(is_visible).max().map(|id| id.to_string());
            return LookupResult::Found(ResourceRef { id, ..resource(0, viewer) });
        }
        let known_id = record.and_then(KeyRecord::done).map(|done| id_in(done.id.as_ref()));
        // Unlike a list, a request by id does not lag behind the CMS's own answer.
        if let (Purpose::Recheck, Some(id)) = (purpose, known_id) {
            let is_shown = self.shows(scenario, id, viewer);
            return if is_shown { LookupResult::Found(resource(id, viewer)) } else { LookupResult::Empty };
        }
        let spec = spec.expect("only a key with a lookup is looked up");
        let fits = |id: usize| !scenario.looks_up_by_body || spec.get == self.writes[id].who.body.to_string();
        let is_listed = |id: usize| match &spec.newest {
            Some(newest) => newest.is_newer(&id.to_string()),
            None => !scenario.renames && fits(id),
        };
        let listed =
            self.resources().filter(is_visible).filter(|&id| is_listed(id) && known_id.is_none_or(|it| it == id));
        let listed = listed.map(Listed).collect();
        let picked = if spec.newest.is_some() { spec.pick_newer(listed) } else { spec.pick(listed) };
        picked.and_then(|Listed(id)| LookupResult::Found(resource(id, viewer)))
    }

    fn shows(&self, scenario: &Scenario, id: usize, viewer: Viewer) -> bool {
        let Viewer::Caller(caller) = viewer else { return self.has(id) };
        let all_see_all = scenario.policy.absent_for == AbsentFor::AnyCaller;
        self.has(id) && (caller == self.writes[id].who.caller() || (all_see_all && caller != Caller::ANONYMOUS))
    }
}

/// A resource as `viewer` is shown it. The status says whose answer it is, and the one header holds the id.
pub fn resource(id: usize, viewer: Viewer) -> ResourceRef {
    let headers = vec![(String::new(), id.to_string())];
    let answer = StoredAnswer { status: status_for(viewer), headers, body: bytes::Bytes::new() };
    ResourceRef { url: Some(id.to_string()), id: Some(id.to_string()), answer }
}

pub fn status_for(viewer: Viewer) -> u16 {
    match viewer {
        Viewer::Caller(caller) => 210 + u16::from(caller.0[0]),
        Viewer::Gate => 299,
    }
}

pub fn id_in(text: Option<&String>) -> usize {
    text.and_then(|text| text.parse().ok()).expect("every resource has an id and a URL")
}
