//! Finding, ordering and counting keys. The store filters by state, route and alias, and the rest is done here.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{KeyPage, KeySummary};
use crate::{
    admin::{
        Admin, ApiError, Result,
        query::{Needle, Order, Period, non_empty, page_size, parse_parameter, stored_route_name},
    },
    document::normalize,
    ledger::{Key, KeyRecord, StateName},
    store::KeyFilter,
    telemetry::metrics::timed_store,
};

/// The number of key records that are read at a time.
const BATCH_SIZE: usize = 256;
/// A shorter text, such as `2026` or `cafe`, would be found in keys by chance.
const SHORTEST_PART_OF_KEY: usize = 6;

/// An empty parameter counts as absent. A misspelt one is an error, since it would otherwise select every key.
#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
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
    /// Part of the alias or the label, or at least six digits of the key, in any letter case.
    pub contains: String,
    /// The earliest `created_at`: an RFC 3339 time, or an age such as `2h`.
    pub since: String,
    /// The latest `created_at`, written like `since`.
    pub until: String,
    /// `oldest` or `newest` first, by `created_at`. By default keys come in their own order.
    pub order: String,
    /// The `next` of the previous page.
    pub after: String,
    /// Keys on a page: 100 unless given, and 1000 at most.
    pub limit: String,
}

struct Selection {
    filter: KeyFilter,
    namespace: Option<String>,
    needle: Option<Needle>,
    period: Period,
    order: Option<Order>,
}

/// A key's place in a listing. The number is 0 unless the listing is ordered by time.
type Position = (i64, Key);

impl Admin {
    pub async fn keys(&self, query: &KeyQuery) -> Result<KeyPage> {
        self.keys_up_to(query, page_size(&query.limit)?).await
    }

    pub(super) async fn keys_up_to(&self, query: &KeyQuery, limit: usize) -> Result<KeyPage> {
        let (config, mut selection) = (self.config.load_full(), self.selection(query)?);
        if let Some(search) = non_empty(&query.search) {
            if let Ok(key) = search.parse()
                && let Some(record) = timed_store("get", self.store.get(key)).await?
            {
                let fits = selection.filter.matches(&record) && selection.fits(key, &record);
                let keys = Vec::from_iter(fits.then(|| KeySummary::new(key, &record, &config)));
                return Ok(KeyPage { total: Some(fits.into()), keys, next: None });
            }
            selection.filter.alias = Some(normalize(search));
        }

        let after = parse_parameter("after", &query.after, |text| parse_position(selection.order, text))?;
        let counted = self.count_without_reading(&selection).await?;
        // In the store's own order a page can end early, unless it is the first and has to count the rest.
        let ends_early = selection.order.is_none() && (counted.is_some() || after.is_some());
        let mut filter =
            KeyFilter { after: after.filter(|_| ends_early).map(|(_, key)| key), ..selection.filter.clone() };
        // One extra key shows whether there is another page.
        let (mut page, mut total) = (BTreeMap::new(), 0);
        loop {
            let batch = timed_store("list", self.store.list(&filter)).await?;
            for (key, record) in batch.iter().filter(|(key, record)| selection.fits(*key, record)) {
                let position = selection.position(*key, record);
                let is_beyond_page = page.len() > limit && page.keys().next_back() < Some(&position);
                total += 1;
                if after < Some(position) && !is_beyond_page {
                    page.insert(position, KeySummary::new(*key, record, &config));
                }
                if page.len() > limit + 1 {
                    page.pop_last();
                }
            }
            filter.after = batch.get(BATCH_SIZE - 1).map(|(last, _)| *last);
            if filter.after.is_none() || (ends_early && page.len() > limit) {
                break;
            }
        }
        let next = page
            .keys()
            .nth(limit - 1)
            .filter(|_| page.len() > limit)
            .map(|last| write_position(selection.order, *last));
        let total = if ends_early { counted } else { Some(total) };
        Ok(KeyPage { keys: page.into_values().take(limit).collect(), next, total })
    }

    /// The store keeps counts by state and by route.
    async fn count_without_reading(&self, selection: &Selection) -> Result<Option<u64>> {
        let Selection { filter, namespace: None, needle: None, period, order: None } = selection else {
            return Ok(None);
        };
        if filter.alias.is_some() || !period.is_unbounded() || (filter.state.is_some() && filter.route.is_some()) {
            return Ok(None);
        }
        let counts = timed_store("count", self.store.key_counts()).await?;
        Ok(Some(match (filter.state, &filter.route) {
            (Some(StateName::InFlight), _) => counts.in_flight,
            (Some(StateName::Done), _) => counts.done,
            (Some(StateName::Unknown), _) => counts.unknown,
            (None, Some(route)) => counts.by_route.get(route).copied().unwrap_or_default(),
            (None, None) => counts.in_flight + counts.done + counts.unknown,
        }))
    }

    fn selection(&self, query: &KeyQuery) -> Result<Selection> {
        if non_empty(&query.alias).is_some() && non_empty(&query.search).is_some() {
            return Err(ApiError::invalid("Give `alias` or `search`, not both."));
        }
        let filter = KeyFilter {
            state: parse_parameter("state", &query.state, str::parse)?,
            route: non_empty(&query.route).map(|name| stored_route_name(&self.config.load(), name)),
            alias: non_empty(&query.alias).map(normalize),
            after: None,
            limit: BATCH_SIZE,
        };
        Ok(Selection {
            filter,
            namespace: non_empty(&query.namespace).map(normalize),
            needle: Needle::new(&query.contains),
            period: Period::parse(&query.since, &query.until, self.store.now())?,
            order: parse_parameter("order", &query.order, str::parse)?,
        })
    }
}

impl Selection {
    fn fits(&self, key: Key, KeyRecord { metadata, created_at, .. }: &KeyRecord) -> bool {
        let label = metadata.origin.as_ref().and_then(|origin| origin.label.as_deref());
        let is_found = |needle: &Needle| {
            needle.is_in(&metadata.alias)
                || label.is_some_and(|label| needle.is_in(label))
                || (needle.as_str().len() >= SHORTEST_PART_OF_KEY && key.to_string().contains(needle.as_str()))
        };
        (self.namespace.is_none() || metadata.namespace == self.namespace)
            && self.period.contains(*created_at)
            && self.needle.as_ref().is_none_or(is_found)
    }

    fn position(&self, key: Key, record: &KeyRecord) -> Position {
        match self.order {
            None => (0, key),
            Some(Order::Oldest) => (record.created_at.0, key),
            Some(Order::Newest) => (record.created_at.0.saturating_neg(), key),
        }
    }
}

pub fn write_position(order: Option<Order>, (rank, key): Position) -> String {
    if order.is_some() { format!("{key}.{rank}") } else { key.to_string() }
}

pub fn parse_position(order: Option<Order>, text: &str) -> std::result::Result<Position, String> {
    if order.is_none() {
        return Ok((0, text.parse()?));
    }
    let position = text.split_once('.').and_then(|(key, rank)| rank.parse().ok().zip(key.parse().ok()));
    position.ok_or_else(|| format!("`{text}` is not the `next` of a page in this order"))
}
