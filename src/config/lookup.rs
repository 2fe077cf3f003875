//! The settings for asking the CMS: `lookup`, `stamp` and `recheck`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Body, Call, Expectations, HumanDuration, Regex, Status,
    serde_helpers::{OneOrMany, TextOrMap},
};
use crate::{
    document::FieldPath,
    ledger::{AbsentFor, OnAbsent},
    template::{Source, Template, Tree, Values},
};

pub const LOOKUP_TIMEOUT: HumanDuration = HumanDuration::seconds(15);

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    /// The path and query that show the record by its name, or a POST that does. Put no credential in the path: it is stored.
    pub get: Option<Call>,
    /// How to find a record whose name is missing or may be changed: by its content, among the newest.
    pub newest: Option<Newest>,
    /// A second request, for a record that a list shows only in part.
    pub details: Option<Details>,
    /// How to tell that credentials see every record. If they do not, an empty lookup or recheck proves nothing.
    pub sees_all: Option<SeesAll>,
    /// The gate's own credentials. With them, `unknown` keys are also looked up in the background.
    #[serde(default)]
    pub headers: BTreeMap<String, Template>,
    /// Where the list or the record sits in the answer; by default the whole body.
    pub records: Option<FieldPath>,
    /// Fields that make a record this key's. By default the stamp's field, or else the field that `alias` names.
    #[serde(default, rename = "match")]
    pub matches: Expectations,
    /// Fields that make it ours, and whole. Those that the request did not supply are skipped.
    #[serde(default)]
    pub verify: Expectations,
    /// The record's URL.
    #[serde(default = "default_url")]
    pub url: Template,
    /// The record's id.
    #[serde(default = "default_id")]
    pub id: Template,
    /// A recovered answer: 201 with `{"url": ...}`, the found record, or the lookup's body with only that record; or a template.
    #[serde(default)]
    pub reply: LookupReply,
    /// Look before a first create, so that content older than the gate is not created again.
    #[serde(default = "yes")]
    pub before_create: bool,
    /// What `before_create` asks instead, where `get` finds only records that the gate has stamped.
    pub existing: Option<Existing>,
    /// Statuses that mean there is no such record, such as `[404]`.
    #[serde(default)]
    pub absent_status: Vec<Status>,
    /// Whose empty lookup counts: only the sender's, or anyone's where all valid credentials see all records.
    #[serde(default)]
    pub absent_for: AbsentFor,
    /// A header that counts the results. If it is above zero, an empty list hides something.
    pub total_header: Option<String>,
    /// Paths that must show nothing either, such as another kind of record that could own the alias.
    #[serde(default)]
    pub also_absent: Vec<Template>,
    /// The aliases that the CMS stores unchanged; by default all. For others, an empty lookup proves nothing.
    pub stable_alias: Option<Regex>,
    /// What else must hold for the CMS to keep the alias and show the record by it.
    #[serde(default)]
    pub stable_if: Vec<Condition>,
    /// Requests whose alias the CMS changes or drops although it fits `stable_alias`.
    #[serde(default)]
    pub unstable_if: Vec<Condition>,
    /// The requests whose records `get` and `newest` are known to show; by default all. For others, finding nothing proves nothing.
    #[serde(default)]
    pub shown_if: Vec<Condition>,
    /// The longest that the CMS can go on working on a request, or take to show its record; by default `upstream.settle`.
    pub settle: Option<HumanDuration>,
    /// After an empty lookup and `settle`: `hold` for an operator, or `resend`. By default `resend` if the route stamps.
    pub on_absent: Option<OnAbsent>,
    /// How long to wait for the lookup's answer, within `upstream.timeout`.
    #[serde(default = "default_timeout")]
    pub timeout: HumanDuration,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Existing {
    /// As in `lookup`.
    pub get: Call,
    /// As in `lookup`. By default the field that `alias` names.
    #[serde(default, rename = "match")]
    pub matches: Expectations,
    /// As in `lookup`.
    #[serde(default)]
    pub verify: Expectations,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Newest {
    /// Lists the records, highest id first, by `{page}` or `{offset}`. `records` and `total_header` are those of `lookup`.
    pub get: Call,
    /// The content that makes a newer record ours. One that has only a part of it holds the key. Absent values are skipped.
    #[serde(rename = "match")]
    pub matches: Expectations,
    /// As in `lookup`.
    #[serde(default)]
    pub verify: Expectations,
    /// The value that the list is sorted by, if that is not the id. It must count up, as a time of creation does.
    pub order: Option<Template>,
    /// The field in which the CMS takes an id from its client. If the ids are UUIDs, the gate puts one there, and asks `details` for it.
    pub id_field: Option<FieldPath>,
    /// If the CMS has no such list, the request is forwarded unguarded. It is for a route that also takes unknown endpoints.
    #[serde(default)]
    pub pass_if_missing: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SeesAll {
    /// Shows what the credentials may do.
    pub get: Call,
    /// The field of its answer that is about this collection, such as `"rights.{path.collection}.read"`.
    pub field: Template,
    /// A regular expression for the whole of that field.
    pub matches: Regex,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Details {
    /// Shows the whole record by its `{id}`.
    pub get: Call,
    /// Where the record sits in the answer; by default the whole body.
    pub record: Option<FieldPath>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "TextOrMap<ReplyShape, ReplyTemplate>")]
#[schemars(with = "TextOrMap<ReplyShape, ReplyTemplate>", inline)]
pub enum LookupReply {
    Shape(ReplyShape),
    /// Without a `body`, the answer to `get` is the body.
    Template {
        status: u16,
        body: Option<Body>,
        get: Option<Box<Call>>,
        record: Option<FieldPath>,
    },
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReplyShape {
    Url,
    Record,
    Body,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReplyTemplate {
    /// The status of the CMS's answer to a create; by default 201, or 200 for XML-RPC.
    status: Option<u16>,
    /// The body as JSON, in which `"{found}"` is the whole record and `"{found.FIELD}"` a part of it.
    json: Option<Tree>,
    /// Or the same as the result of an XML-RPC call.
    xmlrpc: Option<Tree>,
    /// Shows the record by its `{id}` as the caller wants it: with its `view` parameters, or its GraphQL selection. Without `json`, its answer is the body.
    get: Option<Call>,
    /// Where the record sits in that answer; by default the whole body.
    record: Option<FieldPath>,
}

impl LookupReply {
    pub fn call(&self) -> Option<&Call> {
        if let Self::Template { get, .. } = self { get.as_deref() } else { None }
    }
}

impl Default for LookupReply {
    fn default() -> Self {
        Self::Shape(ReplyShape::Url)
    }
}

impl TryFrom<TextOrMap<ReplyShape, ReplyTemplate>> for LookupReply {
    type Error = &'static str;

    fn try_from(written: TextOrMap<ReplyShape, ReplyTemplate>) -> Result<Self, Self::Error> {
        let ReplyTemplate { status, json, xmlrpc, get, record } = match written {
            TextOrMap::Text(shape) => return Ok(Self::Shape(shape)),
            TextOrMap::Map(template) => template,
        };
        let status = status.unwrap_or(if xmlrpc.is_some() { 200 } else { 201 });
        if !(200..400).contains(&status) {
            return Err("give the `status` of a success, from 200 to 399");
        }
        let is_as_shown = get.is_some() && json.is_none() && xmlrpc.is_none();
        let body =
            if is_as_shown { None } else { Some(Body::one_of(json, xmlrpc).ok_or("give either `json` or `xmlrpc`")?) };
        Ok(Self::Template { status, body, get: get.map(Box::new), record })
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    /// A value from the request.
    pub value: Template,
    /// A regular expression for the whole of it.
    pub matches: Regex,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stamp {
    /// The field that gets the stamp.
    pub field: FieldPath,
    /// Where that field is.
    #[serde(default, rename = "in")]
    pub place: StampPlace,
    /// Set when the field is absent.
    pub value: Option<Template>,
    /// Added to the end of the field's text.
    pub append: Option<Template>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StampPlace {
    #[default]
    Body,
    Query,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Recheck {
    /// The path and query that show the record by its `{id}`, or a POST that does.
    pub get: Call,
    /// Statuses that, with a JSON answer, mean the record is gone.
    #[serde(default = "default_gone_status")]
    pub gone_status: Vec<Status>,
    /// Fields that mean the record is gone, such as `{status: trash}`, or a list of which any does.
    #[serde(default)]
    #[schemars(with = "OneOrMany<Expectations>")]
    pub gone_if: Vec<Expectations>,
    /// How long after it was last confirmed a record is taken to exist, unless a DELETE of it has passed.
    #[serde(default = "default_after")]
    pub after: HumanDuration,
}

fn default_url() -> Template {
    Template::built_in("{found.url|found.link}")
}

fn default_id() -> Template {
    Template::built_in("{found.id}")
}

fn yes() -> bool {
    true
}

fn default_timeout() -> HumanDuration {
    LOOKUP_TIMEOUT
}

pub fn default_gone_status() -> Vec<Status> {
    vec![Status::Exact(404), Status::Exact(410)]
}

fn default_after() -> HumanDuration {
    HumanDuration::seconds(10)
}

impl Condition {
    pub fn fits(&self, values: &impl Values) -> bool {
        self.value.render(values).is_some_and(|text| self.matches.matches(&text))
    }
}

impl std::fmt::Display for Condition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.value, self.matches)
    }
}

impl Stamp {
    pub fn source(&self) -> Source {
        match self.place {
            StampPlace::Body => Source::Body(self.field.clone()),
            StampPlace::Query => Source::Query(self.field.clone()),
        }
    }

    pub fn mark(&self) -> Option<&Template> {
        self.value.as_ref().or(self.append.as_ref())
    }
}
