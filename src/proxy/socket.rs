//! A client's socket, as pingora gets it. It refuses an outsize header, of which pingora would buffer 1 MiB for each
//! connection before any of its callbacks runs. And it sends a response's header in one packet with its first bytes.

use std::{
    io,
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

use super::{listener, respond};

const LARGEST_HELD: usize = 8 << 10;

#[derive(Debug)]
pub struct Socket {
    stream: l4::stream::Stream,
    is_refused: bool,
    /// A response's header, until the next write, flush or read.
    held: Vec<u8>,
}

impl Socket {
    /// Waits for the first header, or `enough` of it. pingora takes 20 KB for a connection from the start,
    /// which thousands of silent or dripping ones would not be worth.
    pub async fn with_header(mut socket: TcpStream, enough: usize) -> io::Result<Self> {
        let mut start = Vec::new();
        while is_unfinished_header(&start) && start.len() < enough {
            socket.readable().await?;
            start.reserve(512);
            if socket.read_buf(&mut start).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let mut stream = l4::stream::Stream::from(socket);
        stream.rewind(&start);
        Ok(Self { stream, is_refused: false, held: Vec::new() })
    }

    fn poll_release(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        while !self.held.is_empty() {
            let count = ready!(Pin::new(&mut self.stream).poll_write(context, &self.held))?;
            self.sent(count)?;
        }
        Poll::Ready(Ok(()))
    }

    /// Returns how many of the `count` bytes came after the held ones.
    fn sent(&mut self, count: usize) -> io::Result<usize> {
        let of_held = count.min(self.held.len());
        self.held = self.held.split_off(of_held);
        if count == 0 { Err(io::ErrorKind::WriteZero.into()) } else { Ok(count - of_held) }
    }
}

/// What is not HTTP at all goes to pingora at once, to be refused.
fn is_unfinished_header(start: &[u8]) -> bool {
    let has = |end: &[u8]| memchr::memmem::find(start, end).is_some();
    start.first().is_none_or(u8::is_ascii_alphabetic) && !has(b"\n\r\n") && !has(b"\n\n")
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        // The body may be long in coming. If the client takes nothing now, the next write tries again.
        let _ = self.poll_release(context);
        if !self.is_refused
            && let Err(problem) = listener::may_read_more()
        {
            self.is_refused = true;
            // One try: only a client that reads nothing has no room for so little.
            let _ = Pin::new(&mut self.stream).poll_write(context, &respond::raw(&problem));
            let _ = Pin::new(&mut self.stream).poll_shutdown(context);
        }
        let before = buffer.filled().len();
        loop {
            ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
            let count = buffer.filled().len() - before;
            if !self.is_refused || count == 0 {
                listener::note_read(count);
                return Poll::Ready(Ok(()));
            }
            // Closing with the rest unread would reset the connection, and the answer with it.
            buffer.set_filled(before);
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if self.held.is_empty() && bytes.len() <= LARGEST_HELD && bytes.starts_with(b"HTTP/1.") {
            self.held = bytes.to_vec();
            return Poll::Ready(Ok(bytes.len()));
        }
        while !self.held.is_empty() {
            let Self { stream, held, .. } = &mut *self;
            let count = ready!(Pin::new(stream).poll_write_vectored(context, &[held, bytes].map(io::IoSlice::new)))?;
            if let written @ 1.. = self.sent(count)? {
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
        ready!(self.poll_release(context))?;
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.poll_release(context))?;
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.poll_release(context))?;
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[async_trait]
impl Shutdown for Socket {
    async fn shutdown(&mut self) {
        let _ = AsyncWriteExt::shutdown(self).await;
    }
}

impl UniqueID for Socket {
    fn id(&self) -> UniqueIDType {
        self.stream.id()
    }
}

impl GetTimingDigest for Socket {
    fn get_timing_digest(&self) -> Vec<Option<TimingDigest>> {
        Vec::new()
    }
}

impl GetProxyDigest for Socket {
    fn get_proxy_digest(&self) -> Option<Arc<ProxyDigest>> {
        None
    }
}

impl GetSocketDigest for Socket {
    fn get_socket_digest(&self) -> Option<Arc<SocketDigest>> {
        None
    }
}

impl Peek for Socket {}

impl Ssl for Socket {}
