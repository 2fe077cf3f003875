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

use http::HeaderValue;
use pingora::{
    apps::HttpServerApp,
    protocols::{Stream, http::ServerSession},
    proxy::{HttpProxy, http_proxy},
    server::{ShutdownWatch, configuration::ServerConf},
};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    sync::watch,
    time::{Instant, Sleep, sleep_until, timeout_at},
};

use super::{Proxy, respond, socket::Socket};
use crate::{
    config::{SharedConfig, Size},
    limits::{Reservation, Slot, Slots},
    problem::{Code, Problem},
};

const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const POOLED_CONNECTIONS: usize = 1024;
/// For a read on pooled connections that turn out closed, and for trying the upstream's other addresses.
const MOST_TRIES: usize = 6;
/// Above what common web servers take.
const LARGEST_HEADER: usize = 64 << 10;
/// A longer header counts towards `limits.buffered`.
const ORDINARY_HEADER: usize = 8 << 10;

tokio::task_local! {
    /// pingora's callbacks run in their connection's task, and have no other way to reach it.
    static CONNECTION: Connection;
}

struct Connection {
    client: Option<HeaderValue>,
    config: SharedConfig,
    has_header: Cell<bool>,
    /// Since the current request began.
    bytes_read: Cell<usize>,
    header_memory: RefCell<Reservation>,
}

impl Connection {
    fn await_header(&self) {
        self.has_header.set(false);
        self.bytes_read.set(0);
        self.header_memory.borrow_mut().shrink_to(0);
    }
}

/// Lifts the deadline for the current request's header, and returns the client's address.
pub(super) fn header_arrived() -> Option<HeaderValue> {
    let note = |connection: &Connection| {
        connection.has_header.set(true);
        connection.client.clone()
    };
    CONNECTION.try_with(note).ok().flatten()
}

pub(super) fn note_read(count: usize) {
    let _ = CONNECTION.try_with(|connection| connection.bytes_read.update(|read| read.saturating_add(count)));
}

/// Fails if an unfinished header has no room to grow.
pub(super) fn may_read_more() -> Result<(), Problem> {
    let check = |connection: &Connection| match connection.bytes_read.get() {
        read if connection.has_header.get() || read < ORDINARY_HEADER => Ok(()),
        // pingora's buffer doubles.
        read @ ..LARGEST_HEADER => {
            connection.header_memory.borrow_mut().try_resize(2 * read, &connection.config.load().limits)
        }
        _ => {
            let detail = format!(
                "The request's header is larger than {}. Nothing was sent. Shorten its target or cookies.",
                Size(LARGEST_HEADER)
            );
            Err(Problem::new(Code::HeaderTooLarge, detail))
        }
    };
    CONNECTION.try_with(check).unwrap_or(Ok(()))
}

/// Serves until draining starts. Requests under way go on in their own tasks.
pub async fn serve(listener: TcpListener, proxy: Proxy) {
    let (config, draining, memory) = (proxy.config.clone(), proxy.draining.clone(), proxy.memory.clone());
    let settings = ServerConf {
        ca_file: proxy.upstream.ca_file(),
        max_retries: MOST_TRIES,
        upstream_keepalive_pool_size: POOLED_CONNECTIONS,
        ..ServerConf::default()
    };
    let app = Arc::new(http_proxy(&Arc::new(settings), proxy));
    let (shut_down, shutdown) = watch::channel(false);
    let connections = Slots::default();
    while let Some(accepted) = draining.run_until_cancelled(listener.accept()).await {
        let limit = config.load().limits.connections;
        match accepted {
            Ok((socket, client)) => {
                let Some(slot) = connections.try_take(limit) else {
                    tokio::spawn(turn_away(socket, Problem::overloaded("many connections", "connections", limit)));
                    continue;
                };
                let state = Connection {
                    client: client.ip().to_canonical().to_string().try_into().ok(),
                    config: config.clone(),
                    has_header: false.into(),
                    bytes_read: 0.into(),
                    header_memory: memory.for_request().into(),
                };
                tokio::spawn(
                    CONNECTION.scope(state, connection(app.clone(), socket, config.clone(), shutdown.clone(), slot)),
                );
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    shut_down.send_replace(true);
    app.http_cleanup().await;
}

async fn connection(
    app: Arc<HttpProxy<Proxy>>,
    socket: TcpStream,
    config: SharedConfig,
    mut shutdown: ShutdownWatch,
    _slot: Slot,
) {
    let _ = socket.set_nodelay(true);
    let deadline = Instant::now() + config.load().limits.header_timeout.0;
    let opened = tokio::select! {
        biased;
        opened = timeout_at(deadline, Socket::with_header(socket, ORDINARY_HEADER)) => opened,
        _ = shutdown.changed() => return,
    };
    let Ok(Ok(socket)) = opened else { return };
    // Boxed, so that a connection has no room for a request until it has one.
    Box::pin(async {
        let (mut stream, mut timer): (Stream, _) = (Box::new(socket), pin!(sleep_until(deadline)));
        loop {
            let mut session = ServerSession::new_http1(stream);
            // Zero is no time-out of pingora's own.
            session.set_keepalive(Some(0));
            let reusable = tokio::select! {
                biased;
                reusable = app.process_new_http(session, &shutdown) => reusable,
                () = header_overdue(timer.as_mut()) => None,
            };
            let Some(reusable) = reusable else { return };
            (stream, _) = reusable.consume();
            CONNECTION.with(Connection::await_header);
            timer.as_mut().reset(Instant::now() + config.load().limits.idle_timeout.0);
        }
    })
    .await;
}

async fn header_overdue(timer: Pin<&mut Sleep>) {
    timer.await;
    if CONNECTION.with(|connection| connection.has_header.get()) {
        std::future::pending::<()>().await;
    }
}

async fn turn_away(mut socket: TcpStream, problem: Problem) {
    let answer = async {
        socket.write_all(&respond::raw(&problem)).await?;
        socket.shutdown().await?;
        // Closing with the request unread would reset the connection, and the answer with it.
        tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
    };
    let _ = tokio::time::timeout(ACCEPT_PAUSE * 4, answer).await;
}
