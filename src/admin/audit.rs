//! The routes under `/api/audit`: which routes the audit has found blind, and clearing that verdict.

use axum::{
    Json,
    extract::{Path, State},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Admin, ApiError, Result,
    openapi::{Api, Operation},
};
use crate::once::BlindVerdict;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Verdicts {
    pub blind: Vec<Verdict>,
}

/// A query that missed a record which the CMS had just created.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    pub route: String,
    /// `lookup` or `recheck`.
    pub query: String,
    /// The request that missed the record.
    pub request: String,
    pub key: String,
    pub alias: String,
    /// In RFC 3339.
    pub since: String,
}

pub fn routes(api: Api) -> Api {
    let listing = Operation::get("/api/audit", "listVerdicts", "List the routes whose lookup or recheck is blind");
    let clearing = Operation::post("/api/audit/{route}/clear", "clearVerdicts", "Trust a route's lookups again");
    api.add(listing.returns::<Verdicts>(), list).add(clearing.returns::<Verdicts>(), clear)
}

async fn list(State(admin): State<Admin>) -> Result<Json<Verdicts>> {
    Ok(Json(admin.engine.blind_verdicts().await?.into()))
}

async fn clear(State(admin): State<Admin>, Path(route): Path<String>) -> Result<Json<Verdicts>> {
    admin.clear_verdicts(route).await.map(Json)
}

impl Admin {
    /// Returns the verdicts that were in force.
    pub async fn clear_verdicts(&self, route: String) -> Result<Verdicts> {
        let plan = self.config.load().once_plans().find(|plan| plan.name == route).cloned();
        let plan = plan.ok_or_else(|| ApiError::not_found(format!("There is no `once` route called `{route}`.")))?;
        let engine = self.engine.clone();
        self.run_to_completion(async move {
            let cleared = engine.clear_verdicts(&plan).await.map_err(ApiError::from);
            let result = cleared.as_ref().map_or_else(|error| error.code, |_| "ok");
            tracing::info!(target: "audit", action = "clear", route, result, "audit");
            cleared.map(Verdicts::from)
        })
        .await
    }
}

impl From<Vec<BlindVerdict>> for Verdicts {
    fn from(verdicts: Vec<BlindVerdict>) -> Self {
        let view = |BlindVerdict { route, query, request, key, alias, since, .. }| Verdict {
            route,
            query: query.name().to_owned(),
            request,
            key: key.to_string(),
            alias,
            since: since.to_string(),
        };
        Self { blind: verdicts.into_iter().map(view).collect() }
    }
}
