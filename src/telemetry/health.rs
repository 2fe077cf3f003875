//! The metrics listener: `/metrics`, `/healthz` and `/readyz`.

use std::time::Duration;

use axum::{Router, extract::State, http::StatusCode, response::IntoResponse, routing::get};
use tokio_util::sync::CancellationToken;

use super::metrics::{self, timed_store};
use crate::{
    inbox::EventState,
    ledger::StateName,
    store::{self, SharedStore, StoreError},
};

/// This is well below Prometheus's own time-out, so that a scrape succeeds even when the store does not answer.
const STORE_TIMEOUT: Duration = Duration::from_secs(2);

/// Each token is cancelled when the gate gets to that stage.
#[derive(Clone)]
pub struct Health {
    store: SharedStore,
    pub ready: CancellationToken,
    pub store_attempted: CancellationToken,
    pub draining: CancellationToken,
}

impl Health {
    pub fn new(store: SharedStore) -> Self {
        let (ready, store_attempted, draining) = Default::default();
        Self { store, ready, store_attempted, draining }
    }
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
    } else if !health.ready.is_cancelled() {
        (StatusCode::SERVICE_UNAVAILABLE, "starting\n")
    } else {
        (StatusCode::OK, "ready\n")
    }
}

async fn scrape(State(health): State<Health>) -> impl IntoResponse {
    let refresh = async {
        health.store_attempted.cancelled().await;
        refresh_gauges(&health.store).await
    };
    let refreshed = tokio::time::timeout(STORE_TIMEOUT, refresh).await;
    metrics::STORE_UP.set(matches!(refreshed, Ok(Ok(()))).into());
    metrics::STORE_DAMAGED.set(matches!(refreshed, Ok(Err(StoreError::Damaged(_)))).into());
    ([("content-type", prometheus::TEXT_FORMAT)], metrics::render())
}

async fn refresh_gauges(store: &SharedStore) -> store::Result<()> {
    if let Some(room) = timed_store("count", store.check()).await? {
        metrics::STORE_VOLUME.with_label_values(&["total"]).set(room.total.cast_signed());
        metrics::STORE_VOLUME.with_label_values(&["free"]).set(room.free.cast_signed());
        metrics::STORE_VOLUME.with_label_values(&["reserve"]).set(room.reserve().cast_signed());
    }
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
