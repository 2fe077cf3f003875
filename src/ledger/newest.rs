//! Finds a resource that has no usable name, by its content, among those that are newer than its claim.
//!
//! "Newer" means an id above the highest that the CMS showed before the first send, so no clock is compared.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::{Check, Compare, LookupResult, LookupSpec, Resource, Timestamp, html};
use crate::document::{FieldPath, PathStep};

const SAMPLED_WORDS: usize = 16;
/// A shorter value, such as a status, may well be shared by unrelated resources.
const DISTINCTIVE_LENGTH: usize = 12;

/// Key records store this, so add optional fields and never change one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Newest {
    /// The highest id before the first send. It is empty if there was no resource.
    pub after: String,
    /// When that was asked for, by the store's clock.
    pub marked_at: Timestamp,
    /// A digest of what names the collection. Within it, an id stands for one resource.
    pub scope: String,
    /// Some words of each text in `match`, by which the resource is recognised after the CMS has rewritten it.
    pub samples: Vec<WordSample>,
    /// The id that the request gives its resource. It is asked for, and no list is read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WordSample {
    field: FieldPath,
    /// The hash and the length of each word. Short words are in every text, so they count for less.
    words: Vec<(u32, usize)>,
}

impl Newest {
    pub fn is_newer(&self, id: &str) -> bool {
        rank(id) > rank(&self.after)
    }
}

/// Orders ids that count up, whether they are numbers or text of one length.
pub fn rank(id: &str) -> (usize, &str) {
    (id.len(), id)
}

/// A UUID says nothing about which resource is newer.
pub fn is_random(id: &str) -> bool {
    uuid::Uuid::try_parse(id).is_ok()
}

impl WordSample {
    /// The lowest hashes are a fair sample, and do not give the text away.
    pub fn new(field: FieldPath, text: &str) -> Self {
        let words: BTreeSet<_> = hashed_words(text).collect();
        Self { field, words: words.into_iter().take(SAMPLED_WORDS).collect() }
    }

    /// A caller that may not see `title.raw` may still be shown `title.rendered`, so the field's siblings count too.
    fn is_mostly_in(&self, resource: &impl Resource) -> bool {
        let mut fields = resource.fields(&self.field);
        if let ([], [parent @ .., _]) = (&fields[..], self.field.steps())
            && !parent.is_empty()
        {
            let parent = parent.iter().cloned().fold(FieldPath::default(), |path, step| path.then(step));
            fields = resource.fields(&parent.then(PathStep::Every));
        }
        let shown: HashSet<_> = fields.iter().filter_map(|field| field.text()).flat_map(hashed_words).collect();
        let shared: usize = self.words.iter().filter(|word| shown.contains(word)).map(|(_, length)| length).sum();
        shared > 0 && shared * 4 >= self.words.iter().map(|(_, length)| length).sum::<usize>() * 3
    }
}

fn hashed_words(text: &str) -> impl Iterator<Item = (u32, usize)> + use<> {
    html::words(text).into_iter().map(|word| (crc32fast::hash(word.as_bytes()), word.len()))
}

impl LookupSpec {
    /// Picks this key's resource from all that are newer than its mark, and that no other key has.
    pub fn pick_newer<R: Resource>(&self, candidates: Vec<R>) -> LookupResult<R> {
        let (matching, others): (Vec<_>, Vec<_>) = candidates.into_iter().partition(|it| self.has_content(it));
        if matching.is_empty() && others.iter().any(|other| self.resembles(other)) {
            return LookupResult::Taken("the CMS has a newer record that may be this one, rewritten".into());
        }
        let is_whole = |resource: &R| self.verify.iter().all(|check| check.passes(resource));
        let (whole, partial): (Vec<_>, Vec<_>) = matching.into_iter().partition(is_whole);
        self.pick(if whole.is_empty() { partial } else { whole })
    }

    pub fn has_content(&self, resource: &impl Resource) -> bool {
        let is_compared = |check: &Check| !check.is_skipped(resource);
        self.is_match(resource) && (self.matches.is_empty() || self.matches.iter().any(is_compared))
    }

    /// Whether `resource`, which has this lookup's content, may as well be that of `rival`, whose send is unsettled.
    /// Of two lost sends, the one that describes it more fully has it. If they are the same, either may take it.
    pub fn yields_to(&self, rival: &Self, rival_is_in_flight: bool, resource: &impl Resource) -> bool {
        let compared = |spec: &Self| spec.matches.iter().filter(|check| !check.is_skipped(resource)).count();
        let is_as_likely = || rival.matches != self.matches && compared(rival) >= compared(self);
        rival.has_content(resource) && (rival_is_in_flight || is_as_likely())
    }

    /// Picks the resource that has the request's `own_id`. If the gate chose that id, nothing else can have it.
    pub fn pick_by_id<R: Resource>(&self, resource: R) -> LookupResult<R> {
        let is_chosen = self.newest.as_ref().is_some_and(|newest| is_random(&newest.after));
        if !is_chosen && !self.is_match(&resource) {
            return LookupResult::Taken("the CMS has another record with this id".into());
        }
        Self { verify: self.verify.clone(), ..Self::default() }.pick(vec![resource])
    }

    /// Whether any one part of the content is there, or most of its words are. Of short values, half must be there.
    pub fn resembles(&self, resource: &impl Resource) -> bool {
        let mut samples = self.newest.iter().flat_map(|newest| &newest.samples);
        let compared = self.matches.iter().filter(|check| !check.is_skipped(resource));
        let (equal, other): (Vec<&Check>, Vec<_>) = compared.partition(|check| check.passes(resource));
        let is_distinctive = |check: &&Check| {
            check.compare != Compare::Value || check.expected.iter().any(|text| text.len() >= DISTINCTIVE_LENGTH)
        };
        equal.iter().any(is_distinctive) || equal.len() >= other.len() || samples.any(|it| it.is_mostly_in(resource))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{document::Json, ledger::Compare};

    fn pick(candidates: &[Value]) -> LookupResult<usize> {
        let texts = [("title.raw", "Storm hits the coast"), ("content.raw", "<p>Winds reached a record speed.</p>")];
        let spec = LookupSpec {
            matches: texts
                .map(|(field, text)| Check::new(field.parse().unwrap(), Compare::Html, &[text.into()]))
                .into(),
            verify: vec![Check::new("status".parse().unwrap(), Compare::Equal, &["draft".into()])],
            newest: Some(Newest {
                samples: texts.map(|(field, text)| WordSample::new(field.parse().unwrap(), text)).into(),
                ..Newest::default()
            }),
            ..LookupSpec::default()
        };
        let listed: Vec<_> = candidates.iter().map(|it| Json::parse(&it.to_string().into()).unwrap()).collect();
        spec.pick_newer(listed.clone())
            .and_then(|it| LookupResult::Found(listed.iter().position(|own| *own == it).unwrap()))
    }

    fn post(title: &str, content: &str, status: &str) -> Value {
        json!({ "title": { "raw": title }, "content": { "raw": content }, "status": status })
    }

    #[test]
    fn only_the_one_whole_copy_is_ours_and_only_unlike_records_leave_it_absent() {
        let (title, content) = ("Storm hits the coast", "Winds reached a record speed.");
        let (ours, other) = (post(title, content, "draft"), post("The harvest", "A good year.", "draft"));
        assert_eq!(pick(&[other.clone(), post(title, content, "private"), ours.clone()]), LookupResult::Found(2));
        assert_eq!(pick(std::slice::from_ref(&other)), LookupResult::Empty);
        for doubtful in [
            vec![ours.clone(), ours],
            vec![post(title, content, "private")],
            vec![other, post(title, "Translated", "draft")],
            vec![post("NEWS: storm hits coast", "Winds reached a record speed. <a>Share this</a>", "draft")],
            vec![json!({ "title": { "rendered": title } })],
        ] {
            assert!(matches!(pick(&doubtful), LookupResult::Taken(_)), "{doubtful:?}");
        }
    }

    #[test]
    fn a_number_in_a_file_s_name_is_compared_whole() {
        let check = Check::new("name".parse().unwrap(), Compare::File, &["img1.png".into()]);
        let passes = |name: &str| check.passes(&Json::parse(&json!({ "name": name }).to_string().into()).unwrap());
        assert_eq!(["img1.png", "/a/img1-2.webp", "img10.png", "img21.png"].map(passes), [true, true, false, false]);
    }

    #[test]
    fn ids_are_ordered_as_numbers() {
        let after = |id: &str| Newest { after: id.into(), ..Newest::default() };
        assert!(after("99").is_newer("100") && after("").is_newer("1") && after("65af").is_newer("65b0"));
        assert!(!after("100").is_newer("99") && !after("100").is_newer("100"));
    }
}
