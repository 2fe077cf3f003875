//! pingora's callbacks and the listener. Outcomes become HTTP here and nowhere else.
//!
//! Only unguarded requests go through pingora's proxy loop. The loop loses a body that was read ahead, drops the
//! upstream request when the client leaves, and resends on its own, so whatever is guarded is answered before it.

mod body;
mod guarded;
mod listener;
mod observe;
mod offload;
mod pass;
mod report;
mod respond;
mod socket;
mod upgrade;
mod usage;
mod webhook;

use std::sync::Arc;

pub use listener::serve;
pub use report::start_series;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    config::SharedConfig, once::Engine, retry::Retrier, store::SharedStore, upstream::Upstream, webhook::Inbox,
};

pub struct Proxy {
    config: SharedConfig,
    store: SharedStore,
    upstream: Arc<Upstream>,
    engine: Arc<Engine>,
    inbox: Arc<Inbox>,
    retrier: Retrier,
    observer: observe::Observer,
    usage: Arc<usage::Usage>,
    /// Holds a token for each request under way.
    requests: TaskTracker,
    draining: CancellationToken,
}

impl Proxy {
    pub fn new(
        config: SharedConfig,
        store: SharedStore,
        upstream: Arc<Upstream>,
        engine: Arc<Engine>,
        inbox: Arc<Inbox>,
        requests: TaskTracker,
        draining: CancellationToken,
    ) -> Self {
        let retrier = Retrier::new(upstream.clone(), draining.clone());
        Self {
            config,
            store,
            upstream,
            engine,
            inbox,
            retrier,
            observer: observe::Observer::default(),
            usage: Arc::default(),
            requests,
            draining,
        }
    }
}
