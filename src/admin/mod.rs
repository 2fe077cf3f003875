//! The admin listener: the API under `/api`, and the console.

mod access;
mod audit;
pub mod bulk;
mod console;
mod error;
mod inbox;
mod keys;
mod openapi;
mod query;
mod transfer;

use std::{net::SocketAddr, sync::Arc, time::Duration};

pub use audit::{Verdict, Verdicts};
use axum::{
    Router,
    extract::{ConnectInfo, Request, State},
    http::{
        HeaderValue,
        header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS},
    },
    middleware::{self, Next},
    response::Response,
};
pub use inbox::{Dropped, EventDetail, EventPage, EventSummary, RevisionsReset};
pub use keys::{KeyAdopted, KeyDetail, KeyPage, KeyReconciled, KeySummary, Released, basic_authorization};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;

use self::{error::ApiError, openapi::Api};
use crate::{config::SharedConfig, once::Engine, store::SharedStore, webhook::Inbox};

/// For the fuzz targets.
#[cfg(any(test, fuzzing))]
pub mod parsers {
    pub use super::{
        access::{has_bearer, require_local_host, require_same_origin},
        console::{forms::ActionForm, page::own_page, session::has_session},
        inbox::parse_event_id,
        keys::{
            KeyAction,
            listing::{parse_position, write_position},
            parse_key,
        },
        query::{Needle, Order, Period, page_size},
    };
}

/// The state that every handler shares.
#[derive(Clone)]
pub struct Admin {
    pub config: SharedConfig,
    pub store: SharedStore,
    pub engine: Arc<Engine>,
    pub inbox: Arc<Inbox>,
    pub work: TaskTracker,
    /// Cancelled once start-up has tried to open the store.
    pub store_attempted: CancellationToken,
}

type Result<T> = std::result::Result<T, ApiError>;

pub fn router(admin: Admin) -> Router {
    let api = keys::routes(Api::default());
    let api = audit::routes(api);
    let api = inbox::routes(api);
    let api = transfer::routes(api);
    api.into_router()
        .fallback(error::no_such_path)
        .layer(middleware::from_fn_with_state(admin.clone(), access::authorize_api))
        .merge(console::router(&admin))
        .layer(middleware::map_request_with_state(admin.clone(), wait_for_store))
        .layer(middleware::map_response(error::rejection_to_problem))
        .layer(middleware::from_fn(add_audit_span_and_headers))
        .with_state(admin)
}

async fn wait_for_store(State(admin): State<Admin>, request: Request) -> Request {
    const LONGEST_WAIT: Duration = Duration::from_secs(10);
    let _ = tokio::time::timeout(LONGEST_WAIT, admin.store_attempted.cancelled()).await;
    request
}

/// Adds the client's address to audit lines, and keeps responses out of caches.
async fn add_audit_span_and_headers(
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = next.run(request).instrument(tracing::info_span!(target: "audit", "admin", %peer)).await;
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

impl Admin {
    /// Runs a change in its own task, so that it finishes and is audited even if the client leaves or the gate drains.
    async fn run_to_completion<T: Send + 'static>(
        &self,
        change: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.work
            .spawn(change.in_current_span())
            .await
            .map_err(|_| ApiError::internal("The action was cut short; see the gate's log."))?
    }
}
