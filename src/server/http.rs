//! Serves the metrics port and the admin port, with the public port's time-outs and a connection limit.
//!
//! At the limit the quietest connection makes way for the new one. Refusing it would let a flood fail the probes.

use std::{
    io,
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::{
    Router,
    body::{Body, HttpBody},
    extract::{ConnectInfo, Request},
    serve::Listener,
};
use futures_util::{StreamExt, stream};
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpListener,
    sync::Notify,
    task::JoinSet,
    time::{Sleep, sleep, timeout},
};

use crate::{
    config::{Config, Limits, SharedConfig, Tls},
    limits::{STEP, Transfer, Transfers},
};

pub const MAX_CONNECTIONS: usize = 64;
/// A new connection has this long to send its request before it can be shed.
const GRACE: Duration = Duration::from_millis(50);
/// Bounds a request's header.
const MAX_BUFFER: usize = 64 << 10;

/// Serves until it is dropped, which also closes its connections.
pub async fn serve(mut listener: TcpListener, router: Router, config: SharedConfig, tls: fn(&Config) -> Option<&Tls>) {
    let (mut connections, transfers) = (JoinSet::new(), Transfers::default());
    loop {
        let (socket, peer) = Listener::accept(&mut listener).await;
        while connections.try_join_next().is_some() {}
        while connections.len() >= MAX_CONNECTIONS {
            transfers.shed(1, |connection| connection.quiet_for() >= GRACE);
            let _ = timeout(GRACE / 4, connections.join_next()).await;
        }
        let (router, limits, transfer) = (router.clone(), config.load().limits.clone(), Arc::new(transfers.begin(1)));
        transfer.hold(1);
        let acceptor = tls(&config.load()).map(Tls::acceptor);
        connections.spawn(async move {
            let serve = async {
                let Some(acceptor) = acceptor else {
                    return serve_connection(socket, peer, router, &limits, &transfer).await;
                };
                if let Ok(Ok(socket)) = timeout(limits.header_timeout.0, crate::tls::accept(acceptor, socket)).await {
                    transfer.advance(STEP);
                    serve_connection(socket, peer, router, &limits, &transfer).await;
                }
            };
            transfer.unless_shed(serve).await;
        });
    }
}

/// `transfer` holds 1 while the gate waits for the client, and 0 while it works on a request.
async fn serve_connection(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    peer: SocketAddr,
    router: Router,
    limits: &Limits,
    transfer: &Arc<Transfer>,
) {
    let (router, first_header, stall_timeout) =
        (TowerToHyperService::new(router), Notify::new(), limits.body_timeout.0);
    let service = service_fn(|request: Request<Incoming>| {
        first_header.notify_one();
        let mut request = request.map(|body| watch_body(Body::new(body), stall_timeout, transfer.clone()));
        request.extensions_mut().insert(ConnectInfo(peer));
        let response = router.call(request);
        async {
            let response = response.await;
            transfer.advance(STEP);
            transfer.hold(1);
            response
        }
    });
    let socket = TimedWrites { socket, stall_timeout, stalled: None, transfer: transfer.clone() };
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits.idle_timeout.0.max(limits.header_timeout.0))
        .max_buf_size(MAX_BUFFER)
        .serve_connection(TokioIo::new(socket), service);
    tokio::select! {
        _ = connection => {}
        Err(_) = timeout(limits.header_timeout.0, first_header.notified()) => {}
    }
}

/// Fails the body if it stalls, and notes when it has all arrived.
fn watch_body(body: Body, stall_timeout: Duration, transfer: Arc<Transfer>) -> Body {
    if body.is_end_stream() {
        transfer.hold(0);
        return body;
    }
    Body::from_stream(stream::try_unfold(
        (body.into_data_stream(), transfer),
        move |(mut chunks, transfer)| async move {
            let Some(chunk) = timeout(stall_timeout, chunks.next()).await?.transpose().map_err(io::Error::other)?
            else {
                transfer.hold(0);
                return io::Result::Ok(None);
            };
            transfer.advance(chunk.len());
            Ok(Some((chunk, (chunks, transfer))))
        },
    ))
}

/// Fails a write that the client leaves unread for too long. hyper has no such time-out.
struct TimedWrites<S> {
    socket: S,
    stall_timeout: Duration,
    stalled: Option<Pin<Box<Sleep>>>,
    transfer: Arc<Transfer>,
}

impl<S: AsyncRead + Unpin> AsyncRead for TimedWrites<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for TimedWrites<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let Self { socket, stall_timeout, stalled, transfer } = &mut *self;
        let Poll::Ready(count) = Pin::new(socket).poll_write(context, bytes)? else {
            ready!(stalled.get_or_insert_with(|| Box::pin(sleep(*stall_timeout))).as_mut().poll(context));
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        };
        *stalled = None;
        transfer.advance(count);
        Poll::Ready(Ok(count))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
