//! Accepts connections and hands their requests to pingora.
//!
//! pingora's own server stays up without a listener, sleeps through a shutdown, and has no deadline for a
//! header and no limit on connections.

use std::{
    cell::{Cell, RefCell},
    pin::{Pin, pin},
    sync::Arc,
    time::Duration,
};

use pingora::{
    apps::HttpServerApp,
    protocols::{Stream, http::ServerSession},
    proxy::{HttpProxy, http_proxy},
    server::configuration::ServerConf,
};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    sync::watch,
    time::{Instant, Sleep, sleep_until, timeout_at},
};

use tokio_rustls::TlsAcceptor;

use super::{Proxy, respond, socket::ClientSocket};
use crate::{
    config::{SharedConfig, Size, Tls},
    limits::{Reservation, Slot, Slots},
    problem::{Code, Problem},
    upstream::headers::Client,
};

const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const REFUSAL_TIMEOUT: Duration = Duration::from_millis(200);
const POOLED_CONNECTIONS: usize = 1024;
/// Bounds how often pingora tries another address, or resends a read after a pooled connection has closed.
const MAX_TRIES: usize = 6;
/// This is more than common web servers accept.
const MAX_HEADER_SIZE: usize = 64 << 10;
/// A longer header counts towards `limits.buffered`.
const MAX_SMALL_HEADER: usize = 8 << 10;

tokio::task_local! {
    /// pingora's callbacks run in their connection's task, and have no other way to reach it.
    static CONNECTION: ClientConnection;
}

struct ClientConnection {
    config: SharedConfig,
    client: Client,
    has_header: Cell<bool>,
    /// The count starts again with each request.
    bytes_read: Cell<usize>,
    header_memory: RefCell<Reservation>,
}

impl ClientConnection {
    fn start_next_request(&self) {
        self.has_header.set(false);
        self.bytes_read.set(0);
        self.header_memory.borrow_mut().shrink_to(0);
    }
}

/// Lifts the deadline for the current request's header, and says who the client is.
pub(super) fn header_arrived() -> Client {
    let note = |connection: &ClientConnection| {
        connection.has_header.set(true);
        connection.client.clone()
    };
    CONNECTION.try_with(note).unwrap_or_default()
}

pub(super) fn count_bytes_read(count: usize) {
    let _ = CONNECTION.try_with(|connection| connection.bytes_read.update(|read| read.saturating_add(count)));
}

/// Fails with a whole response if an unfinished header is too large, or if the memory budget has no room for it.
pub(super) fn check_header_size() -> Result<(), Vec<u8>> {
    let check = |connection: &ClientConnection| match connection.bytes_read.get() {
        read if connection.has_header.get() || read < MAX_SMALL_HEADER => Ok(()),
        // pingora's buffer grows by doubling, so reserve twice what has been read.
        read @ ..MAX_HEADER_SIZE => connection.header_memory.borrow_mut().try_resize(2 * read),
        _ => {
            let detail = format!(
                "The request's header is larger than {}. Nothing was sent. Shorten its target or cookies.",
                Size(MAX_HEADER_SIZE)
            );
            Err(Problem::new(Code::HeaderTooLarge, detail))
        }
    };
    let refusal =
        |connection: &ClientConnection| check(connection).map_err(|it| respond::raw(&it, &connection.config.load()));
    CONNECTION.try_with(refusal).unwrap_or(Ok(()))
}

/// Accepts connections until it is dropped. Requests under way go on in their own tasks.
pub async fn serve(listener: TcpListener, proxy: Proxy) {
    let (config, memory) = (proxy.config.clone(), proxy.memory.clone());
    let settings = ServerConf {
        ca_file: proxy.upstream.ca_file(),
        max_retries: MAX_TRIES,
        upstream_keepalive_pool_size: POOLED_CONNECTIONS,
        ..ServerConf::default()
    };
    let app = Arc::new(http_proxy(&Arc::new(settings), proxy));
    let connections = Slots::default();
    loop {
        let accepted = listener.accept().await;
        let (limit, tls) = (config.load().limits.connections, config.load().tls.as_ref().map(Tls::acceptor));
        match accepted {
            Ok((socket, client)) => {
                let Some(slot) = connections.try_take(limit) else {
                    // A handshake costs too much to spend on a refusal.
                    if tls.is_none() {
                        let problem = Problem::overloaded("many connections", "connections", limit);
                        tokio::spawn(refuse_connection(socket, respond::raw(&problem, &config.load())));
                    }
                    continue;
                };
                let state = ClientConnection {
                    client: Client {
                        address: client.ip().to_canonical().to_string().try_into().ok(),
                        is_https: tls.is_some(),
                    },
                    config: config.clone(),
                    has_header: false.into(),
                    bytes_read: 0.into(),
                    header_memory: memory.for_request().into(),
                };
                tokio::spawn(CONNECTION.scope(state, serve_connection(app.clone(), socket, tls, config.clone(), slot)));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn serve_connection(
    app: Arc<HttpProxy<Proxy>>,
    socket: TcpStream,
    tls: Option<TlsAcceptor>,
    config: SharedConfig,
    _slot: Slot,
) {
    let _ = socket.set_nodelay(true);
    let deadline = Instant::now() + config.load().limits.header_timeout.0;
    let opened = match tls {
        Some(acceptor) => timeout_at(deadline, ClientSocket::shake_hands(socket, acceptor)).await,
        None => timeout_at(deadline, ClientSocket::wait_for_header(socket, MAX_SMALL_HEADER)).await,
    };
    let Ok(Ok(socket)) = opened else { return };
    // Boxing delays the allocation of this large future until the connection has sent a header.
    Box::pin(async {
        let (mut stream, mut timer): (Stream, _) = (Box::new(socket), pin!(sleep_until(deadline)));
        // pingora is never told to shut down, since a draining gate goes on serving.
        let (_, shutdown) = watch::channel(false);
        loop {
            let mut session = ServerSession::new_http1(stream);
            // Zero turns off pingora's idle time-out, since `timer` enforces the gate's.
            session.set_keepalive(Some(0));
            let reusable = tokio::select! {
                biased;
                reusable = app.process_new_http(session, &shutdown) => reusable,
                () = header_timeout(timer.as_mut()) => None,
            };
            let Some(reusable) = reusable else { return };
            (stream, _) = reusable.consume();
            CONNECTION.with(ClientConnection::start_next_request);
            timer.as_mut().reset(Instant::now() + config.load().limits.idle_timeout.0);
        }
    })
    .await;
}

/// Completes only if the timer fires before the request's header has arrived.
async fn header_timeout(timer: Pin<&mut Sleep>) {
    timer.await;
    if CONNECTION.with(|connection| connection.has_header.get()) {
        std::future::pending::<()>().await;
    }
}

async fn refuse_connection(mut socket: TcpStream, response: Vec<u8>) {
    let respond = async {
        socket.write_all(&response).await?;
        socket.shutdown().await?;
        // Closing with the request unread would reset the connection and lose the response.
        tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
    };
    let _ = tokio::time::timeout(REFUSAL_TIMEOUT, respond).await;
}
