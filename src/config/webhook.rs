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
    HumanDuration, Limits, Regex, Retention, RouteSettings, Secret, Sender, Size, Url, rate::Rate,
    serde_helpers::OneOrMany, validate::ca_file_problem, validator::Validator,
};
use crate::{
    signature::{Scheme, Signer},
    template::{Source, Template},
};

const DAY: u64 = 86_400;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    /// The service that sends the webhooks. It supplies the defaults for how they are signed, for how an event is read,
    /// and for `ping` and `max_body`.
    #[serde(default)]
    pub sender: Sender,
    /// The signing secret. List several while you rotate it.
    #[schemars(with = "OneOrMany<Secret>")]
    secrets: Vec<Secret>,
    /// How far the signed time may be from the gate's clock, in either direction.
    #[serde(default = "default_window")]
    pub window: HumanDuration,
    /// How long the gate keeps delivery ids and delivered events. It keeps each entry's highest revision this long too,
    /// and for at least 30 days.
    #[serde(default = "default_retention")]
    pub retention: HumanDuration,
    /// How long the gate keeps a dead event, which is one that it has given up on. It then drops the event undelivered,
    /// with a warning.
    #[serde(default = "default_dead_retention")]
    pub dead_retention: Retention,
    /// How requests are signed. It replaces the sender's whole scheme, except that the sender's `header` stays if you
    /// give none.
    pub(super) signature: Option<Scheme>,
    /// The header that carries the signature or the token. It takes the place of `signature.header`.
    header: Option<String>,
    /// A regular expression for the body of the sender's unsigned test request. Such a request gets 200, and is not
    /// delivered.
    ping: Option<Regex>,
    /// The value that is the same in every repeat of an event. Write `""` if there is none. You can use
    /// `{fingerprint}`, which is a hash of the body.
    delivery_id: Option<Template>,
    /// The id of the thing that the event is about. The gate delivers each entry's events one at a time.
    entry: Option<Template>,
    /// What the entry's id is unique within, such as an environment.
    scope: Option<Template>,
    /// An integer or a time that rises with each change of the entry. With `""`, no event counts as stale.
    revision: Option<Template>,
    /// Says that an entry can change, and change back, within one revision. Only the entry's latest body then counts as
    /// a repeat.
    coarse_revision: Option<bool>,
    /// The time at which the event happened, which must be the same in every repeat. With it, the gate can tell a late
    /// event from revisions that have started over.
    occurred_at: Option<Template>,
    /// The name of what happened, such as `orders/create`.
    event: Option<Template>,
    /// Says that an entry's id is unique only within the kind that the event's name gives, such as `orders` in
    /// `orders/create`.
    event_names_kind: Option<bool>,
    /// The events that remove their entry, each given by its name or by the last word of its name. They need no
    /// revision.
    removals: Option<Vec<String>>,
    /// The largest event, in place of `limits.body`. It counts only up to half of `limits.buffered`.
    max_body: Option<Size>,
    /// Bounds on the events that wait for delivery. When one is reached, the sender gets 503.
    #[serde(default)]
    pub queue: Queue,
    /// How the gate sends events to your handler.
    #[serde(default)]
    pub deliver: Deliver,
}

fn default_window() -> HumanDuration {
    HumanDuration::seconds(300)
}

fn default_retention() -> HumanDuration {
    HumanDuration::seconds(7 * DAY)
}

fn default_dead_retention() -> Retention {
    Retention(None)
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
    pub dead_retention: Retention,
    pub ping: Option<Regex>,
    max_body: Option<Size>,
    /// The largest event that the sender sends, if that is above the default of `limits.body`.
    senders_max_body: Option<Size>,
    pub queue: Queue,
    pub deliver: Deliver,
}

impl WebhookPlan {
    /// An event is in memory twice while it is stored, and must fit in the budget that all routes share.
    pub fn body_limit(&self, limits: &Limits) -> Size {
        let fitting = Size(limits.buffered.0 / 2).max(limits.body);
        // An operator who has lowered `limits.body` does not want a sender's default to raise it.
        let senders = self.senders_max_body.filter(|_| limits.body >= Limits::default().body);
        self.max_body.unwrap_or(limits.body.max(senders.unwrap_or(limits.body))).min(fitting)
    }
}

/// Where an event keeps its fields, with the sender's defaults filled in.
#[derive(Debug)]
pub struct EventFields {
    pub delivery_id: Option<Template>,
    pub entry: Option<Template>,
    pub scope: Option<Template>,
    pub revision: Option<Template>,
    pub coarse_revision: bool,
    pub occurred_at: Option<Template>,
    pub event: Option<Template>,
    pub removals: Vec<String>,
    /// Entries are unique only within the kind that the event's name gives before its last word.
    pub event_names_kind: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Queue {
    /// The most events that may wait.
    pub events: NonZeroU64,
    /// The largest total size of the events that wait.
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
    /// The handler's URL, if the handler is not at `upstream.url`. If this URL has no path, each event keeps its own
    /// path.
    pub url: Option<Url>,
    /// A file of PEM certificates to trust for `deliver.url`, instead of the system's.
    pub ca_file: Option<PathBuf>,
    /// Headers to set on every delivery, such as the handler's own credentials.
    pub headers: BTreeMap<String, Secret>,
    /// The most deliveries that each gate has under way at once.
    pub concurrency: NonZeroUsize,
    /// The most attempts that each gate begins, such as `10/s` or `600/m`. They are evenly spaced. By default there is
    /// no limit.
    pub rate: Option<Rate>,
    /// How long the gate waits for the handler's answer. By default it is `upstream.timeout`.
    pub timeout: Option<HumanDuration>,
    /// The delay before the first retry. It doubles each time, with some random variation.
    pub backoff: HumanDuration,
    /// The longest delay, even if the handler's `Retry-After` asks for more.
    pub max_backoff: HumanDuration,
    /// How long after an event was queued the gate gives up on it. An event that still fails then is dead.
    pub give_up_after: HumanDuration,
    /// How long an entry's next event waits after a lost attempt, which the handler may still be working on.
    pub settle: HumanDuration,
}

impl Default for Deliver {
    fn default() -> Self {
        Self {
            url: None,
            ca_file: None,
            headers: BTreeMap::new(),
            concurrency: NonZeroUsize::new(8).expect("it is above zero"),
            rate: None,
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
        let scheme = self.scheme();
        let names = self.header_names().iter().map(|name| name.parse().expect("the header was checked")).collect();
        let key = |secret: &Secret| scheme.key_of(secret.expose()).expect("the secrets were checked");
        WebhookPlan {
            name: name.to_owned(),
            key_name: key_name.to_owned(),
            signer: Signer::new(scheme.clone(), names, self.secrets.iter().map(key).collect(), self.window.0),
            fields: self.fields(),
            window: self.window,
            retention: self.retention,
            dead_retention: self.dead_retention,
            ping: self.ping.or_else(|| self.sender.defaults().ping.clone()),
            max_body: self.max_body,
            senders_max_body: self.sender.defaults().max_body,
            queue: self.queue,
            deliver: self.deliver,
        }
    }

    fn scheme(&self) -> &Scheme {
        self.signature.as_ref().unwrap_or(self.sender.scheme())
    }

    fn header_names(&self) -> &[String] {
        let choices = [self.header.as_slice(), &self.scheme().header];
        choices.into_iter().find(|names| !names.is_empty()).unwrap_or(&self.sender.scheme().header)
    }

    fn fields(&self) -> EventFields {
        let defaults = self.sender.defaults();
        let template = |setting: fn(&Self) -> &Option<Template>| {
            let template = setting(self).as_ref().or(setting(defaults).as_ref());
            template.filter(|template| !template.to_string().is_empty()).cloned()
        };
        let revision = template(|it| &it.revision);
        // A route that names its own entry says all that identifies it.
        let names_kind_by_default = defaults.event_names_kind.filter(|_| self.entry.is_none());
        EventFields {
            delivery_id: template(|it| &it.delivery_id),
            entry: template(|it| &it.entry),
            scope: template(|it| &it.scope),
            // Without a revision no event is stale, whatever its time.
            occurred_at: template(|it| &it.occurred_at).filter(|_| revision.is_some()),
            revision,
            coarse_revision: self.coarse_revision.or(defaults.coarse_revision).unwrap_or(false),
            event: template(|it| &it.event),
            removals: self.removals.as_ref().or(defaults.removals.as_ref()).cloned().unwrap_or_default(),
            event_names_kind: self.event_names_kind.or(names_kind_by_default).unwrap_or(false),
        }
    }

    fn check_signature(&self, at: &str, validator: &mut Validator) {
        let (scheme, path) = (self.scheme(), |setting: &str| format!("{at}.signature.{setting}"));
        for (setting, remedy) in scheme.faults() {
            validator.require(false, path(setting), remedy);
        }
        let mut header_path = path("header");
        if self.header.is_some() {
            header_path = format!("{at}.header");
            let is_twice = self.signature.as_ref().is_some_and(|own| !own.header.is_empty());
            validator.require(!is_twice, &header_path, "`signature.header` is set too; remove one of them");
        }
        self.header_names().iter().for_each(|name| validator.check_header_name(name, &header_path));
        let names: Vec<_> = self.header_names().iter().filter_map(|name| name.parse().ok()).collect();
        let is_reused = names.iter().any(|name| scheme.reuses(name, &names));
        let message = "a signature cannot cover its own header; for a time that stands there, use `time.prefix`";
        validator.require(!is_reused, header_path, message);
    }

    pub(super) fn check(&self, route: &RouteSettings, at: &str, validator: &mut Validator) {
        let path = |setting: &str| format!("{at}.{setting}");
        validator.require(!self.secrets.is_empty(), path("secrets"), "give at least one secret");
        for (index, secret) in self.secrets.iter().enumerate() {
            let fault = self.scheme().key_of(secret.expose()).err();
            validator.require(
                fault.is_none(),
                path("secrets"),
                format!("secret {} {}", index + 1, fault.unwrap_or("")),
            );
        }
        self.check_signature(at, validator);

        let EventFields { delivery_id, entry, scope, revision, occurred_at, event, .. } = &self.fields();
        let named = [
            (delivery_id, "delivery_id"),
            (revision, "revision"),
            (occurred_at, "occurred_at"),
            (entry, "entry"),
            (scope, "scope"),
            (event, "event"),
        ];
        for (template, setting) in named.iter().filter_map(|(template, setting)| Some((template.as_ref()?, *setting))) {
            let of_id: &[&str] = if setting == "delivery_id" { &["fingerprint"] } else { &[] };
            validator.check_template(
                template,
                &[&["body", "query", "header", "path", "host"], of_id],
                route,
                &path(setting),
            );
            let varies = template.sources().any(|source| !matches!(source, Source::Literal(_)));
            let message = "every event would have the same; put the value in braces, or write \"\" for none";
            validator.require(
                varies || !matches!(setting, "delivery_id" | "revision" | "occurred_at"),
                path(setting),
                message,
            );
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
            let is_header =
                name.parse::<HeaderName>().is_ok() && HeaderValue::from_bytes(value.expose().as_bytes()).is_ok();
            validator.require(
                is_header,
                path(&format!("deliver.headers.{name}")),
                "write a header name, and a value on one line",
            );
        }
    }
}
