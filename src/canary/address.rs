//! Finds the address at which the CMS shows one canary by its id.

use http::{Uri, header::LOCATION};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    SampleField, Site, Write,
    record::{Record, leaves},
};
use crate::{
    document::{FieldPath, PathStep},
    request::{Head, add_parameter, is_credential_name},
    template::Source,
};

const ALL_BUT_UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// The address of the sample's collection.
pub struct Collection {
    pub path: String,
    /// The sample's parameters as it wrote them, without its credentials.
    pub parameters: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct Address {
    /// A path and query with `{id}` in it.
    pub pattern: String,
    pub id: String,
    /// Where the answer to the create has the id; `None` if only an address in it has.
    pub id_field: Option<FieldPath>,
    /// What the address shows.
    pub record: Record,
}

impl Collection {
    pub fn of(head: &Head) -> Self {
        let target = String::from_utf8_lossy(&head.target);
        let (path, query) = target.split_once('?').unwrap_or((&target, ""));
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        let parameters = pairs.filter(|(name, value)| !is_secret_parameter(name, value));
        Self { path: path.into(), parameters: parameters.map(|(name, value)| (name.into(), value.into())).collect() }
    }

    /// `target` with those of `head`'s credentials that the gate would not know for such.
    pub(super) fn with_secrets(target: &str, head: &Head) -> String {
        let (mut target, own) = (target.to_owned(), String::from_utf8_lossy(&head.target));
        let pairs = own.split(['?', '&']).skip(1).filter_map(|pair| pair.split_once('='));
        pairs
            .filter(|(name, value)| is_secret_parameter(name, value))
            .for_each(|(name, value)| add_parameter(&mut target, name, value));
        target
    }

    /// Whether a parameter's value is a path, as where all requests go to one script.
    pub fn is_route(value: &str) -> bool {
        value.starts_with('/') || value.to_lowercase().starts_with("%2f")
    }

    /// The addresses that one of its records may have.
    fn patterns(&self) -> Vec<String> {
        let query = |suffix: &str| {
            let pair = |(name, value): &(_, String)| {
                format!("{name}={value}{}", if Self::is_route(value) { suffix } else { "" })
            };
            self.parameters.iter().map(pair).collect::<Vec<_>>().join("&")
        };
        if self.parameters.iter().any(|(_, value)| Self::is_route(value)) {
            return vec![format!("{}?{}", self.path, query("/{id}"))];
        }
        let paths = match (self.path.strip_suffix('/'), self.path.strip_suffix(".json")) {
            (Some(path), _) => [format!("{path}/{{id}}/"), format!("{path}/{{id}}")],
            (_, Some(path)) => [format!("{path}/{{id}}.json"), format!("{path}/{{id}}")],
            _ => [format!("{}/{{id}}", self.path), format!("{}/{{id}}/", self.path)],
        };
        let with_query =
            paths.iter().filter(|_| !self.parameters.is_empty()).map(|path| format!("{path}?{}", query("")));
        paths.iter().cloned().chain(with_query).collect()
    }
}

impl Address {
    pub fn target(&self) -> String {
        fill(&self.pattern, &self.id)
    }
}

impl Site {
    /// An address that shows the write's own record and no other, which is what makes it safe to delete there.
    pub async fn address_of(&self, write: &Write) -> Option<Address> {
        for (pattern, id, id_field) in candidates(write) {
            let target = fill(&pattern, &id);
            // The collection is within its parent's address, and the parent may show its newest child.
            let is_parent = write.canary.request.head.path().starts_with(target.trim_end_matches('/').as_bytes())
                && !target.contains(&write.canary.name);
            if !is_parent && let Some(record) = self.read_record(&target, &write.canary.marker).await {
                return Some(Address { pattern, id, id_field, record });
            }
        }
        None
    }

    /// The record at `target`, if it has `marker` and is alone there.
    pub async fn read_record(&self, target: &str, marker: &str) -> Option<Record> {
        let json = self.read(target).await.filter(|answer| answer.is_acknowledgement())?.json()?;
        let whole = || Record { at: FieldPath::default(), json: json.clone() };
        let record = Record::of(&json, marker).or_else(|| json.is_object().then(whole))?;
        let mut outer = FieldPath::default();
        for step in record.at.steps() {
            if json.select(&outer).pop().is_some_and(|list| list.is_list() && list.items().len() > 1) {
                return None;
            }
            outer = outer.then(step.clone());
        }
        record.has_own(marker).then_some(record)
    }
}

fn is_secret_parameter(name: &str, value: &str) -> bool {
    let source = Source::Query(FieldPath::default().then(PathStep::Name(name.into())));
    is_credential_name(name) || SampleField { source, text: value.into() }.is_secret()
}

fn fill(pattern: &str, id: &str) -> String {
    pattern.replace("{id}", &utf8_percent_encode(id, ALL_BUT_UNRESERVED).to_string())
}

/// Each is a pattern, an id and the id's field. Only the path of an address in the answer is taken, never its host.
fn candidates(write: &Write) -> Vec<(String, String, Option<FieldPath>)> {
    let Some(answer) = write.answer.as_deref() else { return Vec::new() };
    let (json, record) = (answer.json(), write.record());
    let in_record = record
        .iter()
        .flat_map(|record| record.ids().into_iter().map(|(field, id)| (id, Some(record.in_answer(&field)))));
    // An XML-RPC answer is the bare id.
    let bare = json.iter().filter(|_| answer.is_xmlrpc()).flat_map(leaves).take(1).map(|(field, id)| (id, Some(field)));
    let mut ids: Vec<_> = in_record.chain(bare).chain(write.found_id.clone().map(|id| (id, None))).collect();

    let is_link =
        |path: &FieldPath| ["self", "href", "url", "detailurl", "location"].contains(&&*super::field_name(path).1);
    let links = json.iter().flat_map(leaves).filter(|(path, _)| is_link(path)).map(|(_, text)| text).take(2);
    let location = answer.headers.get(LOCATION).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    let mut patterns = Collection::of(&write.canary.request.head).patterns();
    for link in location.into_iter().chain(links).filter_map(|link| link.parse::<Uri>().ok()) {
        let path = link.path();
        let last = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default().trim_end_matches(".json");
        if ids.is_empty() && !last.is_empty() {
            ids.push((last.to_owned(), None));
        }
        let around = path.rsplit_once(last).filter(|_| path.starts_with('/') && ids.iter().any(|(id, _)| id == last));
        patterns.extend(
            around.map(|(before, after)| format!("{before}{{id}}{after}")).filter(|own| !patterns.contains(own)),
        );
    }
    patterns.extend(write.hint.clone());
    ids.retain(|(id, _)| !id.trim_matches('.').is_empty());
    patterns
        .iter()
        .flat_map(|pattern| ids.iter().map(|(id, field)| (pattern.clone(), id.clone(), field.clone())))
        .collect()
}
