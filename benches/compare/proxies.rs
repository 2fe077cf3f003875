//! Throughput and CPU beside nginx and HAProxy.

use crate::{
    article, chart,
    client::Client,
    load::{Contender, Work, compare},
    servers::{ARTICLES, Server},
};

/// How many different creates are replayed, and their size. One repeated body would stay in the processor's caches.
const REPLAYS: [(usize, usize); 2] = [(2000, 2000), (300, 60_000)];
const FROM_BACKEND: (&str, &str) = ("from", "backend");
const CREATED: (&str, &str) = ("oncegate-outcome", "created");
pub const REPLAYED: (&str, &str) = ("oncegate-outcome", "replayed");

pub fn run() {
    let backend = Server::backend();
    println!("Idle memory: {:.1} MB", idle_memory(&backend));
    let (nginx, haproxy, gate) = (Server::nginx_pooled(&backend), Server::haproxy(&backend), Server::gate(&backend));
    let passing = [("nginx", &nginx), ("oncegate", &gate), ("HAProxy", &haproxy)];
    let passing = passing.map(|(name, server)| Contender { name, server, work: Work::Get, header: FROM_BACKEND });
    let mut rows = vec![("Pass-through GET".to_owned(), compare("Pass-through GET", &passing))];

    for (count, size) in REPLAYS {
        let (nginx, gate) = (Server::nginx_cache(&backend, size), Server::gate(&backend));
        store_articles(&nginx, count, size);
        store_articles(&gate, count, size);
        let work = Work::Replay { count, size };
        let replaying = [
            Contender { name: "nginx", server: &nginx, work, header: ("cache", "HIT") },
            Contender { name: "oncegate", server: &gate, work, header: REPLAYED },
        ];
        let title = format!("Replays of {} KB creates", size / 1000);
        let runs = compare(&title, &replaying);
        rows.push((title, runs));
    }

    let (nginx, gate) = (Server::nginx_unpooled(&backend), Server::gate(&backend));
    let creating = [
        Contender { name: "nginx", server: &nginx, work: Work::Create, header: FROM_BACKEND },
        Contender { name: "oncegate", server: &gate, work: Work::Create, header: CREATED },
    ];
    rows.push(("Creates, 64 clients".to_owned(), compare("Creates, 64 clients", &creating)));

    if let Some(file) = std::env::var_os("BENCH_CHART") {
        let bars: Vec<_> =
            rows.iter().map(|(title, runs)| (title.as_str(), runs[1].per_second.over(&runs[0].per_second))).collect();
        std::fs::write(file, chart::svg(&bars)).unwrap();
    }
}

/// Makes the creates that `Work::Replay` repeats.
fn store_articles(server: &Server, count: usize, size: usize) {
    let mut client = Client::to(server.port);
    for number in 1..=count {
        client.create(&article(&format!("stored-{number}"), size), "");
    }
}

/// One gate on PostgreSQL, which is not pinned.
pub fn run_postgres() {
    let url = std::env::var("ONCEGATE_TEST_POSTGRES").expect("run `.ci/postgres.sh benches/run.sh postgres`");
    let backend = Server::backend();
    let gate = Server::gate_with(&format!(
        "upstream: {{ url: 'http://127.0.0.1:{}' }}\nstore: {{ postgres: '{url}' }}\n{ARTICLES}",
        backend.port
    ));
    let (count, size) = REPLAYS[0];
    store_articles(&gate, count, size);
    compare(
        "PostgreSQL: creates, 64 clients",
        &[Contender { name: "oncegate", server: &gate, work: Work::Create, header: CREATED }],
    );
    compare(
        "PostgreSQL: replays",
        &[Contender { name: "oncegate", server: &gate, work: Work::Replay { count, size }, header: REPLAYED }],
    );
}

fn idle_memory(backend: &Server) -> f64 {
    let gate = Server::gate(backend);
    Client::to(gate.port).create(&article("one", 2000), "");
    std::thread::sleep(std::time::Duration::from_secs(2));
    gate.resident_megabytes()
}
