//! Wraps a client's socket for pingora, to do two things that pingora's callbacks cannot:
//!
//! - It refuses an oversized request header, of which pingora would buffer 1 MiB before any callback runs.
//! - It holds a response's header back, and sends it in one packet with the first bytes of the body. The gain is
//!   measured in `docs/performance.md`.

use std::{
    fmt::Debug,
    io,
    os::fd::AsRawFd,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use async_trait::async_trait;
use pingora::protocols::{
    GetProxyDigest, GetSocketDigest, GetTimingDigest, Peek, Shutdown, SocketDigest, Ssl, TimingDigest, UniqueID,
    UniqueIDType, l4, raw_connect::ProxyDigest,
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf},
    net::TcpStream,
};
use tokio_rustls::TlsAcceptor;

use super::listener;

const MAX_HELD_HEADER: usize = 8 << 10;

/// Plain TCP, or TLS over it.
trait Transport: AsyncRead + AsyncWrite + Debug + Unpin + Send + Sync {}

impl<T: AsyncRead + AsyncWrite + Debug + Unpin + Send + Sync> Transport for T {}

#[derive(Debug)]
pub struct ClientSocket {
    stream: Box<dyn Transport>,
    id: UniqueIDType,
    is_refused: bool,
    /// A response's header, which is held back until the next write, flush or read.
    held_header: Vec<u8>,
}

impl ClientSocket {
    /// Waits for the first request header, or `max_bytes` of it. pingora allocates 20 KB as soon as it gets a
    /// connection, which is too much for thousands of silent or slow ones.
    pub async fn wait_for_header(mut socket: TcpStream, max_bytes: usize) -> io::Result<Self> {
        let mut start = Vec::new();
        while is_unfinished_header(&start) && start.len() < max_bytes {
            socket.readable().await?;
            start.reserve(512);
            if socket.read_buf(&mut start).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let mut stream = l4::stream::Stream::from(socket);
        stream.rewind(&start);
        Ok(Self { id: stream.id(), stream: Box::new(stream), is_refused: false, held_header: Vec::new() })
    }

    pub async fn shake_hands(socket: TcpStream, acceptor: TlsAcceptor) -> io::Result<Self> {
        let id = socket.as_raw_fd();
        // A silent connection must not hold the handshake's buffers.
        socket.readable().await?;
        let stream = Box::new(Box::pin(crate::tls::accept(acceptor, socket)).await?);
        Ok(Self { id, stream, is_refused: false, held_header: Vec::new() })
    }

    #[cfg(any(test, fuzzing))]
    pub fn over(stream: tokio::io::DuplexStream) -> Self {
        Self { id: 0, stream: Box::new(stream), is_refused: false, held_header: Vec::new() }
    }

    fn poll_write_held(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        while !self.held_header.is_empty() {
            let count = ready!(Pin::new(&mut self.stream).poll_write(context, &self.held_header))?;
            self.advance(count)?;
        }
        Poll::Ready(Ok(()))
    }

    /// Removes `count` written bytes from the held header, and returns how many of them belonged to the body.
    fn advance(&mut self, count: usize) -> io::Result<usize> {
        let of_held = count.min(self.held_header.len());
        self.held_header = self.held_header.split_off(of_held);
        if count == 0 { Err(io::ErrorKind::WriteZero.into()) } else { Ok(count - of_held) }
    }
}

/// Bytes that cannot begin an HTTP request count as finished, so that pingora refuses them at once.
pub fn is_unfinished_header(start: &[u8]) -> bool {
    let has = |end: &[u8]| memchr::memmem::find(start, end).is_some();
    start.first().is_none_or(u8::is_ascii_alphabetic) && !has(b"\n\r\n") && !has(b"\n\n")
}

impl AsyncRead for ClientSocket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        // Send the held header now, since its body may be slow. If the socket is full, the next write tries again.
        let _ = self.poll_write_held(context);
        if !self.is_refused
            && let Err(response) = listener::check_header_size()
        {
            self.is_refused = true;
            // One write is enough for so few bytes, unless the client reads nothing.
            let _ = Pin::new(&mut self.stream).poll_write(context, &response);
            let _ = Pin::new(&mut self.stream).poll_shutdown(context);
        }
        let before = buffer.filled().len();
        loop {
            ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
            let count = buffer.filled().len() - before;
            if !self.is_refused || count == 0 {
                listener::count_bytes_read(count);
                return Poll::Ready(Ok(()));
            }
            // Discard the rest of the request. Closing with it unread would reset the connection and lose the refusal.
            buffer.set_filled(before);
        }
    }
}

impl AsyncWrite for ClientSocket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if self.held_header.is_empty() && bytes.len() <= MAX_HELD_HEADER && bytes.starts_with(b"HTTP/1.") {
            self.held_header = bytes.to_vec();
            return Poll::Ready(Ok(bytes.len()));
        }
        while !self.held_header.is_empty() {
            let Self { stream, held_header, .. } = &mut *self;
            let count =
                ready!(Pin::new(stream).poll_write_vectored(context, &[held_header, bytes].map(io::IoSlice::new)))?;
            let written = self.advance(count)?;
            if written > 0 {
                return Poll::Ready(Ok(written));
            }
        }
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[io::IoSlice],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_write_held(context))?;
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.poll_write_held(context))?;
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.poll_write_held(context))?;
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[async_trait]
impl Shutdown for ClientSocket {
    async fn shutdown(&mut self) {
        let _ = AsyncWriteExt::shutdown(self).await;
    }
}

impl UniqueID for ClientSocket {
    fn id(&self) -> UniqueIDType {
        self.id
    }
}

impl GetTimingDigest for ClientSocket {
    fn get_timing_digest(&self) -> Vec<Option<TimingDigest>> {
        Vec::new()
    }
}

impl GetProxyDigest for ClientSocket {
    fn get_proxy_digest(&self) -> Option<Arc<ProxyDigest>> {
        None
    }
}

impl GetSocketDigest for ClientSocket {
    fn get_socket_digest(&self) -> Option<Arc<SocketDigest>> {
        None
    }
}

impl Peek for ClientSocket {}

impl Ssl for ClientSocket {}
