//! A practice CMS. Like a real one, it saves an article before it answers, and never notices a repeat.

use std::{
    collections::{BTreeMap, HashMap},
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{Path, Query, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::get,
};
use serde_json::{Value, json};
use tokio::net::TcpListener;

/// The request header that asks for a fault: `slow` or `drop`.
pub const FAULT_HEADER: &str = "practice-fault";
const SLOW_ANSWER_DELAY: Duration = Duration::from_millis(1000);

#[derive(Clone, Default)]
pub struct PracticeCms(Arc<Mutex<Articles>>);

#[derive(Default)]
struct Articles {
    by_id: BTreeMap<u64, Value>,
    /// A deleted article's id is never given again.
    last_id: u64,
}

impl PracticeCms {
    /// Starts an empty CMS, which serves until the runtime ends, and returns it with the address that it got.
    pub async fn start(address: SocketAddr) -> Result<(Self, SocketAddr), String> {
        let cannot_listen = |error| format!("the practice CMS cannot listen on {address}: {error}");
        let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let cms = Self::default();
        let router = Router::new()
            .route("/articles", get(list).post(create))
            .route("/articles/{id}", get(show).delete(remove))
            .with_state(cms.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok((cms, address))
    }

    pub fn articles(&self, alias: Option<&str>) -> Vec<Value> {
        let all = self.all();
        all.by_id.values().filter(|article| alias.is_none_or(|alias| article["alias"] == alias)).cloned().collect()
    }

    fn save(&self, alias: &str, title: &Value) -> Value {
        let mut all = self.all();
        let (mut url, mut copies) = (format!("/blog/{alias}"), 1);
        while all.by_id.values().any(|article| article["url"] == url) {
            copies += 1;
            url = format!("/blog/{alias}-{copies}");
        }
        all.last_id += 1;
        let id = all.last_id;
        let article = json!({ "id": id, "alias": alias, "title": title, "url": url });
        all.by_id.insert(id, article.clone());
        article
    }

    fn all(&self) -> MutexGuard<'_, Articles> {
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

async fn show(State(cms): State<PracticeCms>, Path(id): Path<String>) -> Response {
    or_not_found(id.parse().ok().and_then(|id| cms.all().by_id.get(&id).cloned()))
}

async fn remove(State(cms): State<PracticeCms>, Path(id): Path<String>) -> Response {
    or_not_found(id.parse().ok().and_then(|id| cms.all().by_id.remove(&id)))
}

/// The gate takes a 404 for a deletion only if its body is JSON.
fn or_not_found(article: Option<Value>) -> Response {
    match article {
        Some(article) => Json(article).into_response(),
        None => (StatusCode::NOT_FOUND, Json(json!({ "error": "there is no such article" }))).into_response(),
    }
}
