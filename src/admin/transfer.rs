//! Exporting from and importing into the store of a running gate.

use std::convert::Infallible;

use axum::{
    Json,
    body::{Body, to_bytes},
    extract::{Query, State},
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Admin, ApiError, Result,
    openapi::{Api, Operation},
};
use crate::store::transfer::{self, Decoder, ImportError, Imported, InvalidExport, MEDIA_TYPE, WhichSecret};

/// The command sends an export in parts of about a megabyte, but one event can be much larger.
const MAX_IMPORT_SIZE: usize = 128 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ImportQuery {
    /// Needed if the store has keys, and another caller secret than the export.
    caller_secret: Option<WhichSecret>,
}

pub fn routes(api: Api) -> Api {
    let exporting = Operation::get("/api/store/export", "exportStore", "Stream a copy of the whole store");
    let importing = Operation::post("/api/store/import", "importStore", "Add an export's items, and replace none");
    api.add(exporting.returns_raw(MEDIA_TYPE), export)
        .add(importing.query::<ImportQuery>().body_raw(MEDIA_TYPE).returns::<Imported>(), import)
}

async fn export(State(admin): State<Admin>) -> Result<impl IntoResponse> {
    let mut chunks = transfer::export(admin.store).await?;
    tracing::info!(target: "audit", action = "export", result = "ok", "audit");
    let stream = futures_util::stream::poll_fn(move |context| {
        chunks.poll_recv(context).map(|chunk| chunk.map(Ok::<_, Infallible>))
    });
    Ok(([(CONTENT_TYPE, MEDIA_TYPE)], Body::from_stream(stream)))
}

async fn import(State(admin): State<Admin>, Query(query): Query<ImportQuery>, body: Body) -> Result<Json<Imported>> {
    let body = to_bytes(body, MAX_IMPORT_SIZE).await.map_err(|_| {
        let detail = "The body is over 128 MiB or was cut off. `oncegate store import` sends an export in parts.";
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", detail)
    })?;
    let invalid = |error: InvalidExport| ApiError::invalid(format!("The body cannot be imported: {error}."));
    let mut decoder = Decoder::default();
    let mut items = decoder.push(&body).map_err(invalid)?;
    let (header, last) = decoder.finish().map_err(invalid)?;
    items.extend(last);

    let store = admin.store.clone();
    let importing = async move {
        let imported =
            transfer::import(&store, &header, items, query.caller_secret).await.map_err(|error| match error {
                ImportError::Store(error) => error.into(),
                other @ ImportError::OtherSecret => ApiError::conflict("other_secret", other.to_string()),
            })?;
        let Imported { added, same, different, .. } = imported;
        tracing::info!(target: "audit", action = "import", result = "ok", added, same, different, "audit");
        Ok(Json(imported))
    };
    admin.run_to_completion(importing).await
}
