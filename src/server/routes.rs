//! Compares a configuration with what the store has seen. A route's name and templates are part of its keys,
//! so changing them carelessly would let every repeat through again.

use std::collections::BTreeMap;

use super::StartError;
use crate::{
    config::{Config, KEYED_ROUTE, RouteTable},
    store::{SharedStore, StoreError},
};

/// The metadata that holds the `RouteTable` of the latest configuration.
const ROUTE_TABLE: &str = "routes";

/// `running` is the configuration that a reload replaces.
pub async fn check_routes(store: &SharedStore, config: &Config, running: Option<&Config>) -> Result<(), StartError> {
    let stored = refuse_orphaned_keys(store, config).await?;
    for warning in moved_requests(store, config, running, &stored).await? {
        tracing::warn!("{warning}");
    }
    let table = serde_json::to_string(&RouteTable::of(config)).expect("a route table is plain data");
    if store.meta(ROUTE_TABLE).await?.as_ref() != Some(&table) {
        store.set_meta(ROUTE_TABLE, &table).await?;
    }
    for (route, once) in config.routes.iter().filter_map(|route| Some((route, route.once()?))) {
        let (meta_key, now) = (format!("recipe:{}", route.key_name()), once.key.recipe.clone());
        let before = store.meta(&meta_key).await?;
        if before.as_ref() != Some(&now) {
            if before.is_some() && stored.contains_key(route.key_name()) {
                tracing::warn!(
                    route = route.name,
                    before,
                    now,
                    "the route's key template has changed, so repeats of earlier requests may get new keys"
                );
            }
            store.set_meta(&meta_key, &now).await?;
        }
        if once.lookup.is_none() && !once.policy.destination_deduplicates {
            tracing::warn!(
                route = route.name,
                "the route has no lookup, so after a lost answer its key waits for an operator"
            );
        }
    }
    Ok(())
}

/// Whether every request has the same route and key under both, so that the store has nothing to say about the change.
pub fn have_same_keys(one: &Config, other: &Config) -> bool {
    let recipes = |config: &Config| config.once_plans().map(|plan| plan.key.recipe.clone()).collect::<Vec<_>>();
    RouteTable::of(one) == RouteTable::of(other) && recipes(one) == recipes(other)
}

/// A warning for each route that may have keys, and that loses requests to another under `config`.
pub async fn moved_requests(
    store: &SharedStore,
    config: &Config,
    running: Option<&Config>,
    key_counts: &BTreeMap<String, u64>,
) -> Result<Vec<String>, StoreError> {
    let before = match running {
        Some(running) => Some(RouteTable::of(running)),
        None => store.meta(ROUTE_TABLE).await?.and_then(|table| serde_json::from_str(&table).ok()),
    };
    let now = RouteTable::of(config);
    let Some(before) = before.filter(|before| *before != now) else { return Ok(Vec::new()) };
    let mut warnings = Vec::new();
    for (from, to) in before.moves_to(&now) {
        let Some(key_name) = &from.key_name else { continue };
        // A running route may have no key yet only because its first request is still asking the CMS.
        let may_have_keys = key_counts.contains_key(key_name) || (running.is_some() && key_name != KEYED_ROUTE);
        if !may_have_keys || config.retired_routes.contains(key_name) {
            continue;
        }
        let (from, can_inherit, to) = (&from.name, to.key_name.is_some() && key_name != KEYED_ROUTE, &to.name);
        let remedy = if can_inherit {
            format!(
                "If `{to}` takes its place, add `renamed_from: {key_name}` to `{to}`; otherwise add \
                 `takes_over: {from}` to it, or narrow its `match`"
            )
        } else {
            format!("Unless those requests are no longer retried, narrow the `match` of `{to}`")
        };
        warnings.push(format!(
            "the route `{to}` now takes requests that went to the route `{from}`, and does not see that route's keys, \
             so repeats of them would be sent again. {remedy}."
        ));
    }
    Ok(warnings)
}

/// Fails if the store has keys of a route that is not configured. Returns how many keys each route has.
pub async fn refuse_orphaned_keys(store: &SharedStore, config: &Config) -> Result<BTreeMap<String, u64>, StartError> {
    let stored = store.key_counts().await?.by_route;
    let is_accounted_for = |name: &String| {
        name == KEYED_ROUTE || config.retired_routes.contains(name) || config.plan_of_keys(name).is_some()
    };
    if let Some((old, count)) = stored.iter().find(|(name, _)| !is_accounted_for(name)) {
        return Err(StartError::Routes(format!(
            "the store holds {count} key(s) of the route `{old}`, which is not configured, so their repeats would be \
             created again. If the route was renamed, add `renamed_from: {old}` to it. If it was removed on purpose, \
             add `retired_routes: [{old}]`, or pass --retired-route {old}."
        )));
    }
    Ok(stored)
}
