//! Finding keys.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{KeyDetail, KeyPage, KeySummary};
use crate::{
    admin::{
        Admin, ApiError, Result,
        query::{given, page_size, stored_name},
    },
    config::Config,
    document::normalize,
    ledger::{Key, KeyRecord},
    once::OperatorError,
    store::KeyFilter,
    telemetry::metrics::timed_store,
};

/// Records carry their stored answers, so few are read at a time.
const BATCH: usize = 128;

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

impl Admin {
    pub async fn key(&self, key: Key) -> Result<KeyDetail> {
        let record = timed_store("get", self.store.get(key)).await?.ok_or(OperatorError::NoSuchKey)?;
        Ok(KeyDetail::of(key, &record, &self.config.load()))
    }

    pub async fn keys(&self, query: &KeyQuery) -> Result<KeyPage> {
        let config = self.config.load_full();
        let (mut filter, limit) = (query.filter(&config)?, page_size(&query.limit)?);
        let namespace = given(&query.namespace).map(normalize);
        let in_namespace = |record: &KeyRecord| namespace.is_none() || record.metadata.namespace == namespace;

        if let Some(search) = given(&query.search) {
            if let Ok(key) = search.parse()
                && let Some(record) = timed_store("get", self.store.get(key)).await?
            {
                let found = (filter.matches(&record) && in_namespace(&record)).then_some(&record);
                return Ok(KeyPage {
                    keys: found.iter().map(|it| KeySummary::of(key, it, &config)).collect(),
                    next: None,
                });
            }
            filter.alias = Some(normalize(search));
        }

        // One key more than the page shows whether there is another page.
        let mut keys = Vec::new();
        filter.limit = if namespace.is_some() { BATCH } else { BATCH.min(limit + 1) };
        while keys.len() <= limit {
            let batch = timed_store("list", self.store.list(&filter)).await?;
            let wanted = batch.iter().filter(|(_, record)| in_namespace(record));
            keys.extend(wanted.map(|(key, record)| KeySummary::of(*key, record, &config)));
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
        if given(&self.alias).and(given(&self.search)).is_some() {
            return Err(ApiError::invalid("Give `alias` or `search`, not both."));
        }
        let invalid = |name: &'static str| move |fault: String| ApiError::invalid(format!("Bad `{name}`: {fault}."));
        Ok(KeyFilter {
            state: given(&self.state).map(str::parse).transpose().map_err(invalid("state"))?,
            route: given(&self.route).map(|name| stored_name(config, name)),
            alias: given(&self.alias).map(normalize),
            after: given(&self.after).map(str::parse).transpose().map_err(invalid("after"))?,
            limit: 0,
        })
    }
}
