//! The settings of a `webhook` route.

use std::{
    collections::BTreeMap,
    num::{NonZeroU64, NonZeroUsize},
    path::PathBuf,
};

use http::{HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    HumanDuration, RouteSettings, Secret, Size, Url, serde_helpers::OneOrMany, validate::ca_file_problem,
    validator::Validator,
};
use crate::{
    signature::{Sender, Signer},
    template::{Source, Template},
};

const DAY: u64 = 86_400;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    /// Who sends the webhooks. It decides how they are signed, and supplies the defaults from `header` to `removals`.
    #[serde(default)]
    pub sender: Sender,
    /// The signing secret, or several during a rotation.
    #[schemars(with = "OneOrMany<Secret>")]
    secrets: Vec<Secret>,
    /// How far a signed time may lie from the gate's, in either direction.
    #[serde(default = "default_window")]
    pub window: HumanDuration,
    /// How long delivery ids and delivered events are kept. Revision marks are kept this long, and at least 30 days.
    #[serde(default = "default_retention")]
    pub retention: HumanDuration,
    /// The header that carries the signature or the token.
    header: Option<String>,
    /// What is the same in every repeat of an event. `""` if the sender has nothing of the kind.
    delivery_id: Option<Template>,
    /// What the event is about. Each entry's events are delivered one at a time.
    entry: Option<Template>,
    /// What an entry is unique within, such as an environment.
    scope: Option<Template>,
    /// An integer or a time that rises with each change of the entry. With `""`, no event is stale.
    revision: Option<Template>,
    /// The name of what happened.
    event: Option<Template>,
    /// Events that remove their entry, by name or by its last word. They need no revision.
    removals: Option<Vec<String>>,
    /// Bounds on the events that wait for delivery. Beyond them the sender gets 503.
    #[serde(default)]
    pub queue: Queue,
    /// How events go to the handler.
    #[serde(default)]
    pub deliver: Deliver,
}

fn default_window() -> HumanDuration {
    HumanDuration::seconds(300)
}

fn default_retention() -> HumanDuration {
    HumanDuration::seconds(7 * DAY)
}

/// A `webhook` route as the gate runs it.
#[derive(Debug)]
pub struct WebhookPlan {
    pub name: String,
    /// The name that the route's events are stored under.
    pub key_name: String,
    pub signer: Signer,
    pub fields: EventFields,
    pub window: HumanDuration,
    pub retention: HumanDuration,
    pub queue: Queue,
    pub deliver: Deliver,
}

/// Where an event keeps its fields, with the sender's defaults filled in.
#[derive(Debug)]
pub struct EventFields {
    pub delivery_id: Option<Template>,
    pub entry: Option<Template>,
    pub scope: Option<Template>,
    pub revision: Option<Template>,
    pub event: Option<Template>,
    pub removals: Vec<String>,
    /// Entries are unique only within the kind that the event's name gives before its last word.
    pub event_names_kind: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Queue {
    /// The most events.
    pub events: NonZeroU64,
    /// Their greatest total size.
    pub size: Size,
}

impl Default for Queue {
    fn default() -> Self {
        Self { events: NonZeroU64::new(100_000).expect("it is above zero"), size: Size::mebibytes(1024) }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Deliver {
    /// The handler, if it is not the upstream. Unless the URL has a path, events keep their own.
    pub url: Option<Url>,
    /// With `url`: PEM certificates to trust instead of the system's.
    pub ca_file: Option<PathBuf>,
    /// Headers to set on every delivery, such as the handler's own credentials.
    pub headers: BTreeMap<String, Secret>,
    /// Deliveries under way at once, for each gate.
    pub concurrency: NonZeroUsize,
    /// How long the gate listens for the handler's answer. By default `upstream.timeout`.
    pub timeout: Option<HumanDuration>,
    /// The delay before the first repeat. It doubles each time, with jitter.
    pub backoff: HumanDuration,
    /// The longest delay, whatever the handler's `Retry-After` asks for.
    pub max_backoff: HumanDuration,
    /// An event that still fails this long after it was queued is dead.
    pub give_up_after: HumanDuration,
    /// How long an entry's next event waits after an attempt that the handler may still be working on.
    pub settle: HumanDuration,
}

impl Default for Deliver {
    fn default() -> Self {
        Self {
            url: None,
            ca_file: None,
            headers: BTreeMap::new(),
            concurrency: NonZeroUsize::new(8).expect("it is above zero"),
            timeout: None,
            backoff: HumanDuration::seconds(1),
            max_backoff: HumanDuration::seconds(600),
            give_up_after: HumanDuration::seconds(3 * DAY),
            settle: HumanDuration::seconds(10),
        }
    }
}

impl Webhook {
    /// The settings must have passed `check`.
    pub(super) fn compile(self, name: &str, key_name: &str) -> WebhookPlan {
        let profile = self.sender.profile();
        let names = self.header.as_deref().map_or(profile.headers.to_vec(), |name| vec![name]);
        let names = names.iter().map(|name| name.parse().expect("the header was checked")).collect();
        let key = |secret: &Secret| Signer::key(profile.scheme, secret.expose()).expect("the secrets were checked");
        WebhookPlan {
            name: name.to_owned(),
            key_name: key_name.to_owned(),
            signer: Signer::new(profile.scheme, names, self.secrets.iter().map(key).collect(), self.window.0),
            fields: self.fields(),
            window: self.window,
            retention: self.retention,
            queue: self.queue,
            deliver: self.deliver,
        }
    }

    fn fields(&self) -> EventFields {
        let profile = self.sender.profile();
        let or_default = |written: &Option<Template>, default| {
            let template = written.clone().unwrap_or_else(|| Template::built_in(default));
            if template.to_string().is_empty() { None } else { Some(template) }
        };
        let default_removals = || profile.removals.iter().map(|&name| name.to_owned()).collect();
        EventFields {
            delivery_id: or_default(&self.delivery_id, profile.delivery_id),
            entry: or_default(&self.entry, profile.entry),
            scope: or_default(&self.scope, profile.scope),
            revision: or_default(&self.revision, profile.revision),
            event: or_default(&self.event, profile.event),
            removals: self.removals.clone().unwrap_or_else(default_removals),
            event_names_kind: profile.event_names_kind && self.entry.is_none(),
        }
    }

    pub(super) fn check(&self, route: &RouteSettings, at: &str, validator: &mut Validator) {
        let path = |setting: &str| format!("{at}.{setting}");
        validator.require(!self.secrets.is_empty(), path("secrets"), "give at least one secret");
        for (index, secret) in self.secrets.iter().enumerate() {
            let fault = Signer::key(self.sender.profile().scheme, secret.expose()).err();
            validator.require(
                fault.is_none(),
                path("secrets"),
                format!("secret {} {}", index + 1, fault.unwrap_or("")),
            );
        }
        if let Some(name) = &self.header {
            validator.check_header_name(name, path("header"));
        }

        let EventFields { delivery_id, entry, scope, revision, event, .. } = &self.fields();
        let named = [
            (delivery_id, "delivery_id"),
            (revision, "revision"),
            (entry, "entry"),
            (scope, "scope"),
            (event, "event"),
        ];
        for (template, setting) in named.iter().filter_map(|(template, setting)| Some((template.as_ref()?, *setting))) {
            validator.check_template(template, &[&["body", "query", "header", "path", "host"]], route, &path(setting));
            let varies = template.sources().any(|source| !matches!(source, Source::Literal(_)));
            let message = "every event would have the same; put the value in braces, or write \"\" for none";
            validator.require(varies || !matches!(setting, "delivery_id" | "revision"), path(setting), message);
        }
        let can_fall_back =
            delivery_id.iter().flat_map(Template::sources).any(|source| matches!(source, Source::Literal(_)));
        let message = "events without an id would all be duplicates of the first; take the quoted text out";
        validator.require(!can_fall_back, path("delivery_id"), message);

        let Deliver { url, ca_file, headers, timeout, backoff, max_backoff, give_up_after, .. } = &self.deliver;
        validator.require_positive(self.window, path("window"));
        validator.require_positive(self.retention, path("retention"));
        validator.require_positive(*backoff, path("deliver.backoff"));
        validator.require_positive(*max_backoff, path("deliver.max_backoff"));
        validator.require_positive(*give_up_after, path("deliver.give_up_after"));
        if let Some(timeout) = timeout {
            validator.require_positive(*timeout, path("deliver.timeout"));
        }
        if let Some(file) = ca_file {
            let problem = match url {
                Some(_) => ca_file_problem(file),
                None => Some("it goes with `url`; for the upstream, set `upstream.ca_file`".into()),
            };
            validator.require(problem.is_none(), path("deliver.ca_file"), problem.unwrap_or_default());
        }
        for (name, value) in headers {
            let is_header = name.parse::<HeaderName>().is_ok() && HeaderValue::from_str(value.expose()).is_ok();
            validator.require(
                is_header,
                path(&format!("deliver.headers.{name}")),
                "write a header name, and a value on one line",
            );
        }
    }
}
