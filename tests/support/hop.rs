//! A bad network in front of any plain-HTTP upstream: requests get through, and some replies do not.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

pub struct Hop {
    address: SocketAddr,
    losses: Arc<Mutex<Losses>>,
    accepting: JoinHandle<()>,
}

struct Losses {
    share: f64,
    random: fastrand::Rng,
    forced: usize,
    next_write: Option<WriteFault>,
    count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteFault {
    /// The upstream gets the write only after this long.
    Delay(Duration),
    LoseReply,
    /// The hop answers 502 itself, and the upstream never hears of the write.
    BadGateway,
}

impl Hop {
    /// Loses `share` (0 to 1) of all replies, picked by a generator with a fixed seed.
    pub async fn start(upstream: SocketAddr, share: f64) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let address = listener.local_addr().unwrap();
        let losses = Arc::new(Mutex::new(Losses {
            share,
            random: fastrand::Rng::with_seed(1),
            forced: 0,
            next_write: None,
            count: 0,
        }));
        let shared = losses.clone();
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (client, _) = listener.accept().await.unwrap();
                connections.spawn(relay(client, upstream, shared.clone()));
            }
        });
        Self { address, losses, accepting }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Loses the next `count` replies, whatever the share.
    pub fn lose_next(&self, count: usize) {
        self.losses.lock().unwrap().forced = count;
    }

    pub fn lose_reply_to_next_write(&self) {
        self.fail_next_write(WriteFault::LoseReply);
    }

    /// A write is any request but a GET or one of the gate's lookups.
    pub fn fail_next_write(&self, fault: WriteFault) {
        self.losses.lock().unwrap().next_write = Some(fault);
    }

    /// Whether the write that was to fail has yet to come.
    pub fn awaits_write(&self) -> bool {
        self.losses.lock().unwrap().next_write.is_some()
    }

    pub fn replies_lost(&self) -> usize {
        self.losses.lock().unwrap().count
    }
}

impl Drop for Hop {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

impl Losses {
    fn takes_this_reply(&mut self, fault: Option<WriteFault>) -> bool {
        let lost = fault == Some(WriteFault::LoseReply) || self.forced > 0 || self.random.f64() < self.share;
        self.forced = self.forced.saturating_sub(1);
        self.count += usize::from(lost);
        lost
    }
}

/// A reply starts with the upstream's first bytes after the client's. By then the upstream has done its work.
async fn relay(mut client: TcpStream, upstream: SocketAddr, losses: Arc<Mutex<Losses>>) -> io::Result<()> {
    let mut upstream = TcpStream::connect(upstream).await?;
    client.set_nodelay(true)?;
    upstream.set_nodelay(true)?;
    let (mut request, mut reply) = (vec![0; 65536], vec![0; 65536]);
    let (mut awaiting_reply, mut fault) = (false, None);
    loop {
        tokio::select! {
            count = client.read(&mut request) => match count? {
                0 => return Ok(()),
                count => {
                    if !std::mem::replace(&mut awaiting_reply, true) {
                        let is_read = request.starts_with(b"GET ") || String::from_utf8_lossy(&request[..count]).contains("no-cache");
                        fault = losses.lock().unwrap().next_write.take_if(|_| !is_read);
                        match fault {
                            Some(WriteFault::Delay(delay)) => tokio::time::sleep(delay).await,
                            Some(WriteFault::BadGateway) => return refuse(client).await,
                            Some(WriteFault::LoseReply) | None => {}
                        }
                    }
                    upstream.write_all(&request[..count]).await?;
                }
            },
            count = upstream.read(&mut reply) => match count? {
                0 => return Ok(()),
                _ if std::mem::take(&mut awaiting_reply) && losses.lock().unwrap().takes_this_reply(fault) => return Ok(()),
                count => client.write_all(&reply[..count]).await?,
            },
        }
    }
}

async fn refuse(mut client: TcpStream) -> io::Result<()> {
    client.write_all(b"HTTP/1.1 502 Bad Gateway\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").await?;
    tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop)
}
