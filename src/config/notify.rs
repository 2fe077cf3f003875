//! Where the gate tells people of what needs them.

use std::{fmt, path::PathBuf, str::FromStr, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{HumanDuration, Url, ca_file_problem, scalars::text_setting, validator::Validator};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Notify {
    /// The URL that messages are posted to, such as a chat tool's incoming webhook. It is never logged.
    pub url: SecretUrl,
    /// How long a key may stay `unknown` before the gate reports it.
    #[serde(default = "default_after")]
    pub after: HumanDuration,
    /// The shortest time between two messages about a problem that goes on.
    #[serde(default = "default_repeat")]
    pub repeat: HumanDuration,
    /// The URL where people reach the console, for the links in messages. By default the links use `admin.listen`.
    pub console: Option<Url>,
    /// A file of PEM certificates to trust for `notify.url`, instead of the system's.
    pub ca_file: Option<PathBuf>,
}

fn default_after() -> HumanDuration {
    HumanDuration::seconds(60)
}

fn default_repeat() -> HumanDuration {
    HumanDuration(Duration::from_secs(3600))
}

impl Notify {
    pub(super) fn check(&self, validator: &mut Validator) {
        validator.require_positive(self.repeat, "notify.repeat");
        let has_query = self.console.iter().flat_map(|url| &url.target).any(|target| target.contains('?'));
        validator.require(!has_query, "notify.console", "take the query out; each link has its own");
        if let Some(problem) = self.ca_file.as_deref().and_then(ca_file_problem) {
            validator.require(false, "notify.ca_file", problem);
        }
    }
}

/// A URL that is never printed.
#[derive(Clone, PartialEq, Eq)]
pub struct SecretUrl(Url);

text_setting!(SecretUrl);

impl SecretUrl {
    pub fn expose(&self) -> &Url {
        &self.0
    }
}

impl FromStr for SecretUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self).map_err(|_| "write an http or https URL, without a user name or password")
    }
}

impl fmt::Display for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

impl fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
