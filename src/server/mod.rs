//! Starts a gate, reloads it and drains it.

mod drain;
mod http;
mod open_files;
mod reload;
mod routes;

use std::{net::SocketAddr, sync::Arc};

use arc_swap::ArcSwap;
use routes::check_stored_routes;
pub use routes::{moved_requests, refuse_orphaned_keys};
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::task::TaskTracker;

use crate::{
    admin::{self, Admin},
    config::{Address, Config, SharedConfig},
    limits::MemoryBudget,
    once::Engine,
    proxy::{self, Drain, Proxy},
    store::{self, SharedStore, StoreError},
    telemetry::{health, health::Health, metrics},
    upstream::Upstream,
    webhook::Inbox,
};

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
    drain: Arc<Drain>,
    /// The public port and the metrics port, which close last.
    listeners: JoinSet<()>,
    /// The admin port and background tasks, which end before the store closes.
    services: JoinSet<()>,
}

impl Gate {
    pub async fn start(config: Config) -> Result<Self, StartError> {
        open_files::raise_limit(&config.limits);
        let (proxy_listener, proxy) = bind("listen", config.listen)?;
        let (metrics_listener, metrics) = bind("metrics.listen", config.metrics.listen)?;
        let (admin_listener, admin) = bind("admin.listen", config.admin.listen)?;

        // Probes are answered while a large store is still being checked.
        let (mut listeners, mut services, health) = (JoinSet::new(), JoinSet::new(), Health::default());
        let config = Arc::new(ArcSwap::from_pointee(config));
        metrics::init();
        listeners.spawn(http::serve(metrics_listener, health::router(health.clone()), config.clone()));

        let store = store::open(&config.load_full().store_location()).await?;
        proxy::start_series(&config.load());

        let (work, draining) = (TaskTracker::new(), health.draining.clone());
        let drain = Arc::new(Drain::new(work.clone(), draining.clone()));
        let upstream = Arc::new(Upstream::new(&config.load().upstream).with_memory(MemoryBudget::new(config.clone())));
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
        let app = Proxy::new(config.clone(), store.clone(), upstream, engine.clone(), inbox.clone(), drain.clone());
        listeners.spawn(proxy::serve(proxy_listener, app));
        let parts =
            Admin { config: config.clone(), store: store.clone(), engine: engine.clone(), inbox, work: work.clone() };
        services.spawn(http::serve(admin_listener, admin::router(parts), config.clone()));
        health.store.get_or_init(|| store.clone());
        Ok(Self { proxy, metrics, admin, config, store, engine, drain, listeners, services })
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
