//! Swaps the configuration of a running gate. Requests under way finish under the one that they began with.

use std::sync::Arc;

use super::{
    Gate, StartError,
    routes::{check_routes, have_same_keys},
};
use crate::{
    config::{Config, UpstreamSettings},
    proxy,
    telemetry::metrics,
};

impl Gate {
    /// `loaded` is the new configuration, or why it could not be read. On any failure the old one stays in force.
    pub async fn reload(&self, loaded: Result<Config, String>) {
        let result = async { self.apply(loaded?).await }.await;
        metrics::RELOADS.with_label_values(&[if result.is_ok() { "ok" } else { "failed" }]).inc();
        match result {
            Ok(()) => tracing::info!("reloaded"),
            Err(error) => tracing::error!(error, "the reload failed, so the old configuration stays in force"),
        }
    }

    async fn apply(&self, mut new: Config) -> Result<(), String> {
        let old = self.config.load_full();
        keep_until_restart("listen", &mut new.listen, &old.listen);
        keep_until_restart("metrics", &mut new.metrics, &old.metrics);
        keep_until_restart("admin.listen", &mut new.admin.listen, &old.admin.listen);
        // These two are compiled into the routes, so they take effect at once.
        let (settle, cache_buster) = (new.upstream.settle, new.upstream.cache_buster.clone());
        let running = UpstreamSettings { settle, cache_buster, jwt: new.upstream.jwt.clone(), ..old.upstream.clone() };
        keep_until_restart("upstream", &mut new.upstream, &running);
        keep_until_restart("store", &mut new.store, &old.store);
        keep_until_restart("threads", &mut new.threads, &old.threads);
        if new.admin.token.is_none() && !new.admin.listen.0.ip().is_loopback() {
            return Err("the admin API is still listening off loopback, and needs `admin.token`".into());
        }
        match check_routes(&self.store, &new, Some(&old)).await {
            // A new certificate or secret must not have to wait for the store.
            Err(StartError::Store(_)) if have_same_keys(&old, &new) => {}
            checked => checked.map_err(|error| error.to_string())?,
        }
        proxy::start_series(&new);
        self.config.store(Arc::new(new));
        Ok(())
    }
}

fn keep_until_restart<T: PartialEq + Clone>(setting: &str, new: &mut T, old: &T) {
    if new != old {
        tracing::warn!(setting, "this setting has changed, but takes effect only after a restart");
        new.clone_from(old);
    }
}
