//! Compares a configuration with what the store has seen. A route's name and templates are part of its keys,
//! so changing them carelessly would let every repeat through again.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::StartError;
use crate::{
    config::{Config, KEYED_ROUTE, SharedConfig},
    once::Engine,
    store::SharedStore,
};

const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// Checks the routes of a gate that started without its store. If they conflict with the stored keys, guarded writes
/// stay refused until a reload corrects them.
pub async fn check_when_store_is_back(store: SharedStore, config: SharedConfig, engine: Arc<Engine>) {
    let mut reported = None;
    loop {
        match check_stored_routes(&store, &config.load_full()).await {
            Ok(()) => return engine.mark_routes_checked(),
            Err(StartError::Routes(refusal)) if reported.as_ref() != Some(&refusal) => {
                tracing::error!("guarded writes are refused: {refusal}");
                reported = Some(refusal);
            }
            Err(_) => {}
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}

pub async fn check_stored_routes(store: &SharedStore, config: &Config) -> Result<(), StartError> {
    let stored = refuse_orphaned_keys(store, config).await?;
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
