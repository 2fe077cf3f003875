//! The public port. `listener` accepts a connection, `dispatch` sends each request to `guarded` or `passthrough`, and
//! `respond` turns outcomes into HTTP.
//!
//! Only unguarded requests go through pingora's proxy loop. The loop loses a body that was read ahead, drops the
//! upstream request when the client leaves, and resends on its own, so a guarded request never enters it.

mod access;
mod batch;
mod body;
mod cors;
mod dispatch;
mod drain;
mod forward;
mod guarded;
mod listener;
mod observe;
mod offload;
mod passthrough;
mod report;
mod respond;
mod socket;
mod upgrade;
mod upload;
mod webhook;

use std::sync::Arc;

pub use drain::Drain;
pub use listener::serve;
pub use report::start_series;
use tokio_util::sync::CancellationToken;

use crate::{
    config::SharedConfig,
    limits::{InFlight, MemoryBudget},
    once::Engine,
    retry::Retrier,
    store::SharedStore,
    upstream::Upstream,
    webhook::Inbox,
};

/// For the fuzz targets.
#[cfg(any(test, fuzzing))]
pub mod parsers {
    pub use super::socket::{ClientSocket, is_unfinished_header};
}

pub struct Proxy {
    config: SharedConfig,
    store: SharedStore,
    upstream: Arc<Upstream>,
    engine: Arc<Engine>,
    inbox: Arc<Inbox>,
    retrier: Retrier,
    observer: observe::Observer,
    cors: cors::Permissions,
    memory: MemoryBudget,
    in_flight: InFlight,
    drain: Arc<Drain>,
    /// Cancelled once start-up has tried to open the store.
    store_attempted: CancellationToken,
}

impl Proxy {
    pub fn new(
        config: SharedConfig,
        store: SharedStore,
        upstream: Arc<Upstream>,
        engine: Arc<Engine>,
        inbox: Arc<Inbox>,
        drain: Arc<Drain>,
    ) -> Self {
        let retrier = Retrier::new(upstream.clone(), drain.started.clone());
        Self {
            config,
            store,
            memory: upstream.memory().clone(),
            upstream,
            engine,
            inbox,
            retrier,
            observer: observe::Observer::default(),
            cors: cors::Permissions::default(),
            in_flight: InFlight::default(),
            drain,
            store_attempted: CancellationToken::new(),
        }
    }

    pub fn waiting_for(self, store_attempted: CancellationToken) -> Self {
        Self { store_attempted, ..self }
    }
}
