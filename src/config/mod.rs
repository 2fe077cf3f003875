//! YAML in, checked types out.

mod diagnostics;
mod expect;
mod lookup;
mod once;
mod presets;
#[cfg(test)]
mod reference;
mod route;
mod rule;
mod settings;
mod shapes;
mod sources;
mod status;
#[cfg(test)]
mod tests;
mod text;
mod url;
mod validate;
mod webhook;
mod yaml;

use std::{path::PathBuf, sync::Arc};

pub use expect::Expectations;
pub use lookup::{LOOKUP_TIMEOUT, Lookup, LookupReply, Recheck, Stamp};
pub use once::{ErrorStyle, IdempotencyKey, KEYED_ROUTE, OnMissingKey, Once};
pub use presets::Preset;
pub use route::{Action, Retry, Route};
pub use rule::{PathPattern, Rule, Segment};
pub use settings::{AdminSettings, Config, Limits, Mode, StoreSettings, UpstreamSettings};
pub use sources::{Override, Sources, read_setting};
pub use status::{AnswerRule, Status};
pub use text::{Address, Regex, Retention, Secret, Size, Span};
pub use url::Url;
pub use webhook::{Deliver, EventFields, Webhook};

use crate::store::Location;

/// The configuration in force. A request takes one snapshot and keeps it.
pub type SharedConfig = Arc<arc_swap::ArcSwap<Config>>;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read the configuration {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, String),
    #[error("the configuration has {}:{}", count(.0), .0.iter().map(|mistake| format!("\n  {mistake}")).collect::<String>())]
    Invalid(Vec<yaml::Diagnostic>),
}

fn count(mistakes: &[yaml::Diagnostic]) -> String {
    if mistakes.len() == 1 { "a problem".into() } else { format!("{} problems", mistakes.len()) }
}

pub fn schema() -> serde_json::Value {
    schemars::schema_for!(Config).into()
}

impl Config {
    /// The configured routes, then the one for `Idempotency-Key`.
    pub fn all_routes(&self) -> impl Iterator<Item = &Arc<Route>> {
        self.routes.iter().chain(&self.keyed_route)
    }

    /// The `once` route whose records carry `key_name`.
    pub fn route_of_records(&self, key_name: &str) -> Option<&Arc<Route>> {
        self.all_routes().find(|route| route.once().is_some() && route.key_name() == key_name)
    }

    pub fn store_location(&self) -> Location {
        self.store.location()
    }
}

impl StoreSettings {
    pub fn location(&self) -> Location {
        match &self.postgres {
            Some(url) => Location::Postgres { url: url.expose().to_owned(), lease: self.lease.0 },
            None => Location::Sled(self.sled.clone().unwrap_or_else(|| "./oncegate-data".into())),
        }
    }
}
