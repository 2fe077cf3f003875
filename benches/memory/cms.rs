//! A CMS that discards what it is sent, and can keep its answers back so that requests pile up in the gate.

use std::{
    net::SocketAddr,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpSocket, TcpStream},
    sync::watch,
};

use crate::Result;

#[derive(Clone)]
pub struct Cms {
    pub address: SocketAddr,
    pub is_answering: watch::Sender<bool>,
    received: Arc<AtomicUsize>,
}

impl Cms {
    pub async fn start() -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let cms =
            Self { address: socket.local_addr()?, is_answering: watch::Sender::new(true), received: Arc::default() };
        tokio::spawn(cms.clone().accept(socket.listen(4096)?));
        Ok(cms)
    }

    /// How many requests have arrived whole.
    pub fn received(&self) -> usize {
        self.received.load(Relaxed)
    }

    async fn accept(self, listener: TcpListener) {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(self.clone().answer(socket));
        }
    }

    /// The request's `X-Answer-Size` says how long the answer is.
    async fn answer(self, socket: TcpStream) -> Result<()> {
        let (mut socket, mut head) = (BufReader::with_capacity(64 << 10, socket), String::new());
        while socket.read_line(&mut head).await? > 2 {}
        let head = head.to_lowercase();
        let number = |name| head.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap_or(0);
        let length = number("content-length:");
        if tokio::io::copy_buf(&mut (&mut socket).take(length), &mut tokio::io::sink()).await? < length {
            return Ok(());
        }
        self.received.fetch_add(1, Relaxed);
        self.is_answering.subscribe().wait_for(|is_answering| *is_answering).await?;

        let size = number("x-answer-size:") as usize;
        let head = format!("HTTP/1.1 201 Created\r\nConnection: close\r\nContent-Length: {size}\r\n\r\n");
        socket.write_all(head.as_bytes()).await?;
        // Random letters, since the store would compress any pattern to nothing.
        static TEXT: LazyLock<Vec<u8>> =
            LazyLock::new(|| (0..4 << 20).map(|_| fastrand::alphanumeric() as u8).collect());
        socket.write_all(&TEXT[..size]).await?;
        Ok(())
    }
}
