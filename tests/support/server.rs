//! A server that records every request and does what its handler says.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use super::wire::{Headers, Wire};
use super::{Authority, Reply, eventually_some};

/// A request that arrived whole.
#[derive(Clone, Debug)]
pub struct Received {
    pub method: String,
    pub target: String,
    pub headers: Headers,
    pub body: Vec<u8>,
    pub at: Instant,
    /// The same for requests that came on one connection.
    pub connection: u64,
}

impl Received {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)
    }

    pub fn bearer(&self) -> Option<&str> {
        self.header("authorization")?.strip_prefix("Bearer ")
    }

    pub fn path(&self) -> &str {
        self.target.split_once('?').map_or(&self.target, |(path, _)| path)
    }

    /// The target as the route's settings give it, before the gate adds its random parameter.
    pub fn target_without_buster(&self) -> &str {
        self.target.rsplit_once("_=").map_or(&self.target, |(own, _)| &own[..own.len() - 1])
    }

    /// The decoded query parameters.
    pub fn query_pairs(&self) -> Vec<(String, String)> {
        let query = self.target.split_once('?').map_or("", |(_, query)| query);
        form_urlencoded::parse(query.as_bytes()).into_owned().collect()
    }

    pub fn query(&self, name: &str) -> Option<String> {
        self.query_pairs().into_iter().find(|(other, _)| other == name).map(|(_, value)| value)
    }

    /// The body as JSON, or null.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn is_read(&self) -> bool {
        matches!(self.method.as_str(), "GET" | "HEAD" | "OPTIONS")
    }
}

pub struct Server {
    /// Bound but never listening: it keeps the port ours while the server is down.
    reservation: TcpSocket,
    shared: Arc<Shared>,
    accepting: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    handler: Box<dyn Fn(Received) -> BoxFuture<'static, Reply> + Send + Sync>,
    received: Mutex<Vec<Received>>,
    is_forgetful: AtomicBool,
    tls: Option<TlsAcceptor>,
}

impl Server {
    /// `Server::start(|request| async move { Reply::status(200) })`
    pub fn start<F>(handler: impl Fn(Received) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Reply> + Send + 'static,
    {
        Self::start_with(None, handler)
    }

    /// For a handler that awaits nothing. It may keep state of its own.
    pub fn answering(handler: impl FnMut(&Received) -> Reply + Send + 'static) -> Self {
        let handler = Mutex::new(handler);
        Self::start(move |request| std::future::ready(handler.lock().unwrap()(&request)))
    }

    /// Gives these replies in order, and the last one from then on.
    pub fn scripted(replies: impl IntoIterator<Item = Reply>) -> Self {
        let mut replies: Vec<Reply> = replies.into_iter().collect();
        Self::answering(move |_| if replies.len() > 1 { replies.remove(0) } else { replies[0].clone() })
    }

    /// With an authority, it serves HTTPS as `localhost`.
    pub(super) fn start_with<F>(
        authority: Option<&Authority>,
        handler: impl Fn(Received) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Reply> + Send + 'static,
    {
        let shared = Arc::new(Shared {
            handler: Box::new(move |request| handler(request).boxed()),
            received: Mutex::default(),
            is_forgetful: false.into(),
            tls: authority.map(Authority::acceptor),
        });
        let server = Self { reservation: bind((Ipv4Addr::LOCALHOST, 0).into()), shared, accepting: Mutex::default() };
        server.come_up();
        server
    }

    /// Keeps no list of requests, for a long run.
    pub fn forgetful(self) -> Self {
        self.shared.is_forgetful.store(true, Ordering::Relaxed);
        self
    }

    pub fn address(&self) -> SocketAddr {
        self.reservation.local_addr().unwrap()
    }

    pub fn url(&self) -> String {
        match self.shared.tls {
            Some(_) => format!("https://localhost:{}", self.address().port()),
            None => format!("http://{}", self.address()),
        }
    }

    pub fn received(&self) -> Vec<Received> {
        self.shared.received.lock().unwrap().clone()
    }

    /// Everything received but GET, HEAD and OPTIONS.
    pub fn writes(&self) -> Vec<Received> {
        self.received().into_iter().filter(|request| !request.is_read()).collect()
    }

    pub fn reads(&self) -> Vec<Received> {
        self.received().into_iter().filter(Received::is_read).collect()
    }

    /// Waits until at least `count` requests have arrived, and returns them all.
    pub async fn wait_for(&self, count: usize) -> Vec<Received> {
        let what = format!("{count} requests");
        eventually_some(&what, async || Some(self.received()).filter(|received| received.len() >= count)).await
    }

    /// Closes every connection and refuses new ones.
    pub async fn go_down(&self) {
        let accepting = self.accepting.lock().unwrap().take().expect("the server is up");
        accepting.abort();
        accepting.await.ok();
        // A process that another test is just starting keeps the listener open for a moment.
        let is_refused = async || tokio::net::TcpStream::connect(self.address()).await.is_err();
        super::eventually("the port to close", is_refused).await;
    }

    /// Listens again, on the same port.
    pub fn come_up(&self) {
        let listener = bind(self.address()).listen(4096).unwrap();
        let shared = self.shared.clone();
        *self.accepting.lock().unwrap() = Some(tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (stream, _) = listener.accept().await.unwrap();
                connections.spawn(serve(stream, shared.clone()));
                // A finished task keeps its memory until it is joined.
                while connections.try_join_next().is_some() {}
            }
        }));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Ok(Some(accepting)) = self.accepting.get_mut() {
            accepting.abort();
        }
    }
}

fn bind(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseport(true).unwrap();
    socket.bind(address).unwrap();
    socket
}

async fn serve(stream: TcpStream, shared: Arc<Shared>) -> io::Result<()> {
    let mut open = Some(match &shared.tls {
        Some(acceptor) => Wire::new(acceptor.accept(stream).await?),
        None => Wire::new(stream),
    });
    let connection = fastrand::u64(..);
    while let Some(mut wire) = open {
        let request = read_request(&mut wire, connection).await?;
        let method = request.method.clone();
        let closes = request.header("connection").is_some_and(|value| value.eq_ignore_ascii_case("close"));
        if !shared.is_forgetful.load(Ordering::Relaxed) {
            shared.received.lock().unwrap().push(request.clone());
        }
        open = (shared.handler)(request).await.play(wire, &method).await?.filter(|_| !closes);
    }
    Ok(())
}

async fn read_request(wire: &mut Wire, connection: u64) -> io::Result<Received> {
    let (request_line, headers) = wire.read_head().await?;
    let mut words = request_line.split(' ').map(str::to_owned);
    let (method, target) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    if headers.get("expect").is_some() {
        wire.write(b"HTTP/1.1 100 Continue\r\n\r\n").await?;
    }
    let body = wire.read_body(&headers).await?;
    Ok(Received { method, target, headers, body, at: Instant::now(), connection })
}
