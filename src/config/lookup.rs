//! The settings for asking the CMS: `lookup`, `stamp` and `recheck`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Expectations, HumanDuration, Regex, Status};
use crate::{
    document::FieldPath,
    ledger::{AbsentFor, OnAbsent},
    template::Template,
};

pub const LOOKUP_TIMEOUT: HumanDuration = HumanDuration::seconds(15);

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    /// The path and query that show the record. Put no credential in it: it is stored, and serves every caller.
    pub get: Template,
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
    /// The body of a recovered 201: `{"url": ...}`, the found record, or the lookup's body with only that record.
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
    /// Requests whose alias the CMS changes or drops although it fits `stable_alias`.
    #[serde(default)]
    pub unstable_if: Vec<Condition>,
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
    pub get: Template,
    /// As in `lookup`. By default the field that `alias` names.
    #[serde(default, rename = "match")]
    pub matches: Expectations,
    /// As in `lookup`.
    #[serde(default)]
    pub verify: Expectations,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LookupReply {
    #[default]
    Url,
    Record,
    Body,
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
    /// The field of the body.
    pub field: FieldPath,
    /// Set when the field is absent.
    pub value: Option<Template>,
    /// Added to the end of the field's text.
    pub append: Option<Template>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Recheck {
    /// The path and query that show the record by its `{id}`.
    pub get: Template,
    /// Statuses that, with a JSON answer, mean the record is gone.
    #[serde(default = "default_gone_status")]
    pub gone_status: Vec<Status>,
    /// Fields that mean the record is gone, such as `{status: trash}`.
    #[serde(default)]
    pub gone_if: Expectations,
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

impl Stamp {
    pub fn mark(&self) -> Option<&Template> {
        self.value.as_ref().or(self.append.as_ref())
    }
}
