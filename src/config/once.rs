//! The settings of a `once` route, and of `idempotency_key`, which is a `once` route with fewer settings.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{AnswerRule, Expectations, HumanDuration, Lookup, Recheck, Retention, Stamp, Status};
use crate::{
    ledger::{KeyEnds, OnMismatch},
    template::{Source, Template, Tree},
};

/// The route name under which `Idempotency-Key` writes are stored and counted.
pub const KEYED_ROUTE: &str = "idempotency-key";

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Once {
    /// What the alias is unique within, such as a site or a locale. It may be fixed text, and a request may lack it.
    pub namespace: Option<Template>,
    /// Values of `namespace` that mean the same as having none, such as a parent of 0.
    pub no_namespace: Vec<String>,
    /// The value that names the record, such as its slug. If a request lacks it, its `Idempotency-Key` header is used
    /// instead.
    pub alias: Template,
    /// The text by which an operator knows a key, such as `"{body.title}"`. It is stored with the key and logged, and
    /// decides nothing.
    pub label: Option<Template>,
    /// Ignores letter case in the namespace and the alias.
    pub fold_case: bool,
    /// What to do with a request that has no alias and no `Idempotency-Key`. `reject` refuses it. `pass` forwards it
    /// unguarded, and counts it. With `content`, it is a repeat only if the same user sent an identical request whose
    /// answer never reached a client.
    pub on_missing_key: OnMissingKey,
    /// What a request gets if it has a known key but another fingerprint. `replay` gives it the stored result, and
    /// `reject` the error `payload_mismatch`.
    pub on_mismatch: OnMismatch,
    /// Fields and query parameters to leave out of the fingerprint, such as `body.sent_at` or `query.nonce`.
    #[serde(deserialize_with = "read_sources")]
    pub ignore: Vec<Source>,
    /// Query parameters that only choose what the answer shows, such as `query.fields`. They stay out of the
    /// fingerprint, and a repeat with other values gets its response from `lookup.reply`.
    #[serde(deserialize_with = "read_sources")]
    pub view: Vec<Source>,
    /// Date fields that a client may set to the current time in each attempt. A request is still a repeat if such a
    /// date has moved with the clock.
    #[serde(deserialize_with = "read_sources")]
    pub attempt_time: Vec<Source>,
    /// How long a repeat waits for the first request to finish.
    pub wait: HumanDuration,
    /// How long the gate remembers a key.
    pub retention: Retention,
    /// Frees a key before `retention` does, once its answer has reached a client. `answered` frees it at once, and
    /// `changed` when the record has also changed. The default is `changed` for a key that is made of `{fingerprint}`,
    /// and otherwise `never`.
    pub ends: Option<KeyEnds>,
    /// Where the answer has the record's URL. By default it is `{response.url|response.link|response.header.location}`.
    /// If you set this, an answer without a URL is not a success.
    pub url: Option<Template>,
    /// Where the answer has the record's id, which `recheck` asks for.
    pub id: Template,
    /// The answers that mean that the record was made. By default any `2xx` does, except a 200 in HTML.
    pub created: Option<Vec<AnswerRule>>,
    /// The answers that mean that nothing was made. By default they are `[4xx, 301, 307, 308]`. If an answer also fits
    /// `created`, the more precise entry decides.
    pub not_applied: Vec<AnswerRule>,
    /// Checks that the answer must pass, to show that the CMS saved the whole record.
    pub confirm: Expectations,
    /// Says that the CMS itself ignores a repeat, so the gate may send the request of an `unknown` key again.
    pub destination_deduplicates: bool,
    /// The format of errors. `problem` is `application/problem+json`, and `json` labels that `application/json`.
    /// `graphql`, the default on a GraphQL route, does so too and adds `errors`. `xmlrpc` makes the gate's own errors
    /// faults. `http500` makes every failure a 500 with `{"error": cause}`.
    pub errors: ErrorStyle,
    /// More members for the gate's own errors, so that the CMS's clients can show them. An example is
    /// `{ message: "{error.detail}" }`.
    pub error_fields: Option<Tree>,
    /// The fields of the body that hold credentials. They identify the caller, stay out of the fingerprint, and are
    /// never stored.
    #[serde(deserialize_with = "read_sources")]
    pub credentials: Vec<Source>,
    /// Where the request has the user's name, such as `"{basic.user}"`. An empty lookup then counts with any
    /// credentials of the user who sent the request.
    pub user: Option<Template>,
    /// The headers that identify a caller. By default they are those whose names mark them as credentials. With `[]`,
    /// the gate trusts every caller.
    pub caller_headers: Option<Vec<String>>,
    /// How to ask the CMS whether it has the record. Without a lookup, a key whose answer was lost waits for an
    /// operator.
    pub lookup: Option<Lookup>,
    /// A value that the gate puts into the request, so that the lookup can find the record by it.
    pub stamp: Option<Stamp>,
    /// How to notice that the record was deleted, so that the same request can create it again.
    pub recheck: Option<Recheck>,
    /// Tries `lookup` and `recheck` on records that were just created. If they miss one, the route resends nothing and
    /// frees no key.
    pub audit: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnMissingKey {
    Reject,
    Pass,
    Content,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorStyle {
    #[default]
    Problem,
    Http500,
    Xmlrpc,
    Json,
    Graphql,
}

/// Reads a list of sources, in which each `param.NAME` stands for two.
fn read_sources<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Source>, D::Error> {
    #[derive(Deserialize)]
    #[serde(try_from = "String")]
    struct ListItem(Vec<Source>);

    impl TryFrom<String> for ListItem {
        type Error = String;

        fn try_from(text: String) -> Result<Self, String> {
            Source::parse_all(&text).map(Self)
        }
    }

    Ok(Vec::<ListItem>::deserialize(deserializer)?.into_iter().flat_map(|entry| entry.0).collect())
}

impl Default for Once {
    fn default() -> Self {
        let not_applied = [Status::Class(4), Status::Exact(301), Status::Exact(307), Status::Exact(308)];
        Self {
            namespace: Some(Template::built_in("{body.publishing_namespace|body.namespace}")),
            no_namespace: Vec::new(),
            alias: Template::built_in("{body.alias}"),
            label: None,
            fold_case: false,
            on_missing_key: OnMissingKey::Reject,
            on_mismatch: OnMismatch::Replay,
            ignore: Vec::new(),
            wait: HumanDuration::seconds(30),
            retention: Retention(None),
            ends: None,
            url: None,
            id: Template::built_in("{response.id}"),
            created: None,
            not_applied: not_applied.map(AnswerRule::of).into(),
            confirm: Expectations::new(),
            destination_deduplicates: false,
            errors: ErrorStyle::Problem,
            error_fields: None,
            attempt_time: Vec::new(),
            view: Vec::new(),
            credentials: Vec::new(),
            user: None,
            caller_headers: None,
            lookup: None,
            stamp: None,
            recheck: None,
            audit: true,
        }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct IdempotencyKey {
    /// Turns this guard on, as the presets do. The header then also counts on `once` routes, where the same
    /// `Idempotency-Key` with another alias is refused.
    pub enabled: bool,
    /// How long the gate remembers a key.
    pub retention: Retention,
    /// The text by which an operator knows a key. It is stored with the key and logged.
    pub label: Option<Template>,
    /// How long a repeat waits for the first request to finish.
    pub wait: HumanDuration,
    /// The answers that mean that the write was done. By default any `2xx` does, except a 200 in HTML.
    pub created: Option<Vec<AnswerRule>>,
    /// The answers that mean that nothing was written. By default they are `[4xx, 301, 307, 308]`.
    pub not_applied: Vec<AnswerRule>,
    /// The format of errors, as in `once.errors`. With `json`, this setting and `error_fields` also shape the errors of
    /// requests that have no route.
    pub errors: ErrorStyle,
    /// More members for the gate's own errors, as in `once.error_fields`. They also go into errors about a whole batch.
    pub error_fields: Option<Tree>,
    /// The headers that identify a caller, as in `once.caller_headers`.
    pub caller_headers: Option<Vec<String>>,
}

impl Default for IdempotencyKey {
    fn default() -> Self {
        let Once { wait, created, not_applied, errors, caller_headers, .. } = Once::default();
        let retention = Retention(Some(Duration::from_secs(24 * 3600)));
        Self {
            enabled: false,
            label: None,
            retention,
            wait,
            created,
            not_applied,
            errors,
            error_fields: None,
            caller_headers,
        }
    }
}
