//! Finds a record and its id in an answer whose shape is not known.

use serde_json::Value;

use crate::{
    document::{Field, FieldPath, Json, PathStep},
    template::escape_braces,
};

const DEEPEST: usize = 8;
const MOST_PER_LEVEL: usize = 2000;
/// In lower case, and in the order in which they are preferred.
const ID_NAMES: [&str; 7] = ["id", "_id", "documentid", "uuid", "uid", "pk", "nid"];

#[derive(Clone, Debug)]
pub struct Record {
    /// Where the record is in its answer.
    pub at: FieldPath,
    pub json: Json,
}

impl Record {
    /// The outermost object that has an id, and that shows `marker` if the answer shows it anywhere.
    pub fn of(answer: &Json, marker: &str) -> Option<Self> {
        let is_marked = mentions(answer, marker);
        let objects = nodes(answer).into_iter().filter(|(_, json)| json.is_object());
        let candidates: Vec<_> = objects
            .filter(|(_, json)| !is_marked || mentions(json, marker))
            .map(|(at, json)| Self { at, json })
            .collect();
        // An envelope may have a `request_id`, so a field that only ends like an id is the last resort.
        let has_plain_id = |record: &&Self| record.plain_id().is_some();
        let has_any_id = |record: &&Self| !record.ids().is_empty();
        let own = candidates.iter().filter(has_plain_id).find(|record| record.has_own(marker));
        own.or_else(|| candidates.iter().find(has_plain_id)).or_else(|| candidates.iter().rfind(has_any_id)).cloned()
    }

    /// Whether `marker` is in a field of the record's own. A parent may show its children, and a feed its entries.
    pub fn has_own(&self, marker: &str) -> bool {
        let is_own = |container: FieldPath| {
            let inner = self.json.select(&container).pop().map(|json| Self { at: container.clone(), json });
            container.steps().is_empty()
                || (container.steps().len() == 1
                    && inner.is_some_and(|it| it.json.is_object() && it.plain_id().is_none()))
        };
        let mut marked = leaves(&self.json).into_iter().filter(|(_, text)| text.to_lowercase().contains(marker));
        marked.any(|(path, _)| is_own(path.first_steps(super::field_name(&path).0)))
    }

    /// The id, if its field has a name that leaves no doubt.
    pub fn plain_id(&self) -> Option<String> {
        self.ids().into_iter().find(|(field, _)| rank(field) < ID_NAMES.len()).map(|(_, id)| id)
    }

    /// The fields that may be the record's id, each with its value, the likeliest first.
    pub fn ids(&self) -> Vec<(FieldPath, String)> {
        let is_own = |path: &FieldPath| matches!(path.steps(), [_]) || path.steps()[0].name() == Some("sys");
        let mut ids: Vec<_> =
            leaves(&self.json).into_iter().filter(|(path, _)| is_own(path) && rank(path) <= ID_NAMES.len()).collect();
        ids.sort_by_key(|(path, _)| rank(path));
        let has_plain_id = ids.first().is_some_and(|(path, _)| rank(path) < ID_NAMES.len());
        ids.retain(|(path, _)| !has_plain_id || rank(path) < ID_NAMES.len());
        ids
    }

    /// The path of one of the record's fields, from the top of its answer.
    pub fn in_answer(&self, field: &FieldPath) -> FieldPath {
        self.at.join(field)
    }
}

fn rank(field: &FieldPath) -> usize {
    let name = field.last_name().unwrap_or_default();
    let other = ID_NAMES.len() + usize::from(!name.ends_with("_id") && !name.ends_with("Id") && !name.ends_with("ID"));
    ID_NAMES.iter().position(|own| own.eq_ignore_ascii_case(name)).unwrap_or(other)
}

/// The likeliest id in `answer`, with its path from the top.
pub fn first_id(answer: &Json, marker: &str) -> Option<(FieldPath, String)> {
    let record = Record::of(answer, marker)?;
    record.ids().into_iter().next().map(|(field, id)| (record.in_answer(&field), id))
}

/// The ids of all records that `json` lists.
pub(super) fn listed_ids(json: &Json) -> Vec<String> {
    let is_item = |at: &FieldPath| {
        at.steps().len() <= 3
            && at.steps().iter().filter(|step| is_index(step)).count() == 1
            && at.steps().last().is_some_and(is_index)
    };
    nodes(json)
        .into_iter()
        .filter(|(at, _)| is_item(at))
        .filter_map(|(at, json)| Record { at, json }.plain_id())
        .collect()
}

pub fn is_index(step: &PathStep) -> bool {
    step.name().is_some_and(|name| name.parse::<usize>().is_ok())
}

pub fn mentions(json: &Json, marker: &str) -> bool {
    memchr::memmem::find(&json.bytes().to_ascii_lowercase(), marker.as_bytes()).is_some()
}

pub fn text_at(json: &Json, path: &FieldPath) -> Option<String> {
    json.fields(path).pop().filter(Field::is_present)?.text().map(str::to_owned)
}

/// Every text, number and truth value in `json` that is not blank, outermost first.
pub fn leaves(json: &Json) -> Vec<(FieldPath, String)> {
    let text = |json: &Json| Some(json.field()).filter(Field::is_present)?.text().map(str::to_owned);
    let below_top = nodes(json).into_iter().skip(1);
    below_top.filter_map(|(path, json)| Some((path, text(&json)?))).collect()
}

/// `json` and the values in it, outermost first. A member that a template could not name is left out.
fn nodes(json: &Json) -> Vec<(FieldPath, Json)> {
    let mut all = vec![(FieldPath::default(), json.clone())];
    let mut level = 0..1;
    for _ in 0..DEEPEST {
        let children = all[level.clone()].iter().flat_map(|(path, json)| {
            let named = json.children().into_iter().filter(|(name, _)| is_plain(name));
            named.map(move |(name, child)| (path.then(PathStep::Name(name)), child))
        });
        let children: Vec<_> = children.take(MOST_PER_LEVEL).collect();
        level = level.end..level.end + children.len();
        all.extend(children);
    }
    all
}

pub(super) fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || "_-@".contains(letter))
}

/// The `reply.json` that turns the resource `found` into the answer `true_answer`, whose record is at `record`.
/// Other values are kept if `found` has them, or if `other_answer`, about another record, has the same.
pub fn reply_for(true_answer: &Json, other_answer: &Json, record: Option<&Record>, found: &Json) -> Option<Value> {
    let is_like_found = |record: &&Record| {
        let members = record.json.children();
        let shared = members.iter().filter(|(name, _)| found.member(name).is_some()).count();
        record.ids().iter().all(|(field, id)| text_at(found, field).as_ref() == Some(id)) && shared * 2 > members.len()
    };
    let whole = record.filter(is_like_found).map(|record| &record.at);
    Reply { other_answer, whole, found: leaves(found) }.template(true_answer, &FieldPath::default())
}

struct Reply<'a> {
    other_answer: &'a Json,
    /// The place that gets the whole resource.
    whole: Option<&'a FieldPath>,
    found: Vec<(FieldPath, String)>,
}

impl Reply<'_> {
    fn template(&self, json: &Json, at: &FieldPath) -> Option<Value> {
        if self.whole == Some(at) {
            return Some("{found}".into());
        }
        let children = json
            .children()
            .into_iter()
            .filter_map(|(name, child)| Some((name.clone(), self.template(&child, &at.then(PathStep::Name(name)))?)));
        if json.is_object() {
            return Some(Value::Object(children.collect()));
        }
        if json.is_list() {
            return Some(children.map(|(_, item)| item).collect());
        }
        let field = json.field();
        let is_constant = self.other_answer.fields(at) == [field.clone()];
        let equal = || self.found.iter().filter(|(_, text)| field.text() == Some(text));
        let namesake = equal().find(|(path, _)| path.last_name() == at.last_name());
        if let Some((path, _)) = namesake.or_else(|| equal().next().filter(|_| !is_constant)) {
            return Some(format!("{{found.{path}}}").into());
        }
        match serde_json::from_slice(json.bytes()).ok()? {
            Value::String(text) if is_constant => Some(escape_braces(&text).into()),
            value if is_constant => Some(value),
            // An address or a message may have the id in it.
            Value::String(text) => {
                let is_within = |(path, id): &&(_, String)| rank(path) < ID_NAMES.len() && text.contains(id);
                let (path, id) = self.found.iter().find(is_within)?;
                let (before, after) = text.rsplit_once(id)?;
                let is_same_around = |other: String| other.starts_with(before) && other.ends_with(after);
                text_at(self.other_answer, at)
                    .is_some_and(is_same_around)
                    .then(|| format!("{}{{found.{path}}}{}", escape_braces(before), escape_braces(after)).into())
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(value: &Value) -> Json {
        Json::parse(&value.to_string().into()).unwrap()
    }

    #[test]
    fn the_id_is_the_record_s_and_not_the_envelope_s_or_a_relation_s() {
        for (answer, path) in [
            (json!({ "request_id": "r", "data": { "author": { "id": 9 }, "id": 7, "title": "MARK" } }), "data.id"),
            (json!({ "posts": [{ "uuid": "u", "id": 7, "title": "mark" }] }), "posts.0.id"),
            (json!({ "ok": true, "storyId": 7 }), "storyId"),
            (json!({ "fields": { "title": "mark" }, "sys": { "id": 7 } }), "sys.id"),
        ] {
            assert_eq!(first_id(&parse(&answer), "mark"), Some((path.parse().unwrap(), "7".into())), "{answer}");
        }
    }

    #[test]
    fn a_reply_keeps_what_is_constant_and_takes_the_rest_from_the_record() {
        let reply = |answer: fn(u32) -> Value| {
            let (own, found) = (parse(&answer(7)), parse(&json!({ "id": 7, "title": "mark" })));
            reply_for(&own, &parse(&answer(8)), Record::of(&own, "mark").as_ref(), &found).unwrap()
        };
        assert_eq!(
            reply(|id| json!({ "doc": { "id": id, "title": "mark" }, "note": "{made}", "took": id * 3 })),
            json!({ "doc": "{found}", "note": "{{made}}" })
        );
        assert_eq!(
            reply(|id| json!({ "ok": true, "story_id": id, "href": format!("/v7/{id}.json") })),
            json!({ "ok": true, "story_id": "{found.id}", "href": "/v7/{found.id}.json" })
        );
    }
}
