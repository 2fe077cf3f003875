//! What an operator does to a store that is full of large answers.

use std::{net::SocketAddr, path::Path, time::Instant};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{Gate, Result, cms::Cms, floods};

pub const NAME: &str = "300 stored answers of 1.9 MB";
const TARGET_MB: u64 = 160;
const KEYS: usize = 300;
const ANSWER_SIZE: usize = 1_900_000;

/// What is done, its path, and the least that it must return.
const OPERATIONS: [(&str, &str, usize); 3] = [
    ("listed", "/api/keys?limit=1000", KEYS * 300),
    ("searched", "/api/keys?search=299", 300),
    ("exported", "/api/store/export", KEYS * ANSWER_SIZE),
];

/// One gate does everything, so each figure is its peak so far. A second then starts on the same store.
pub async fn measure(folder: &Path, store: &str) -> Result<()> {
    let cms = Cms::start().await?;
    let mut gate = Gate::start(folder, cms.address, store).await?;
    for alias in 0..KEYS {
        floods::create(gate.proxy, alias, ANSWER_SIZE).await?;
    }
    println!("{:4} MB  {NAME}: created one by one", gate.peak_bytes()? / 1_000_000);
    operate(&gate, "").await?;
    gate.process.kill().await?;
    operate(&Gate::start(folder, cms.address, store).await?, " after a restart").await?;
    println!("the target for these is under {TARGET_MB} MB");
    Ok(())
}

async fn operate(gate: &Gate, when: &str) -> Result<()> {
    for (operation, path, least) in OPERATIONS {
        let (started, size) = (Instant::now(), download(gate.admin, path).await?);
        if size < least as u64 {
            return Err(format!("{path} returned only {size} bytes").into());
        }
        println!("{:4} MB  {NAME}: {operation}{when} ({:.1?})", gate.peak_bytes()? / 1_000_000, started.elapsed());
    }
    Ok(())
}

/// Returns the size of the response.
async fn download(admin: SocketAddr, path: &str) -> Result<u64> {
    let (mut socket, mut status) = (TcpStream::connect(admin).await?, [0; 12]);
    socket.write_all(format!("GET {path} HTTP/1.1\r\nHost: {admin}\r\nConnection: close\r\n\r\n").as_bytes()).await?;
    socket.read_exact(&mut status).await?;
    if !status.ends_with(b"200") {
        return Err(format!("{path} got {}", String::from_utf8_lossy(&status)).into());
    }
    Ok(tokio::io::copy(&mut socket, &mut tokio::io::sink()).await?)
}
