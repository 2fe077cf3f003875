//! A store of a million keys beside one of a tenth as many: replays, memory, and the start after a crash.

use std::time::Instant;

use crate::{
    article,
    client::Client,
    load::{Contender, Work, compare},
    proxies::REPLAYED,
    servers::Server,
    setting,
};

const FILLERS: usize = 128;

pub fn run() {
    let backend = Server::backend();
    let most = setting("BENCH_KEYS", 1_000_000);
    let mut gates = [most / 10, most].map(|keys| (keys, format!("{keys} keys"), filled(&backend, keys)));
    let contenders = gates.each_ref().map(|(keys, name, server)| Contender {
        name,
        server,
        work: Work::Replay { count: *keys, size: 2000 },
        header: REPLAYED,
    });
    compare("Replays spread over the store", &contenders);

    println!(
        "\n### After `kill -9`\n\n| | Store MB | Peak memory before, MB | First replay after s | Memory then, MB |\n|---|---|---|---|---|"
    );
    for (keys, name, gate) in &mut gates {
        let (peak, started) = (gate.peak_megabytes(), Instant::now());
        gate.crash_and_restart();
        Client::to(gate.port).create(&article(&format!("stored-{keys}"), 2000), "outcome: replayed");
        let seconds = started.elapsed().as_secs_f64();
        println!(
            "| {name} | {:.0} | {peak:.0} | {seconds:.1} | {:.0} |",
            gate.store_megabytes(),
            gate.resident_megabytes()
        );
    }
}

fn filled(backend: &Server, keys: usize) -> Server {
    let (gate, template, started) = (Server::gate(backend), article("@ALIAS@", 2000), Instant::now());
    let (port, (before, after)) = (gate.port, template.split_once("@ALIAS@").unwrap());
    std::thread::scope(|scope| {
        for first in 1..=FILLERS {
            scope.spawn(move || {
                let mut client = Client::to(port);
                for number in (first..=keys).step_by(FILLERS) {
                    client.create(&format!("{before}stored-{number}{after}"), "outcome: created");
                }
            });
        }
    });
    println!(
        "Created {keys} keys in {:.0} s; memory is {:.0} MB.",
        started.elapsed().as_secs_f64(),
        gate.resident_megabytes()
    );
    gate
}
