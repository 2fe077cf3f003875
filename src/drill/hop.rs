//! The hop between the gate and the CMS. It sees every true answer, and loses the one that it is told to.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::body::{Body, to_bytes};
use http::{Method, Request, Response, StatusCode, header::CONTENT_LENGTH};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, sync::Notify, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    canary::{Canary, Site},
    locked,
    request::IDEMPOTENCY_KEY,
    upstream::{Answer, Outgoing, headers::strip_hop_by_hop},
};

/// Long enough for the duplicates of a request to arrive while it is in flight.
const SLOW_ANSWER_DELAY: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    SlowAnswer,
    LostAnswer,
    BadGateway,
    LostRequest,
    /// The CMS commits, and the gate is left waiting.
    NoAnswer,
}

pub struct Hop {
    pub address: SocketAddr,
    state: Arc<State>,
    _server: AbortOnDropHandle<()>,
}

struct State {
    site: Arc<Site>,
    scene: Mutex<Option<Scene>>,
    is_withheld: Notify,
}

#[derive(Clone)]
struct Scene {
    canary: Canary,
    hint: Option<String>,
    /// It strikes the next write only.
    fault: Option<Fault>,
}

impl Hop {
    pub async fn start(site: Arc<Site>) -> std::io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let state = Arc::new(State { site, scene: Mutex::default(), is_withheld: Notify::new() });
        let (address, shared) = (listener.local_addr()?, state.clone());
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let state = shared.clone();
                let service = service_fn(move |request| state.clone().forward(request));
                connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Ok(Self { address, state, _server: AbortOnDropHandle::new(server) })
    }

    /// From now on, writes are logged as those of `canary`.
    pub fn expect(&self, canary: &Canary, hint: Option<String>, fault: Option<Fault>) {
        *locked(&self.state.scene) = Some(Scene { canary: canary.clone(), hint, fault });
    }

    /// Returns once `Fault::NoAnswer` has struck.
    pub async fn withheld(&self) {
        self.state.is_withheld.notified().await;
    }
}

impl State {
    /// An error closes the connection without an answer.
    async fn forward(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>, String> {
        let (mut head, body) = request.into_parts();
        strip_hop_by_hop(&mut head.headers);
        let outgoing = Outgoing {
            method: head.method,
            target: head.uri.to_string().into(),
            headers: head.headers,
            spellings: self.site.spellings(),
            body: to_bytes(Body::new(body), usize::MAX).await.map_err(|error| error.to_string())?,
            spool: None,
        };
        let Some(Scene { canary, hint, fault }) = self.scene_of(&outgoing) else {
            return Ok(response(&self.site.send(&self.site.upstream, outgoing).await.map_err(|it| it.to_string())?));
        };
        if fault == Some(Fault::LostRequest) {
            return Err("the request is lost".into());
        }
        let answer = self.site.create(&canary, outgoing, hint).await?.answer.ok_or("no answer")?;
        match fault {
            Some(Fault::LostAnswer) => return Err("the answer is lost".into()),
            Some(Fault::BadGateway) => {
                let mut page = Response::new("<html><body>502 Bad Gateway</body></html>".into());
                *page.status_mut() = StatusCode::BAD_GATEWAY;
                return Ok(page);
            }
            Some(Fault::SlowAnswer) => tokio::time::sleep(SLOW_ANSWER_DELAY).await,
            Some(Fault::NoAnswer) => {
                self.is_withheld.notify_one();
                std::future::pending::<()>().await;
            }
            Some(Fault::LostRequest) | None => {}
        }
        Ok(response(&answer))
    }

    /// `None` for a read, which may be a POST too. The gate puts an `Idempotency-Key` on every write that it guards.
    fn scene_of(&self, outgoing: &Outgoing) -> Option<Scene> {
        let is_write = |scene: &&mut Scene| {
            outgoing.method == Method::POST
                && (outgoing.headers.contains_key(IDEMPOTENCY_KEY) || outgoing.body == scene.canary.request.sent)
        };
        locked(&self.scene).as_mut().filter(is_write).map(|scene| Scene { fault: scene.fault.take(), ..scene.clone() })
    }
}

fn response(answer: &Answer) -> Response<Body> {
    let mut response = Response::new(answer.body.clone().into());
    *response.status_mut() = StatusCode::from_u16(answer.status).unwrap_or(StatusCode::BAD_GATEWAY);
    *response.headers_mut() = answer.headers.clone();
    response.headers_mut().remove(CONTENT_LENGTH);
    response
}
