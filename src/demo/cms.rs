//! A practice CMS. Like a real one, it saves an article before it answers, and never notices a repeat.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{Query, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use serde_json::{Value, json};

/// The request header that asks for a fault: `slow` or `drop`.
pub const FAULT_HEADER: &str = "practice-fault";
const SLOW_ANSWER_DELAY: Duration = Duration::from_millis(1000);

#[derive(Clone, Default)]
pub struct PracticeCms(Arc<Mutex<Vec<Value>>>);

impl PracticeCms {
    pub fn router(&self) -> Router {
        Router::new().route("/articles", post(create).get(list)).with_state(self.clone())
    }

    pub fn articles(&self, alias: Option<&str>) -> Vec<Value> {
        self.all().iter().filter(|article| alias.is_none_or(|alias| article["alias"] == alias)).cloned().collect()
    }

    fn save(&self, alias: &str, title: &Value) -> Value {
        let mut all = self.all();
        let duplicates = all.iter().filter(|article| article["alias"] == alias).count();
        let url = if duplicates == 0 { format!("/blog/{alias}") } else { format!("/blog/{alias}-{}", duplicates + 1) };
        let article = json!({ "id": all.len() + 1, "alias": alias, "title": title, "url": url });
        all.push(article.clone());
        article
    }

    fn all(&self) -> MutexGuard<'_, Vec<Value>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn create(State(cms): State<PracticeCms>, headers: HeaderMap, body: Bytes) -> Response {
    let fields: Value = serde_json::from_slice(&body).unwrap_or_default();
    let Some(alias) = fields["alias"].as_str() else {
        return (StatusCode::UNPROCESSABLE_ENTITY, Json(json!({ "error": "send JSON with an alias" }))).into_response();
    };
    let article = cms.save(alias, &fields["title"]);
    match headers.get(FAULT_HEADER).map(|fault| fault.as_bytes()) {
        Some(b"slow") => tokio::time::sleep(SLOW_ANSWER_DELAY).await,
        // A body that fails makes the server close the connection.
        Some(b"drop") => {
            return Body::from_stream(futures_util::stream::iter([Err::<Bytes, _>("dropped")])).into_response();
        }
        _ => {}
    }
    (StatusCode::CREATED, Json(article)).into_response()
}

async fn list(State(cms): State<PracticeCms>, Query(query): Query<HashMap<String, String>>) -> Json<Vec<Value>> {
    Json(cms.articles(query.get("alias").map(String::as_str)))
}
