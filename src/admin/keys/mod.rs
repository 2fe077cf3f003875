//! The routes under `/api/keys`.

mod actions;
mod advice;
mod bulk;
pub(super) mod listing;
mod view;

pub use actions::{Adopt, Reconcile, Release, ResourceId, basic_authorization, is_web_url, validate_url};
use axum::{
    Json,
    extract::{Path, Query, State},
};
pub use bulk::KeyAction;
use bulk::{ReconcileMany, ReleaseMany};
pub use listing::KeyQuery;
pub use view::{KeyAdopted, KeyDetail, KeyPage, KeyReconciled, KeySummary, Released};

use super::{
    Admin, ApiError, Result,
    bulk::BulkReport,
    openapi::{Api, JsonBody, Operation},
};
use crate::{ledger::Key, once::OperatorError, telemetry::metrics::timed_store};

pub fn routes(api: Api) -> Api {
    let reconciling = Operation::post("/api/keys/{key}/reconcile", "reconcileKey", "Ask the CMS about an unknown key");
    let adopting = Operation::post("/api/keys/{key}/adopt", "adoptKey", "Make a key done, with the record's id or URL");
    let releasing = Operation::post("/api/keys/{key}/release", "releaseKey", "Free a key, so that a repeat is sent");
    let reconciling_many = Operation::post("/api/keys/reconcile", "reconcileKeys", "Ask the CMS about many keys");
    let releasing_many = Operation::post("/api/keys/release", "releaseKeys", "Free many keys");
    api.add(Operation::get("/api/keys", "listKeys", "List keys").query::<KeyQuery>().returns::<KeyPage>(), list)
        .add(Operation::get("/api/keys/{key}", "showKey", "Show a key and its history").returns::<KeyDetail>(), show)
        .add(reconciling.body::<Reconcile>().returns::<KeyReconciled>(), reconcile)
        .add(adopting.body::<Adopt>().returns::<KeyAdopted>(), adopt)
        .add(releasing.body::<Release>().returns::<Released>(), release)
        .add(reconciling_many.query::<KeyQuery>().body::<ReconcileMany>().returns::<BulkReport>(), bulk::reconcile)
        .add(releasing_many.query::<KeyQuery>().body::<ReleaseMany>().returns::<BulkReport>(), bulk::release)
}

async fn list(State(admin): State<Admin>, Query(query): Query<KeyQuery>) -> Result<Json<KeyPage>> {
    admin.keys(&query).await.map(Json)
}

async fn show(State(admin): State<Admin>, Path(key): Path<String>) -> Result<Json<KeyDetail>> {
    admin.key(parse_key(&key)?).await.map(Json)
}

async fn reconcile(
    State(admin): State<Admin>,
    Path(key): Path<String>,
    JsonBody(body): JsonBody<Reconcile>,
) -> Result<Json<KeyReconciled>> {
    admin.reconcile(parse_key(&key)?, body).await.map(Json)
}

async fn adopt(
    State(admin): State<Admin>,
    Path(key): Path<String>,
    JsonBody(body): JsonBody<Adopt>,
) -> Result<Json<KeyAdopted>> {
    admin.adopt(parse_key(&key)?, body).await.map(Json)
}

async fn release(
    State(admin): State<Admin>,
    Path(key): Path<String>,
    JsonBody(body): JsonBody<Release>,
) -> Result<Json<Released>> {
    admin.release(parse_key(&key)?, body).await.map(Json)
}

pub fn parse_key(text: &str) -> Result<Key> {
    let remedy = "To find a key by its alias, use /api/keys?alias=ALIAS.";
    text.parse().map_err(|error| ApiError::not_found(format!("There is no such key: {error}. {remedy}")))
}

impl Admin {
    pub async fn key(&self, key: Key) -> Result<KeyDetail> {
        let record = timed_store("get", self.store.get(key)).await?.ok_or(OperatorError::NoSuchKey)?;
        Ok(KeyDetail::new(key, &record, &self.config.load()))
    }
}
