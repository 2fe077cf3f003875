//! A bad network in front of any plain-HTTP upstream: requests get through, and some replies do not.

use std::collections::VecDeque;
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
    /// What happens to each write in turn, over and over.
    cycle: VecDeque<Option<WriteFault>>,
    faulted_writes: usize,
    reads: usize,
    reads_before_first_write: Option<usize>,
    /// Writes to other targets are spared.
    target_prefix: &'static str,
    /// The next request with this text in it loses its reply.
    marker: Option<&'static str>,
    count: usize,
    /// An outage that begins with the next write, or has begun.
    outage: Option<Outage>,
}

#[derive(PartialEq)]
enum Outage {
    Coming,
    Begun,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteFault {
    /// The upstream gets the write only after this long.
    Delay(Duration),
    LoseReply,
    /// The next reply is lost too, which is usually that to the gate's lookup.
    LoseTwoReplies,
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
            cycle: VecDeque::new(),
            faulted_writes: 0,
            reads: 0,
            reads_before_first_write: None,
            target_prefix: "",
            marker: None,
            count: 0,
            outage: None,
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

    pub fn lose_reply_to_next_write_to(&self, target_prefix: &'static str) {
        self.losses.lock().unwrap().target_prefix = target_prefix;
        self.lose_reply_to_next_write();
    }

    /// For a protocol other than HTTP, where requests may follow each other without waiting for replies.
    pub fn lose_reply_to_next_request_with(&self, text: &'static str) {
        self.losses.lock().unwrap().marker = Some(text);
    }

    /// A write is any request but a GET or one of the gate's lookups.
    pub fn fail_next_write(&self, fault: WriteFault) {
        self.losses.lock().unwrap().next_write = Some(fault);
    }

    /// Runs `send`, whose write meets `fault`. Every read after that write gets a 502, so the gate's lookup fails too.
    pub async fn in_outage<T>(&self, fault: WriteFault, send: impl Future<Output = T>) -> T {
        self.fail_next_write(fault);
        self.losses.lock().unwrap().outage = Some(Outage::Coming);
        let result = send.await;
        self.losses.lock().unwrap().outage = None;
        result
    }

    /// Every third write meets the next of `faults`.
    pub fn fail_every_third_write(&self, faults: &[WriteFault]) {
        self.losses.lock().unwrap().cycle = faults.iter().flat_map(|fault| [Some(*fault), None, None]).collect();
    }

    pub fn faulted_writes(&self) -> usize {
        self.losses.lock().unwrap().faulted_writes
    }

    pub fn reads_before_first_write(&self) -> usize {
        self.losses.lock().unwrap().reads_before_first_write.expect("there has been a write")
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
    fn fault_of(&mut self, request: &str) -> Option<WriteFault> {
        let is_read = request.starts_with("GET ") || request.contains("no-cache");
        if is_read {
            self.reads += 1;
        } else {
            self.reads_before_first_write.get_or_insert(self.reads);
        }
        if is_read || !request.split_once(' ').unwrap_or_default().1.starts_with(self.target_prefix) {
            return (self.outage == Some(Outage::Begun)).then_some(WriteFault::BadGateway);
        }
        self.outage = self.outage.take().map(|_| Outage::Begun);
        let in_turn = self.cycle.pop_front().inspect(|fault| self.cycle.push_back(*fault)).flatten();
        self.next_write.take().or(in_turn).inspect(|_| self.faulted_writes += 1)
    }

    fn takes_this_reply(&mut self, fault: Option<WriteFault>) -> bool {
        self.forced += if fault == Some(WriteFault::LoseTwoReplies) { 2 } else { 0 };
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
                        fault = losses.lock().unwrap().fault_of(&String::from_utf8_lossy(&request[..count]));
                        match fault {
                            Some(WriteFault::Delay(delay)) => tokio::time::sleep(delay).await,
                            Some(WriteFault::BadGateway) => return refuse(client).await,
                            Some(WriteFault::LoseReply | WriteFault::LoseTwoReplies) | None => {}
                        }
                    }
                    upstream.write_all(&request[..count]).await?;
                    let is_marked = |text: &mut &str| String::from_utf8_lossy(&request[..count]).contains(*text);
                    if losses.lock().unwrap().marker.take_if(is_marked).is_some() {
                        fault = Some(WriteFault::LoseReply);
                    }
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
