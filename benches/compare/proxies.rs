//! Throughput and CPU beside nginx and HAProxy.

use crate::{
    article, chart,
    client::Client,
    load::{Contender, Runs, Work, compare},
    servers::{ARTICLES, Server},
};

const VARIED: usize = 2000;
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

    for size in [2000, 60_000] {
        let (nginx, gate, work) = (Server::nginx_cache(&backend, size), Server::gate(&backend), Work::Replay(size));
        for server in [&nginx, &gate] {
            Client::to(server.port).create(&article("one", size), "");
        }
        rows.push(compare_replays(format!("Replay of a {} KB create", size / 1000), &nginx, &gate, work));
    }

    // Too many for the gate to remember their bodies, so each costs what a first retry does.
    let (nginx, gate, work) = (Server::nginx_cache(&backend, 2000), Server::gate(&backend), Work::ReplayAmong(VARIED));
    for mut client in [&nginx, &gate].map(|server| Client::to(server.port)) {
        for number in 1..=VARIED {
            client.create(&article(&format!("stored-{number}"), 2000), "");
        }
    }
    rows.push(compare_replays(format!("Replays of {VARIED} different ones"), &nginx, &gate, work));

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

fn compare_replays(title: String, nginx: &Server, gate: &Server, work: Work) -> (String, Vec<Runs>) {
    let replaying = [
        Contender { name: "nginx", server: nginx, work, header: ("cache", "HIT") },
        Contender { name: "oncegate", server: gate, work, header: REPLAYED },
    ];
    let runs = compare(&title, &replaying);
    (title, runs)
}

/// One gate on PostgreSQL, which is not pinned.
pub fn run_postgres() {
    let url = std::env::var("ONCEGATE_TEST_POSTGRES").expect("run `.ci/postgres.sh benches/run.sh postgres`");
    let backend = Server::backend();
    let gate = Server::gate_with(&format!(
        "upstream: {{ url: 'http://127.0.0.1:{}' }}\nstore: {{ postgres: '{url}' }}\n{ARTICLES}",
        backend.port
    ));
    Client::to(gate.port).create(&article("one", 2000), "");
    compare(
        "PostgreSQL: creates, 64 clients",
        &[Contender { name: "oncegate", server: &gate, work: Work::Create, header: CREATED }],
    );
    compare(
        "PostgreSQL: replays",
        &[Contender { name: "oncegate", server: &gate, work: Work::Replay(2000), header: REPLAYED }],
    );
}

fn idle_memory(backend: &Server) -> f64 {
    let gate = Server::gate(backend);
    Client::to(gate.port).create(&article("one", 2000), "");
    std::thread::sleep(std::time::Duration::from_secs(2));
    gate.resident_megabytes()
}
