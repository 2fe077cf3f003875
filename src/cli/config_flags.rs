//! The flags that configure the gate. Flags override `ONCEGATE_*` variables, which override the file.

use std::path::PathBuf;

use clap::builder::BoolishValueParser;

use super::{CliError, Result};
use crate::config::{Config, ConfigLoader, ConfigSource, Override};

const USAGE_HINT: &str = "Say what to guard, in one of these ways:
  oncegate serve --upstream URL --path /articles     POSTs to a path, keyed on the body's alias
  oncegate serve --upstream URL --preset wordpress   or another that --help lists
  oncegate serve --upstream URL --idempotency-key    any write that carries that header
  oncegate serve --config FILE                       `oncegate learn` writes one for your CMS
`oncegate init` prints a file to start from by hand. To see it work first, run `oncegate demo`.";

#[derive(clap::Args, Clone, Debug, Default)]
pub struct ConfigFlags {
    /// The configuration file
    #[arg(long, short, global = true, value_name = "FILE", env = "ONCEGATE_CONFIG")]
    config: Option<PathBuf>,
    /// The CMS, such as http://127.0.0.1:8000
    #[arg(long, global = true, value_name = "URL", env = "ONCEGATE_UPSTREAM")]
    upstream: Option<String>,
    /// Guard POSTs to this path, keyed on the body's namespace and alias (repeatable)
    #[arg(long, value_name = "PATH", env = "ONCEGATE_PATH")]
    path: Vec<String>,
    /// Add a CMS's routes: wordpress, wordpress-marker, ghost, strapi, directus, wagtail, payload, coredna or blogent
    #[arg(long, global = true, value_name = "NAME", env = "ONCEGATE_PRESET")]
    preset: Option<String>,
    /// Guard any write that carries an Idempotency-Key header
    #[arg(long, env = "ONCEGATE_IDEMPOTENCY_KEY", value_parser = BoolishValueParser::new())]
    idempotency_key: bool,
    /// The longest that the CMS can go on working on a request, for every lookup [default: 60s]
    #[arg(long, global = true, value_name = "DURATION", env = "ONCEGATE_SETTLE")]
    settle: Option<String>,
    /// Where clients connect [default: 127.0.0.1:8440]
    #[arg(long, value_name = "ADDRESS", env = "ONCEGATE_LISTEN")]
    listen: Option<String>,
    /// The directory of the sled store [default: ./oncegate-data]
    #[arg(long, value_name = "DIR", env = "ONCEGATE_DATA")]
    data: Option<String>,
    /// Where /metrics, /healthz and /readyz are served [default: 127.0.0.1:8441]
    #[arg(long, value_name = "ADDRESS", env = "ONCEGATE_METRICS_LISTEN")]
    metrics_listen: Option<String>,
    /// Where the admin API and the console are served [default: 127.0.0.1:8442]
    #[arg(long, value_name = "ADDRESS", env = "ONCEGATE_ADMIN_LISTEN")]
    admin_listen: Option<String>,
    /// The admin API's bearer token; prefer the variable, which `ps` does not show
    #[arg(long, value_name = "TOKEN", env = "ONCEGATE_ADMIN_TOKEN", hide_env_values = true)]
    admin_token: Option<String>,
    /// A route that was removed on purpose, although the store holds its keys (repeatable)
    #[arg(long, value_name = "NAME", env = "ONCEGATE_RETIRED_ROUTE")]
    retired_route: Vec<String>,
}

impl ConfigFlags {
    pub fn load(&self) -> Result<Config> {
        load(&self.read()?)
    }

    pub fn read(&self) -> Result<ConfigSource> {
        if self.config.is_none() && self.upstream.is_none() {
            return Err(CliError::Usage(format!("neither --upstream nor --config is given. {USAGE_HINT}")));
        }
        Ok(self.sources().read()?)
    }

    /// These flags, with `url` as the upstream if they name none.
    pub fn or_upstream(&self, url: Option<String>) -> Self {
        let url = url.filter(|_| self.config.is_none());
        Self { upstream: self.upstream.clone().or(url), ..self.clone() }
    }

    fn sources(&self) -> ConfigLoader {
        let flags = [
            ("--upstream", "upstream.url", &self.upstream),
            ("--preset", "preset", &self.preset),
            ("--idempotency-key", "idempotency_key.enabled", &self.idempotency_key.then(|| "true".to_owned())),
            ("--settle", "upstream.settle", &self.settle),
            ("--listen", "listen", &self.listen),
            ("--data", "store.sled", &self.data),
            ("--metrics-listen", "metrics.listen", &self.metrics_listen),
            ("--admin-listen", "admin.listen", &self.admin_listen),
            ("--admin-token", "admin.token", &self.admin_token),
        ];
        let overrides =
            flags.into_iter().filter_map(|(flag, setting, value)| Some(Override::new(flag, setting, value.clone()?)));
        ConfigLoader {
            file: self.config.clone(),
            overrides: overrides.collect(),
            paths: self.path.clone(),
            retired_routes: self.retired_route.clone(),
            ..ConfigLoader::default()
        }
    }
}

/// Loads the configuration, and refuses one that has nothing to guard.
pub fn load(source: &ConfigSource) -> Result<Config> {
    let config = source.load()?;
    if config.all_routes().next().is_none() {
        return Err(CliError::Usage(format!("there is nothing to guard. {USAGE_HINT}")));
    }
    Ok(config)
}
