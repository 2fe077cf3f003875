//! The routes under `/api/keys`.

mod actions;
mod view;

pub use actions::{Adopt, Reconcile, Release, ResourceId, is_web_url, validate_url};
use axum::{
    Json,
    extract::{Path, Query, State},
};
use schemars::JsonSchema;
use serde::Deserialize;
pub use view::{KeyDetail, KeyPage, KeySummary, Released};

use super::{
    Admin, ApiError, Result,
    openapi::{Api, JsonBody, Operation},
    query::{non_empty, page_size, parse_parameter, stored_route_name},
};
use crate::{
    config::Config,
    document::normalize,
    ledger::{Key, KeyRecord},
    once::OperatorError,
    store::KeyFilter,
    telemetry::metrics::timed_store,
};

/// The number of key records that are read at a time.
const BATCH_SIZE: usize = 128;

/// An empty parameter counts as absent. A misspelt one is an error, since it would otherwise select every key.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct KeyQuery {
    /// `in_flight`, `done` or `unknown`.
    pub state: String,
    /// The route's name.
    pub route: String,
    pub namespace: String,
    /// The whole alias, in any letter case.
    pub alias: String,
    /// A key, or else an alias.
    pub search: String,
    /// The `next` of the previous page.
    pub after: String,
    /// Keys on a page: 100 unless given, and 1000 at most.
    pub limit: String,
}

pub fn routes(api: Api) -> Api {
    let reconciling = Operation::post("/api/keys/{key}/reconcile", "reconcileKey", "Ask the CMS about an unknown key");
    let adopting = Operation::post("/api/keys/{key}/adopt", "adoptKey", "Make a key done, with the record's URL");
    let releasing = Operation::post("/api/keys/{key}/release", "releaseKey", "Free a key, so that a repeat is sent");
    api.add(Operation::get("/api/keys", "listKeys", "List keys").query::<KeyQuery>().returns::<KeyPage>(), list)
        .add(Operation::get("/api/keys/{key}", "showKey", "Show a key and its history").returns::<KeyDetail>(), show)
        .add(reconciling.body::<Reconcile>().returns::<KeyDetail>(), reconcile)
        .add(adopting.body::<Adopt>().returns::<KeyDetail>(), adopt)
        .add(releasing.body::<Release>().returns::<Released>(), release)
}

async fn list(State(admin): State<Admin>, Query(query): Query<KeyQuery>) -> Result<Json<KeyPage>> {
    admin.keys(&query).await.map(Json)
}

async fn show(State(admin): State<Admin>, Path(key): Path<String>) -> Result<Json<KeyDetail>> {
    admin.key(parse_key(&key)?).await.map(Json)
}

async fn reconcile(
    State(admin): State<Admin>,
    Path(key): Path<String>,
    JsonBody(body): JsonBody<Reconcile>,
) -> Result<Json<KeyDetail>> {
    admin.reconcile(parse_key(&key)?, body).await.map(Json)
}

async fn adopt(
    State(admin): State<Admin>,
    Path(key): Path<String>,
    JsonBody(body): JsonBody<Adopt>,
) -> Result<Json<KeyDetail>> {
    admin.adopt(parse_key(&key)?, body).await.map(Json)
}

async fn release(
    State(admin): State<Admin>,
    Path(key): Path<String>,
    JsonBody(body): JsonBody<Release>,
) -> Result<Json<Released>> {
    admin.release(parse_key(&key)?, body).await.map(Json)
}

pub fn parse_key(text: &str) -> Result<Key> {
    let remedy = "To find a key by its alias, use /api/keys?alias=ALIAS.";
    text.parse().map_err(|error| ApiError::not_found(format!("There is no such key: {error}. {remedy}")))
}

impl Admin {
    pub async fn key(&self, key: Key) -> Result<KeyDetail> {
        let record = timed_store("get", self.store.get(key)).await?.ok_or(OperatorError::NoSuchKey)?;
        Ok(KeyDetail::new(key, &record, &self.config.load()))
    }

    pub async fn keys(&self, query: &KeyQuery) -> Result<KeyPage> {
        let config = self.config.load_full();
        let (mut filter, limit) = (query.filter(&config)?, page_size(&query.limit)?);
        let namespace = non_empty(&query.namespace).map(normalize);
        let in_namespace = |record: &KeyRecord| namespace.is_none() || record.metadata.namespace == namespace;

        if let Some(search) = non_empty(&query.search) {
            if let Ok(key) = search.parse()
                && let Some(record) = timed_store("get", self.store.get(key)).await?
            {
                let mut page = KeyPage::default();
                if filter.matches(&record) && in_namespace(&record) {
                    page.keys.push(KeySummary::new(key, &record, &config));
                }
                return Ok(page);
            }
            filter.alias = Some(normalize(search));
        }

        // Fetch one extra key to learn whether there is another page.
        let mut keys = Vec::new();
        filter.limit = if namespace.is_some() { BATCH_SIZE } else { BATCH_SIZE.min(limit + 1) };
        while keys.len() <= limit {
            let batch = timed_store("list", self.store.list(&filter)).await?;
            let wanted = batch.iter().filter(|(_, record)| in_namespace(record));
            keys.extend(wanted.map(|(key, record)| KeySummary::new(*key, record, &config)));
            match batch.get(filter.limit - 1) {
                Some((last, _)) => filter.after = Some(*last),
                None => break,
            }
        }
        let next = (keys.len() > limit).then(|| keys[limit - 1].key.clone());
        keys.truncate(limit);
        Ok(KeyPage { keys, next })
    }
}

impl KeyQuery {
    fn filter(&self, config: &Config) -> Result<KeyFilter> {
        if non_empty(&self.alias).is_some() && non_empty(&self.search).is_some() {
            return Err(ApiError::invalid("Give `alias` or `search`, not both."));
        }
        Ok(KeyFilter {
            state: parse_parameter("state", &self.state, str::parse)?,
            route: non_empty(&self.route).map(|name| stored_route_name(config, name)),
            alias: non_empty(&self.alias).map(normalize),
            after: parse_parameter("after", &self.after, str::parse)?,
            limit: 0,
        })
    }
}
