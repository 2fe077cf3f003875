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
    /// The path and query at which the CMS shows the record by its alias. Put no credential in it, because the gate
    /// stores it.
    pub get: Option<Call>,
    /// Finds the record by its content, among the CMS's newest records. Use it where the alias is missing, or the CMS
    /// may change it.
    pub newest: Option<Newest>,
    /// A second query that fetches the whole record, where a list shows only a part of it.
    pub details: Option<Details>,
    /// A query that tells whether credentials may see every record. If they may not, an empty lookup or recheck proves
    /// nothing.
    pub sees_all: Option<SeesAll>,
    /// Headers with the gate's own credentials. With them, the gate also looks up `unknown` keys in the background.
    #[serde(default)]
    pub headers: BTreeMap<String, Template>,
    /// The field of the lookup's answer that holds the list or the record, such as `data`. By default it is the whole
    /// body.
    pub records: Option<FieldPath>,
    /// Checks that pick this key's record out of the lookup's answer. By default the gate checks the stamp's field, or
    /// else the field that `alias` names.
    #[serde(default, rename = "match")]
    pub matches: Expectations,
    /// Checks that the record found is the one that this request made, and is complete. A check is skipped if the
    /// request did not supply its value.
    #[serde(default)]
    pub verify: Expectations,
    /// Where the record found has its URL.
    #[serde(default = "default_url")]
    pub url: Template,
    /// Where the record found has its id.
    #[serde(default = "default_id")]
    pub id: Template,
    /// What the client gets once the lookup has found the record. The default, `url`, is a 201 with `{"url": ...}`.
    /// With `record` the body is the record, and with `body` it is the lookup's answer cut down to that record. For any
    /// other shape, give a map with `json`, `xmlrpc` or `get`.
    #[serde(default)]
    pub reply: LookupReply,
    /// Also runs the lookup before a key's first send, so that a record older than the gate is not created again.
    #[serde(default = "yes")]
    pub before_create: bool,
    /// The query that `before_create` uses instead, if `lookup.get` finds only records that the gate has stamped.
    pub existing: Option<Existing>,
    /// The statuses with which the CMS says that there is no such record, such as `[404]`.
    #[serde(default)]
    pub absent_status: Vec<Status>,
    /// Whose credentials must get the empty lookup. With `same_caller`, they must be those of the request's sender. Use
    /// `any_caller` only if all valid credentials see all records.
    #[serde(default)]
    pub absent_for: AbsentFor,
    /// A header in which the CMS counts the results. If the count is above zero, an empty list is hiding something.
    pub total_header: Option<String>,
    /// More paths that must show nothing, such as that of another kind of record that could own the alias.
    #[serde(default)]
    pub also_absent: Vec<Template>,
    /// A regular expression for the aliases that the CMS stores unchanged. For any other alias, an empty lookup proves
    /// nothing. By default every alias counts as unchanged.
    pub stable_alias: Option<Regex>,
    /// Conditions that must all hold too, for the CMS to keep the alias and show the record by it.
    #[serde(default)]
    pub stable_if: Vec<Condition>,
    /// Conditions under any of which the CMS changes or drops the alias, although it fits `stable_alias`.
    #[serde(default)]
    pub unstable_if: Vec<Condition>,
    /// Conditions that must all hold for `lookup.get` and `lookup.newest` to show a request's record. For other
    /// requests, an empty lookup proves nothing. By default every record counts as shown.
    #[serde(default)]
    pub shown_if: Vec<Condition>,
    /// The longest that the CMS can go on working on a request, or take to show its record. By default it is
    /// `upstream.settle`.
    pub settle: Option<HumanDuration>,
    /// What to do when the lookup is still empty after `settle`. `hold` leaves the key for an operator, and `resend`
    /// sends the request again. The default is `resend` if the route has a `stamp`, and otherwise `hold`.
    pub on_absent: Option<OnAbsent>,
    /// How long the gate waits for a lookup's answer. It never waits longer than `upstream.timeout`.
    #[serde(default = "default_timeout")]
    pub timeout: HumanDuration,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Existing {
    /// The path and query at which the CMS shows the record by its alias.
    pub get: Call,
    /// Checks that pick this key's record out of the answer. By default the gate checks the field that `alias` names.
    #[serde(default, rename = "match")]
    pub matches: Expectations,
    /// Checks that the record found has this request's content, as in `lookup.verify`.
    #[serde(default)]
    pub verify: Expectations,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Newest {
    /// The path and query that list the records, highest id first. It must use `{page}` or `{offset}`. The gate reads
    /// the answer with `lookup.records` and `lookup.total_header`.
    pub get: Call,
    /// Checks on the content that show a new record to be this request's. If a record passes only some, the key stays
    /// `unknown`. A check is skipped if the request lacks its value.
    #[serde(rename = "match")]
    pub matches: Expectations,
    /// Checks that the record found is complete, as in `lookup.verify`.
    #[serde(default)]
    pub verify: Expectations,
    /// The value that the list is sorted by, if that is not the id. It must rise with each new record, as a time of
    /// creation does.
    pub order: Option<Template>,
    /// The field in which the CMS lets a client choose the record's id. If the ids are UUIDs, the gate puts one there,
    /// and asks `lookup.details` for it.
    pub id_field: Option<FieldPath>,
    /// Forwards the request unguarded if the CMS has no such list. Use it on a route that also matches endpoints which
    /// you do not know.
    #[serde(default)]
    pub pass_if_missing: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SeesAll {
    /// The path and query that show what the credentials may do.
    pub get: Call,
    /// The field of that answer that is about this collection, such as `"rights.{path.collection}.read"`.
    pub field: Template,
    /// A regular expression that the whole field fits if the credentials see every record.
    pub matches: Regex,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Details {
    /// The path and query that show the whole record by its `{id}`.
    pub get: Call,
    /// The field of that answer that holds the record. By default it is the whole body.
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
    /// The status with which the CMS answers a create. By default it is 201, or 200 for XML-RPC.
    status: Option<u16>,
    /// The response's body as JSON. In it, `"{found}"` is the whole record, and `"{found.FIELD}"` is one field of it.
    json: Option<Tree>,
    /// The same as `json`, but written as the result of an XML-RPC call.
    xmlrpc: Option<Tree>,
    /// The path and query that fetch the record by its `{id}`. The gate adds the caller's `view` parameters or GraphQL
    /// selection. Without `json`, the answer becomes the response's body.
    get: Option<Call>,
    /// The field of the answer to `reply.get` that holds the record. By default it is the whole body.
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
    /// A value from the request, such as `"{body.status}"`.
    pub value: Template,
    /// A regular expression that the whole value must fit.
    pub matches: Regex,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stamp {
    /// The field of the request that gets the stamp.
    pub field: FieldPath,
    /// Whether that field is in the request's body or in its query.
    #[serde(default, rename = "in")]
    pub place: StampPlace,
    /// The stamp, such as `"{key}"`, which the gate sets if the request lacks the field.
    pub value: Option<Template>,
    /// Use this instead of `value` to add the stamp to the end of the field's text.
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
    /// The path and query at which the CMS shows the record by its `{id}`.
    pub get: Call,
    /// The statuses that mean that the record is gone. They count only if the answer is JSON.
    #[serde(default = "default_gone_status")]
    pub gone_status: Vec<Status>,
    /// Checks that a deleted record passes, such as `{status: trash}`. If you give a list of such maps, any one of them
    /// is enough.
    #[serde(default)]
    #[schemars(with = "OneOrMany<Expectations>")]
    pub gone_if: Vec<Expectations>,
    /// How long after it last saw the record the gate assumes that it still exists. A DELETE of the record through the
    /// gate ends this time early.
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
