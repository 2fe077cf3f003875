//! Starts a gate, reloads it and drains it.

mod open_files;
mod reload;
mod routes;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use routes::check_stored_routes;
pub use routes::refuse_orphaned_keys;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    admin::{self, Admin},
    config::{Address, Config, SharedConfig},
    once::Engine,
    proxy::{self, Proxy},
    store::{self, SharedStore, StoreError},
    telemetry::{health, health::Health, metrics},
    upstream::Upstream,
    webhook::Inbox,
};

/// Draining waits this much longer than `upstream.timeout`, so that the last answers can be stored and written.
const DRAIN_MARGIN: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {address} (`{setting}`): {cause}; free the port or choose another")]
    Listen { setting: &'static str, address: Address, cause: std::io::Error },
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{0}")]
    Routes(String),
}

pub struct Gate {
    pub proxy: SocketAddr,
    pub metrics: SocketAddr,
    pub admin: SocketAddr,
    config: SharedConfig,
    store: SharedStore,
    engine: Arc<Engine>,
    /// Requests and sends under way.
    work: TaskTracker,
    draining: CancellationToken,
    /// Listeners and background tasks, which end with the gate.
    services: JoinSet<()>,
}

impl Gate {
    pub async fn start(config: Config) -> Result<Self, StartError> {
        open_files::raise_limit(&config.limits);
        let (proxy_listener, proxy) = bind("listen", config.listen)?;
        let (metrics_listener, metrics) = bind("metrics.listen", config.metrics.listen)?;
        let (admin_listener, admin) = bind("admin.listen", config.admin.listen)?;

        // Probes are answered while a large store is still being checked.
        let (mut services, health) = (JoinSet::new(), Health::default());
        metrics::init();
        services.spawn(serve_http(metrics_listener, health::router(health.clone())));

        let store = store::open(&config.store_location()).await?;
        proxy::start_series(&config);

        let (work, draining) = (TaskTracker::new(), health.draining.clone());
        let upstream = Arc::new(Upstream::new(&config.upstream));
        let config = Arc::new(ArcSwap::from_pointee(config));
        let engine = Arc::new(Engine::new(config.clone(), store.clone(), upstream.clone(), work.clone()));
        match check_stored_routes(&store, &config.load_full()).await {
            Ok(()) => engine.mark_routes_checked(),
            Err(StartError::Store(StoreError::Unavailable(cause))) => {
                tracing::warn!(cause, "the store is away; guarded writes are refused until it is back");
                services.spawn(routes::check_when_store_is_back(store.clone(), config.clone(), engine.clone()));
            }
            Err(refusal) => return Err(refusal),
        }
        // A failure is logged, and the sweep tries again.
        let _ = engine.repair_claims().await;

        let sweeper = engine.clone();
        services.spawn(async move { sweeper.sweep_forever().await });
        let inbox = Arc::new(Inbox::new(config.clone(), store.clone(), upstream.clone()));
        work.spawn(inbox.clone().run(draining.clone()));
        let app = Proxy::new(
            config.clone(),
            store.clone(),
            upstream,
            engine.clone(),
            inbox.clone(),
            work.clone(),
            draining.clone(),
        );
        services.spawn(proxy::serve(proxy_listener, app));
        let parts =
            Admin { config: config.clone(), store: store.clone(), engine: engine.clone(), inbox, work: work.clone() };
        services.spawn(admin::serve(admin_listener, parts));
        health.store.get_or_init(|| store.clone());
        Ok(Self { proxy, metrics, admin, config, store, engine, work, draining, services })
    }

    /// Stops new work, and returns as soon as what is in flight is finished and recorded.
    pub async fn drain(mut self) {
        self.draining.cancel();
        self.work.close();
        let drain_timeout = self.config.load().upstream.timeout.0 + DRAIN_MARGIN;
        if tokio::time::timeout(drain_timeout, self.work.wait()).await.is_err() {
            tracing::warn!(
                left = self.work.len(),
                "requests are still under way after `upstream.timeout`, and are cut off"
            );
        }
        self.services.shutdown().await;
        let _ = tokio::time::timeout(DRAIN_MARGIN, self.engine.repair_claims()).await;
        self.store.close().await;
    }
}

fn bind(setting: &'static str, address: Address) -> Result<(TcpListener, SocketAddr), StartError> {
    /// The queue must hold a burst of clients. The kernel lowers this to its own limit.
    const BACKLOG: u32 = 65_535;

    let listen = || {
        let socket =
            if address.0.is_ipv4() { tokio::net::TcpSocket::new_v4() } else { tokio::net::TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address.0)?;
        let bound = socket.local_addr()?;
        Ok((socket.listen(BACKLOG)?, bound))
    };
    listen().map_err(|cause| StartError::Listen { setting, address, cause })
}

async fn serve_http(listener: TcpListener, router: axum::Router) {
    if let Err(error) = axum::serve(listener, router).await {
        tracing::error!(%error, "a listener failed");
    }
}
