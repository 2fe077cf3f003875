//! Throughput and CPU beside nginx and HAProxy, of a plain route and of a preset.

use crate::{
    chart,
    client::Client,
    content::{SMALL, stored_article},
    load::{Contender, Runs, Work, compare},
    servers::{Logs, POSTS_ROUTE, Server},
};

/// How many different creates are replayed, and their size. One repeated body would stay in the processor's caches.
pub const SMALL_REPLAYS: (usize, usize) = (2000, SMALL);
const LARGE_REPLAYS: (usize, usize) = (300, 60_000);
const FROM_BACKEND: (&str, &str) = ("from", "backend");
const CREATED: (&str, &str) = ("oncegate-outcome", "created");
pub const REPLAYED: (&str, &str) = ("oncegate-outcome", "replayed");

type Gates = Vec<(&'static str, Server)>;

pub fn run() {
    let backend = Server::backend();
    println!("Idle memory: {:.1} MB", idle_memory(&backend));
    let gates = || each_binary(&format!("log: {{ requests: false }}\n{}\n{POSTS_ROUTE}", backend.as_upstream()));
    let rows = [
        ("Pass-through GET", pass_through(&backend, gates())),
        ("Replays of 2 KB creates", replays("Replays of 2 KB", &backend, Logs::Off, gates(), SMALL_REPLAYS)),
        ("Replays of 60 KB creates", replays("Replays of 60 KB", &backend, Logs::Off, gates(), LARGE_REPLAYS)),
        ("Creates, 64 clients", creates("Creates", &backend, Logs::Off, gates())),
    ];
    if let Some(file) = std::env::var_os("BENCH_CHART") {
        let bars = rows.map(|(title, runs)| (title, runs[1].per_second.over(&runs[0].per_second)));
        std::fs::write(file, chart::svg(&bars)).unwrap();
    }
}

/// The `wordpress` preset as it comes, with a log line for each request. nginx writes its access log too.
pub fn run_preset() {
    let backend = Server::backend();
    let gates = || each_binary(&Server::wordpress_preset(backend.port));
    replays("The preset: replays", &backend, Logs::On, gates(), SMALL_REPLAYS);
    creates("The preset: creates", &backend, Logs::On, gates());
}

/// The gate, and with `BENCH_BASELINE` another build of it, so that a change can be judged in the same rounds.
fn each_binary(yaml: &str) -> Gates {
    let baseline = std::env::var("BENCH_BASELINE").ok().map(|binary| ("baseline", Server::pinned_gate(&binary, yaml)));
    [("oncegate", Server::pinned_gate(&Server::binary(), yaml))].into_iter().chain(baseline).collect()
}

fn pass_through(backend: &Server, gates: Gates) -> Vec<Runs> {
    let mut servers = vec![("nginx", Server::nginx_pooled(backend))];
    servers.extend(gates);
    servers.push(("HAProxy", Server::haproxy(backend)));
    compare("Pass-through GET", &contenders(&servers, Work::Get, FROM_BACKEND))
}

pub fn replays(title: &str, backend: &Server, logs: Logs, gates: Gates, (count, size): (usize, usize)) -> Vec<Runs> {
    let (nginx, work) = ([("nginx", Server::nginx_cache(backend, size, logs))], Work::Replay { count, size });
    for (_, server) in nginx.iter().chain(&gates) {
        let mut client = Client::to(server.port);
        for number in 1..=count {
            client.create(&stored_article(number, count, size), "");
        }
    }
    compare(title, &[contenders(&nginx, work, ("cache", "HIT")), contenders(&gates, work, REPLAYED)].concat())
}

pub fn creates(title: &str, backend: &Server, logs: Logs, gates: Gates) -> Vec<Runs> {
    let nginx = [("nginx", Server::nginx_unpooled(backend, logs))];
    let all = [contenders(&nginx, Work::Create, FROM_BACKEND), contenders(&gates, Work::Create, CREATED)].concat();
    compare(title, &all)
}

fn contenders<'a>(servers: &'a [(&str, Server)], work: Work, header: (&'a str, &'a str)) -> Vec<Contender<'a>> {
    servers.iter().map(|(name, server)| Contender { name, server, work, header }).collect()
}

fn idle_memory(backend: &Server) -> f64 {
    let gate = Server::gate(backend);
    Client::to(gate.port).create(&stored_article(1, 1, SMALL), "");
    std::thread::sleep(std::time::Duration::from_secs(2));
    gate.resident_megabytes()
}
