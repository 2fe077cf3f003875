//! A store of a million keys beside one of a tenth as many: replays, memory, and the start after a crash.

use std::time::Instant;

use crate::{
    client::Client,
    content::{SLUG, SMALL, article, stored_article},
    load::{Contender, MOST_TEXTS, Work, compare},
    proxies::REPLAYED,
    servers::Server,
    setting,
};

pub const FILLERS: usize = 128;

pub fn run() {
    let backend = Server::backend();
    let most = setting("BENCH_KEYS", 1_000_000);
    let mut gates = [most / 10, most].map(|keys| (keys, format!("{keys} keys"), filled(&backend, keys)));
    let contenders = gates.each_ref().map(|(keys, name, server)| Contender {
        name,
        server,
        work: Work::Replay { count: *keys, size: SMALL },
        header: REPLAYED,
    });
    compare("Replays spread over the store", &contenders);

    println!(
        "\n### After `kill -9`\n\n| | Store MB | Peak memory before, MB | First replay after s | Memory then, MB |\n|---|---|---|---|---|"
    );
    for (keys, name, gate) in &mut gates {
        let (peak, started) = (gate.peak_megabytes(), Instant::now());
        gate.crash_and_restart();
        Client::to(gate.port).create(&stored_article(*keys, MOST_TEXTS, SMALL), "outcome: replayed");
        let seconds = started.elapsed().as_secs_f64();
        println!(
            "| {name} | {:.0} | {peak:.0} | {seconds:.1} | {:.0} |",
            gate.store_megabytes(),
            gate.resident_megabytes()
        );
    }
}

fn filled(backend: &Server, keys: usize) -> Server {
    let gate = Server::gate(backend);
    fill(&gate, &small_articles(), keys, FILLERS);
    gate
}

pub fn small_articles() -> Vec<String> {
    (0..MOST_TEXTS).map(|number| article(number, SMALL)).collect()
}

/// Creates the keys `stored-1` and up, from each of `bodies` in turn.
pub fn fill(gate: &Server, bodies: &[String], keys: usize, clients: usize) {
    let (port, started) = (gate.port, Instant::now());
    let bodies: &Vec<_> = &bodies.iter().map(|body| body.split_once(SLUG).unwrap()).collect();
    std::thread::scope(|scope| {
        for first in 1..=clients {
            scope.spawn(move || {
                let mut client = Client::to(port);
                for number in (first..=keys).step_by(clients) {
                    let (before, after) = bodies[number % bodies.len()];
                    client.create(&format!("{before}stored-{number}{after}"), "outcome: created");
                }
            });
        }
    });
    let (seconds, megabytes) = (started.elapsed().as_secs_f64(), gate.resident_megabytes());
    println!("Created {keys} keys in {seconds:.0} s; memory is {megabytes:.0} MB.");
}
