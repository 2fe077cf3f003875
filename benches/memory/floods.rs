//! What the clients do to the gate.

use std::{cell::Cell, io::Write, net::SocketAddr, time::Duration};

use flate2::{Compression, write::GzEncoder};
use futures_util::future::{join_all, try_join_all};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::sleep,
};

use crate::{Result, cms::Cms};

const MIB: usize = 1 << 20;
const BODY_LIMIT: usize = 16 * MIB;
const BODIES: usize = 500;
const CONNECTIONS: usize = 5000;
const TEXT: (&str, &str, &str) = (r#"{"text":""#, "x", r#""}"#);
const MEMBERS: (&str, &str, &str) = ("{", r#""":{},"#, r#""":0}"#);

#[derive(Clone, Copy)]
pub enum Flood {
    /// A path, and a body at the size limit: its beginning, what is repeated, and its end.
    Bodies(&'static str, (&'static str, &'static str, &'static str)),
    Compressed,
    Answers(usize),
    UnreadReplays,
    /// What each connection sends at once, how much padding follows, and what it then sends each second.
    Connections(&'static str, usize, &'static str),
    Upload,
    Together,
}

/// `None` for a connection that ended without an answer.
type Status = Option<u16>;

const DRIPPING_BODIES: Flood =
    Flood::Connections("POST /plain?alias=a HTTP/1.1\r\nHost: a\r\nContent-Length: 16000000\r\n\r\n", 0, "x");

impl Flood {
    pub const ALL: [(&str, Self); 15] = [
        ("500 bodies of 16 MiB, text", Self::Bodies("/plain", TEXT)),
        ("500 bodies of 16 MiB, stamped", Self::Bodies("/stamped", TEXT)),
        ("500 bodies of 16 MiB, millions of members", Self::Bodies("/plain", MEMBERS)),
        ("500 bodies of 16 MiB, escaped text", Self::Bodies("/plain", (TEXT.0, r"a line of text\n", TEXT.2))),
        ("500 bodies of 16 MiB, compressed", Self::Compressed),
        ("500 answers of 4 MiB", Self::Answers(4 * MIB)),
        ("500 answers of 1.9 MB, stored", Self::Answers(1_900_000)),
        ("500 answers of 400 KiB, stored", Self::Answers(400 << 10)),
        ("500 replays of 2 MiB, unread", Self::UnreadReplays),
        ("5,000 connections, idle", Self::Connections("", 0, "")),
        ("5,000 connections, dripping headers", Self::Connections("GET /", 0, "x")),
        ("5,000 connections, with 60 KB of an unfinished header", Self::Connections("GET /", 60_000, "")),
        ("5,000 connections, dripping bodies", DRIPPING_BODIES),
        ("1 GiB unguarded upload", Self::Upload),
        ("together: the text bodies, the dripping headers and the upload", Self::Together),
    ];

    pub async fn run(self, gate: SocketAddr, cms: &Cms) -> Result<Vec<Status>> {
        match self {
            Self::Bodies(path, shape) => Ok(pile_up(gate, cms, path, "", &at_the_limit(shape)).await),
            Self::Compressed => {
                let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
                encoder.write_all(&at_the_limit(TEXT))?;
                Ok(pile_up(gate, cms, "/plain", "Content-Encoding: gzip\r\n", &encoder.finish()?).await)
            }
            Self::Answers(size) => Ok(pile_up(gate, cms, "/plain", &answer_size(size), b"{}").await),
            Self::UnreadReplays => {
                exchange(gate, &head("/plain?alias=a", &answer_size(2 * MIB), 0), b"", 0).await;
                hold_open(gate, BODIES, head("/plain?alias=a", "", 0).as_bytes(), b"").await
            }
            Self::Connections(opening, padding, drip) => {
                hold_open(gate, CONNECTIONS, (opening.to_owned() + &"x".repeat(padding)).as_bytes(), drip.as_bytes())
                    .await
            }
            Self::Upload => Ok(vec![exchange(gate, &head("/media", "", 1024 * MIB), &vec![0; MIB], 1024).await]),
            Self::Together => {
                let floods = [Self::Connections("GET /", 0, "x"), Self::Bodies("/plain", TEXT), Self::Upload];
                Ok(try_join_all(floods.map(|flood| Box::pin(flood.run(gate, cms)))).await?.concat())
            }
        }
    }
}

/// A create and its repeat both succeed, and the CMS gets one request.
pub async fn serves_normally(gate: SocketAddr, cms: &Cms) -> Result<()> {
    let (before, mut successes) = (cms.received(), 0);
    for _ in 0..20 {
        match exchange(gate, &head("/plain?alias=afterwards", "", 2), b"{}", 1).await {
            Some(201) => successes += 1,
            _ => sleep(Duration::from_secs(1)).await,
        }
        if successes == 2 && cms.received() == before + 1 {
            return Ok(());
        }
    }
    Err("the gate did not serve normally afterwards".into())
}

pub async fn create(gate: SocketAddr, alias: usize, size: usize) -> Result<()> {
    match exchange(gate, &head(&format!("/plain?alias={alias}"), &answer_size(size), 2), b"{}", 1).await {
        Some(201) => Ok(()),
        status => Err(format!("a create got {status:?}").into()),
    }
}

fn at_the_limit((beginning, repeated, end): (&str, &str, &str)) -> Vec<u8> {
    let count = (BODY_LIMIT - beginning.len() - end.len()) / repeated.len();
    [beginning, &repeated.repeat(count), end].concat().into()
}

/// The CMS answers only once each request has reached it or been refused, which is the worst case.
async fn pile_up(gate: SocketAddr, cms: &Cms, path: &str, headers: &str, body: &[u8]) -> Vec<Status> {
    cms.is_answering.send_replace(false);
    let ended = Cell::new(0);
    let client = async |number| {
        let status = exchange(gate, &head(&format!("{path}?alias={number}"), headers, body.len()), body, 1).await;
        ended.update(|ended| ended + 1);
        status
    };
    let release = async {
        while ended.get() + cms.received() < BODIES {
            sleep(Duration::from_millis(50)).await;
        }
        cms.is_answering.send_replace(true);
    };
    tokio::join!(join_all((0..BODIES).map(client)), release).0
}

/// Keeps them open for less than `limits.header_timeout`, and reads nothing until the end.
async fn hold_open(gate: SocketAddr, count: usize, opening: &[u8], drip: &[u8]) -> Result<Vec<Status>> {
    let mut sockets = try_join_all((0..count).map(|_| TcpStream::connect(gate))).await?;
    for bytes in [opening].into_iter().chain([drip; 5]) {
        join_all(sockets.iter_mut().map(|socket| socket.write_all(bytes))).await;
        sleep(Duration::from_secs(1)).await;
    }
    let status = |socket: &TcpStream| {
        let mut start = [0; 12];
        socket.try_read(&mut start).ok()?;
        str::from_utf8(&start[9..]).ok()?.parse().ok()
    };
    Ok(sockets.iter().map(status).collect())
}

/// Sends `body` so many `times`, and stops as soon as there is an answer.
async fn exchange(gate: SocketAddr, head: &str, body: &[u8], times: usize) -> Status {
    let (reader, mut writer) = TcpStream::connect(gate).await.ok()?.into_split();
    let write = async {
        for bytes in [head.as_bytes()].into_iter().chain(std::iter::repeat_n(body, times)) {
            if writer.write_all(bytes).await.is_err() {
                break;
            }
        }
        std::future::pending().await
    };
    let read = async {
        let (mut reader, mut head) = (BufReader::with_capacity(64 << 10, reader), String::new());
        while reader.read_line(&mut head).await.ok()? > 2 {}
        let length =
            head.to_lowercase().lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())?;
        let arrived = tokio::io::copy_buf(&mut reader.take(length), &mut tokio::io::sink()).await.ok()?;
        head.get(9..12)?.parse().ok().filter(|_| arrived == length)
    };
    tokio::select! {
        status = read => status,
        never = write => never,
    }
}

fn head(target: &str, headers: &str, length: usize) -> String {
    format!("POST {target} HTTP/1.1\r\nHost: a\r\n{headers}Content-Length: {length}\r\n\r\n")
}

fn answer_size(size: usize) -> String {
    format!("X-Answer-Size: {size}\r\n")
}
