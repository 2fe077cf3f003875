//! The top level of the configuration. The doc comments of all settings become `docs/settings.md`.

use std::{num::NonZeroUsize, path::PathBuf, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Address, HumanDuration, IdempotencyKey, Jwt, Notify, Route, RouteSettings, Secret, Size, Tls, Url};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The address where clients connect to the gate.
    #[serde(default = "default_listen")]
    pub listen: Address,
    /// Makes `listen` speak HTTPS. On SIGHUP the gate reads the two files again.
    pub tls: Option<Tls>,
    /// The port that serves `/metrics`, `/healthz` and `/readyz`.
    #[serde(default)]
    pub metrics: MetricsSettings,
    /// The port that serves the admin API and the web console.
    #[serde(default)]
    pub admin: AdminSettings,
    /// The CMS that the gate stands in front of.
    pub upstream: UpstreamSettings,
    /// Where the gate keeps its keys and webhook events.
    #[serde(default)]
    pub store: StoreSettings,
    /// Bounds on the memory, time and connections that clients can take.
    #[serde(default)]
    pub limits: Limits,
    /// With `observe`, the gate forwards every request, and only counts those that it would have stopped.
    #[serde(default)]
    pub mode: Mode,
    /// The number of worker threads. By default it follows the CPU quota.
    pub threads: Option<NonZeroUsize>,
    /// Which requests get a line in the log.
    #[serde(default)]
    pub log: LogSettings,
    /// Makes the gate post a message when something needs a person, such as a key that stays `unknown`.
    pub notify: Option<Notify>,
    /// Guards the writes that carry an `Idempotency-Key` header and match no route.
    #[serde(default)]
    pub idempotency_key: IdempotencyKey,
    /// Adds the built-in routes for a CMS after your own. A route of yours with the name of a built-in one replaces it,
    /// or only changes it if yours has no `match`.
    pub preset: Option<String>,
    /// The path of the CMS's endpoint, for a preset that cannot know it (`blogent`).
    pub preset_path: Option<String>,
    /// The list of routes. The first route that matches takes a request. A request that matches none is streamed
    /// through untouched.
    #[serde(default, rename = "routes")]
    pub(super) route_settings: Vec<RouteSettings>,
    /// The names of routes that you removed on purpose, although the store still holds their keys.
    #[serde(default)]
    pub retired_routes: Vec<String>,
    /// The routes, compiled from `route_settings`.
    #[serde(skip)]
    pub routes: Vec<Arc<Route>>,
    /// The route that `idempotency_key` amounts to.
    #[serde(skip)]
    pub keyed_route: Option<Arc<Route>>,
}

fn default_listen() -> Address {
    Address::loopback(8440)
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MetricsSettings {
    /// The address where Prometheus and health probes connect.
    pub listen: Address,
}

impl Default for MetricsSettings {
    fn default() -> Self {
        Self { listen: Address::loopback(8441) }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AdminSettings {
    /// The address where operators connect.
    pub listen: Address,
    /// The bearer token that operators must send. It is required unless `admin.listen` is a loopback address.
    pub token: Option<Secret>,
    /// Makes the admin port speak HTTPS.
    pub tls: Option<Tls>,
}

impl Default for AdminSettings {
    fn default() -> Self {
        Self { listen: Address::loopback(8442), token: None, tls: None }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UpstreamSettings {
    /// The CMS's scheme, host and port, without a path.
    pub url: Url,
    /// How long the gate waits for the CMS's answer.
    #[serde(default = "default_timeout")]
    pub timeout: HumanDuration,
    /// The longest that the CMS can go on working on a request, or take to show its record. It is the default of every
    /// route's `lookup.settle`.
    #[serde(default = "default_settle")]
    pub settle: HumanDuration,
    /// The name of a query parameter that gets a random value in each lookup, so that no cache can answer the lookup.
    /// With `null`, the gate adds no parameter.
    #[serde(default = "default_cache_buster")]
    pub cache_buster: Option<String>,
    /// The `Host` header to send to the CMS. By default it is the client's, or the CMS's own host if `url` is https.
    pub host: Option<String>,
    /// A file of PEM certificates to trust instead of the system's.
    pub ca_file: Option<PathBuf>,
    /// Lets the gate sign JSON Web Tokens, which it then uses as its own credentials in every lookup.
    #[serde(default)]
    pub jwt: Jwt,
}

fn default_settle() -> HumanDuration {
    HumanDuration::seconds(60)
}

fn default_cache_buster() -> Option<String> {
    Some("_".into())
}

fn default_timeout() -> HumanDuration {
    HumanDuration::seconds(120)
}

impl UpstreamSettings {
    pub fn of(url: Url) -> Self {
        Self {
            url,
            timeout: default_timeout(),
            settle: default_settle(),
            cache_buster: None,
            host: None,
            ca_file: None,
            jwt: Jwt::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StoreSettings {
    /// The directory of an embedded store, which serves one gate. By default it is `./oncegate-data`, unless `postgres`
    /// or `redis` is set.
    pub sled: Option<PathBuf>,
    /// The URL of a PostgreSQL database that several gates can share.
    pub postgres: Option<Secret>,
    /// The URL of a Redis or Valkey server that several gates can share.
    pub redis: Option<Secret>,
    /// Lets the gate use a Redis server that may evict keys, confirms writes before they are on disk, or hides its
    /// settings. If that server loses data, a record can be created twice, or a webhook never be delivered.
    pub accept_data_loss: bool,
    /// How long a gate on `postgres` or `redis` may give no sign of life. After that, the keys of the requests that it
    /// was sending become `unknown`.
    pub lease: HumanDuration,
}

impl Default for StoreSettings {
    fn default() -> Self {
        Self { sled: None, postgres: None, redis: None, accept_data_loss: false, lease: HumanDuration::seconds(15) }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The largest body of a guarded request, both before and after decompression.
    pub body: Size,
    /// The largest guarded upload, which is a multipart form or a raw file. An upload above `limits.body` is kept in a
    /// temporary file under `TMPDIR`.
    pub upload: Size,
    /// How long the whole body of a guarded request may take to arrive. For other requests, and for uploads in a
    /// temporary file, it is how long the body may stall.
    pub body_timeout: HumanDuration,
    /// How long a new connection may take to send its first request's headers.
    pub header_timeout: HumanDuration,
    /// How long a connection that was used before may take to send the next request's headers.
    pub idle_timeout: HumanDuration,
    /// The largest answer that the gate stores whole. A larger one is replayed as `{"url": ...}`.
    pub stored_answer: Size,
    /// The total memory for guarded bodies and their copies, answers, replays and long headers. The gate allows at
    /// least twice `limits.body`.
    pub buffered: Size,
    /// The most guarded requests that may wait for the CMS at once. The same number may be arriving, and the same
    /// number be served from the store.
    pub in_flight: NonZeroUsize,
    /// The most requests that may wait for one key.
    pub waiters: NonZeroUsize,
    /// The most lookups and rechecks that may be under way at once.
    pub lookups: NonZeroUsize,
    /// The most client connections that may be open at once.
    pub connections: NonZeroUsize,
}

impl Default for Limits {
    fn default() -> Self {
        let count = |count| NonZeroUsize::new(count).expect("the defaults are above zero");
        Self {
            body: Size::mebibytes(16),
            upload: Size::mebibytes(1024),
            body_timeout: HumanDuration::seconds(60),
            header_timeout: HumanDuration::seconds(10),
            idle_timeout: HumanDuration::seconds(75),
            stored_answer: Size::mebibytes(2),
            buffered: Size::mebibytes(64),
            in_flight: count(4096),
            waiters: count(1024),
            lookups: count(64),
            connections: count(10_000),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Enforce,
    Observe,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LogSettings {
    /// Logs one line for each guarded request.
    pub requests: bool,
    /// Logs one line for each unguarded request.
    pub access: bool,
}

impl Default for LogSettings {
    fn default() -> Self {
        Self { requests: true, access: false }
    }
}
