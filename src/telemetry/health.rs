//! The metrics listener: `/metrics`, `/healthz` and `/readyz`.

use std::time::Duration;

use axum::{Router, extract::State, http::StatusCode, response::IntoResponse, routing::get};
use tokio_util::sync::CancellationToken;

use super::metrics::{self, timed_store};
use crate::{
    inbox::EventState,
    ledger::StateName,
    store::{self, SharedStore},
};

/// This is well below Prometheus's own time-out, so that a scrape succeeds even when the store does not answer.
const STORE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub struct Health {
    /// Set once the store has opened and the proxy is listening.
    pub store: std::sync::Arc<std::sync::OnceLock<SharedStore>>,
    pub draining: CancellationToken,
}

pub fn router(health: Health) -> Router {
    Router::new()
        .route("/metrics", get(scrape))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .with_state(health)
}

/// Readiness ignores the health of the CMS and of the store, because an unready sidecar takes the whole site down.
async fn readiness(State(health): State<Health>) -> (StatusCode, &'static str) {
    if health.draining.is_cancelled() {
        (StatusCode::SERVICE_UNAVAILABLE, "draining\n")
    } else if health.store.get().is_none() {
        (StatusCode::SERVICE_UNAVAILABLE, "opening the store\n")
    } else {
        (StatusCode::OK, "ready\n")
    }
}

async fn scrape(State(health): State<Health>) -> impl IntoResponse {
    if let Some(store) = health.store.get() {
        let refreshed = tokio::time::timeout(STORE_TIMEOUT, refresh_gauges(store)).await;
        metrics::STORE_UP.set(matches!(refreshed, Ok(Ok(()))).into());
    }
    ([("content-type", prometheus::TEXT_FORMAT)], metrics::render())
}

async fn refresh_gauges(store: &SharedStore) -> store::Result<()> {
    let counts = timed_store("count", store.key_counts()).await?;
    for (state, count) in StateName::ALL.into_iter().zip([counts.in_flight, counts.done, counts.unknown]) {
        metrics::KEYS.with_label_values(&[state.as_str()]).set(count.cast_signed());
    }
    metrics::OLDEST_UNKNOWN.set(counts.oldest_unknown.map_or(0.0, |since| store.now().since(since).as_secs_f64()));

    let counts = timed_store("count", store.inbox_counts()).await?;
    for (state, count) in EventState::ALL.into_iter().zip([counts.queued, counts.delivered, counts.dead]) {
        metrics::INBOX_EVENTS.with_label_values(&[state.as_str()]).set(count.cast_signed());
    }
    metrics::OLDEST_QUEUED.set(counts.oldest_queued.map_or(0.0, |since| store.now().since(since).as_secs_f64()));
    Ok(())
}
