//! A client that never retries or follows a redirect, and can stall or hang up at any byte.

use std::io;
use std::net::SocketAddr;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::wire::Wire;
use super::{Authority, Request, Response, within_patience};

impl Request {
    /// One exchange on a fresh connection.
    pub async fn send(&self, address: SocketAddr) -> Response {
        let outcome = self.try_send(address).await;
        outcome.unwrap_or_else(|error| panic!("{} {} got no answer: {error}", self.method, self.target))
    }

    pub async fn try_send(&self, address: SocketAddr) -> io::Result<Response> {
        let mut connection = Connection::try_open(address).await?;
        connection.start(self).await;
        connection.try_response().await
    }
}

/// Dropping it hangs up by FIN.
pub struct Connection {
    address: SocketAddr,
    wire: Wire,
    sent_head_request: bool,
}

impl Connection {
    pub async fn open(address: SocketAddr) -> Self {
        Self::try_open(address).await.unwrap_or_else(|error| panic!("cannot connect to {address}: {error}"))
    }

    pub async fn try_open(address: SocketAddr) -> io::Result<Self> {
        Ok(Self { address, wire: Wire::new(TcpStream::connect(address).await?), sent_head_request: false })
    }

    pub async fn open_https(address: SocketAddr, trusted: &Authority) -> io::Result<Self> {
        let stream = trusted.connector().connect("localhost".try_into().unwrap(), TcpStream::connect(address).await?);
        Ok(Self { address, wire: Wire::new(stream.await?), sent_head_request: false })
    }

    pub async fn send(&mut self, request: Request) -> Response {
        self.start(&request).await;
        self.response().await
    }

    /// Writes the whole request and leaves the answer unread.
    pub async fn start(&mut self, request: &Request) {
        self.sent_head_request = request.method == "HEAD";
        self.write(&[request.head_bytes(self.address), request.body_bytes()].concat()).await;
    }

    /// A failed write is not an error: the peer may have answered early, and the next read tells.
    pub async fn write(&mut self, bytes: &[u8]) {
        within_patience("the peer to read", self.wire.write(bytes)).await.ok();
    }

    /// The next response, which may be an interim one such as `100 Continue`.
    pub async fn response(&mut self) -> Response {
        self.try_response().await.expect("a whole response")
    }

    pub async fn try_response(&mut self) -> io::Result<Response> {
        within_patience("a response", async {
            let (status_line, headers) = self.wire.read_head().await?;
            let status = status_line.split(' ').nth(1).unwrap_or_default().parse().map_err(io::Error::other)?;
            let body = match status {
                100..200 | 204 | 304 => Vec::new(),
                _ if self.sent_head_request => Vec::new(),
                _ if headers.has_framing() => self.wire.read_body(&headers).await?,
                _ => self.wire.read_rest().await,
            };
            Ok(Response { status, headers, body })
        })
        .await
    }

    pub async fn read_bytes(&mut self, count: usize) -> Vec<u8> {
        within_patience("bytes", self.wire.read_bytes(count)).await.expect("the connection stays open")
    }

    /// Sends FIN, and keeps listening.
    pub async fn finish_sending(&mut self) {
        self.wire.0.shutdown().await.ok();
    }

    /// Waits for the peer to close, and returns what it sent first.
    pub async fn closed(mut self) -> Vec<u8> {
        within_patience("the peer to close", self.wire.read_rest()).await
    }

    /// Hangs up by RST.
    pub fn reset(self) {
        self.wire.reset();
    }
}
