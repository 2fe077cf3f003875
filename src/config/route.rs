//! The settings of a route: which requests, and what is done with them.

use schemars::JsonSchema;
use serde::{Deserialize, de::IgnoredAny};

use super::{Batch, HumanDuration, Once, Rule, Webhook, defaults::fill_in_defaults, serde_helpers::OneOrMany};
use crate::template::Source;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenRoute")]
#[schemars(with = "WrittenRoute", rename = "Route")]
pub struct RouteSettings {
    pub name: String,
    pub renamed_from: Option<String>,
    pub takes_over: Vec<String>,
    pub rules: Vec<Rule>,
    pub action: ActionSettings,
}

#[derive(Debug)]
pub enum ActionSettings {
    Once(Box<Once>),
    Retry(Retry),
    Webhook(Box<Webhook>),
    Batch(Batch),
    Pass,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenRoute {
    /// The route's name in logs and metrics. It is also part of every key, so add `renamed_from` if you change it.
    name: String,
    /// The name that the route had when its keys were first stored. Keep this setting for as long as those keys matter.
    renamed_from: Option<String>,
    /// The routes (or `idempotency-key`) that used to take some of this route's requests. The gate tries this route
    /// before them, but a repeat that has a key on an old route still goes there.
    #[serde(default)]
    #[schemars(with = "OneOrMany<String>")]
    takes_over: Vec<String>,
    // `shorthands` takes these three out before a route is read. They are here for the schema and the error messages.
    /// Makes one copy of the route for each item of this list. In each copy, `${each}` stands for the item, and
    /// `${each.NAME}` for a member of it.
    #[serde(rename = "for_each")]
    #[schemars(with = "Option<serde_json::Value>")]
    _for_each: Option<IgnoredAny>,
    /// Several routes for `for_each` to copy together. The entry then has only `for_each` and `routes`.
    #[serde(rename = "routes")]
    #[schemars(with = "Option<Vec<WrittenRoute>>")]
    _routes: Option<IgnoredAny>,
    /// The name of a route above, or of one in the preset. This route starts as a copy of its settings.
    #[serde(rename = "extends")]
    _extends: Option<String>,
    /// The requests that the route takes: one rule, or a list of rules of which any may match. An entry without `match`
    /// changes the earlier route that has its name.
    #[serde(rename = "match")]
    #[schemars(with = "OneOrMany<Rule>")]
    rules: Vec<Rule>,
    /// Lets one request through for each key, and gives its result to every repeat.
    once: Option<Box<Once>>,
    /// Retries requests that are harmless to repeat.
    retry: Option<Retry>,
    /// Verifies and stores webhooks, and delivers them to your handler in order.
    webhook: Option<Box<Webhook>>,
    /// Takes a list of requests apart, and guards each one as if it had come alone.
    batch: Option<Batch>,
    /// Forwards the request unguarded, even if it has an `Idempotency-Key`. Use it for reads that are sent by POST.
    #[serde(default)]
    pass: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    /// The most times that the gate sends a request, counting the first.
    pub attempts: u32,
    /// The delay before the first retry. It doubles each time, with some random variation.
    pub backoff: HumanDuration,
    /// The longest delay. If an answer's `Retry-After` asks for more, the gate gives that answer to the client.
    pub max_backoff: HumanDuration,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            attempts: 3,
            backoff: HumanDuration(std::time::Duration::from_millis(200)),
            max_backoff: HumanDuration::seconds(10),
        }
    }
}

impl RouteSettings {
    pub fn credentials(&self) -> &[Source] {
        if let ActionSettings::Once(once) = &self.action { &once.credentials } else { &[] }
    }

    pub fn key_name(&self) -> &str {
        self.renamed_from.as_deref().unwrap_or(&self.name)
    }
}

impl TryFrom<WrittenRoute> for RouteSettings {
    type Error = &'static str;

    fn try_from(mut route: WrittenRoute) -> Result<Self, Self::Error> {
        if let Some(once) = &mut route.once {
            fill_in_defaults(once);
        }
        let actions = [
            route.once.map(ActionSettings::Once),
            route.retry.map(ActionSettings::Retry),
            route.webhook.map(ActionSettings::Webhook),
            route.batch.map(ActionSettings::Batch),
            route.pass.then_some(ActionSettings::Pass),
        ];
        let mut actions = actions.into_iter().flatten();
        match (actions.next(), actions.next()) {
            (Some(action), None) => Ok(Self {
                name: route.name,
                renamed_from: route.renamed_from,
                takes_over: route.takes_over,
                rules: route.rules,
                action,
            }),
            _ => Err(
                "give the route exactly one of `once`, `retry`, `webhook`, `batch` and `pass`; `once: {}` takes the defaults",
            ),
        }
    }
}
