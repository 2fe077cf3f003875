//! Each store beside nginx, and the space that a key takes in PostgreSQL and in Valkey.
//!
//! The database servers are not pinned, so they take their time from both the gate and the load.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    process::Command,
};

use crate::{
    proxies::{SMALL_REPLAYS, creates, replays},
    scale::{FILLERS, fill, small_articles},
    servers::{Logs, POSTS_ROUTE, Server},
};

const KEYS_FOR_SIZE: usize = 20_000;

pub fn run() {
    let url = |name| std::env::var(name).expect("run `.ci/postgres.sh .ci/redis.sh valkey benches/run.sh stores`");
    let (backend, postgres, redis) = (Server::backend(), url("ONCEGATE_TEST_POSTGRES"), url("ONCEGATE_TEST_REDIS"));
    let stores = [
        ("sled", "sled: oncegate-data".to_owned()),
        ("PostgreSQL", format!("postgres: '{postgres}'")),
        ("Valkey", format!("redis: '{redis}'")),
    ];
    let gate = |store| Server::gate_with(&format!("{}\nstore: {{ {store} }}\n{POSTS_ROUTE}", backend.as_upstream()));
    print_size("PostgreSQL", &gate(&stores[1].1), || database_bytes(&postgres));
    print_size("Valkey", &gate(&stores[2].1), || used_memory(&redis));

    let gates = || stores.iter().map(|(name, store)| (*name, gate(store))).collect();
    replays("Each store: replays", &backend, Logs::Off, gates(), SMALL_REPLAYS);
    creates("Each store: creates", &backend, Logs::Off, gates());
}

fn print_size(store: &str, gate: &Server, bytes: impl Fn() -> f64) {
    let before = bytes();
    fill(gate, &small_articles(), KEYS_FOR_SIZE, FILLERS);
    println!("{store} takes {:.1} KB for each key.", (bytes() - before) / KEYS_FOR_SIZE as f64 / 1000.0);
}

fn database_bytes(url: &str) -> f64 {
    let size = Command::new("psql").args([url, "-Atc", "SELECT pg_database_size(current_database())"]).output();
    String::from_utf8_lossy(&size.unwrap().stdout).trim().parse().unwrap()
}

fn used_memory(url: &str) -> f64 {
    let mut server = TcpStream::connect(url.trim_start_matches("redis://")).unwrap();
    server.write_all(b"INFO memory\r\n").unwrap();
    BufReader::new(server).lines().find_map(|line| line.unwrap().strip_prefix("used_memory:")?.parse().ok()).unwrap()
}
