//! What the gate adds to one create, beside what the disk takes, and what a large body does to other requests.

use std::{
    fs::File,
    os::unix::fs::FileExt,
    thread,
    time::{Duration, Instant},
};

use crate::{
    client::Client,
    content::{SMALL, stored_article},
    figures::Figures,
    servers::{POSTS_ROUTE, Server},
};

const SAMPLES: usize = 1000;

pub fn run() {
    one_at_a_time();
    beside_large_bodies();
}

fn one_at_a_time() {
    let (backend, (tls_backend, certificate, _folder)) = (Server::backend(), Server::tls_backend());
    let gate = Server::gate(&backend);
    let https =
        format!("upstream: {{ url: 'https://localhost:{}', ca_file: {} }}", tls_backend.port, certificate.display());
    let tls_gate = Server::gate_with(&format!("{https}\n{POSTS_ROUTE}"));

    let mut clients = [&backend, &gate, &tls_gate].map(|server| (Client::to(server.port), Figures::default()));
    let file = tempfile::tempfile().unwrap();
    let (mut appends, mut overwrites) = (Figures::default(), Figures::default());
    // The first half is not counted: it warms up the gate, and makes the file that the second half overwrites.
    for sample in 0..2 * SAMPLES {
        let body = stored_article(sample, 2 * SAMPLES, SMALL);
        for (client, times) in &mut clients {
            times.0.push(client.create(&body, "from: backend"));
        }
        appends.0.push(write_and_sync(&file, sample));
        overwrites.0.push(write_and_sync(&file, sample / 2));
    }

    let [direct, gated, over_tls] = clients.map(|(_, times)| times);
    let [direct, gated, over_tls, appends, overwrites] =
        [direct, gated, over_tls, appends, overwrites].map(|mut times| Figures(times.0.split_off(SAMPLES)));
    print_table(
        "One create at a time",
        &[
            ("Straight to the backend", &direct),
            ("Through the gate", &gated),
            ("Through the gate, to an https backend", &over_tls),
            ("Appending 1 KiB and `fdatasync`", &appends),
            ("Overwriting 1 KiB and `fdatasync`", &overwrites),
        ],
    );
    let added = gated.median() - direct.median();
    let [beyond_appends, beyond_overwrites] = [appends, overwrites].map(|syncs| added - 2.0 * syncs.median());
    println!(
        "\nAdded: {added:.2} ms, which is two appends plus {beyond_appends:.2} ms, or two overwrites plus {beyond_overwrites:.2} ms."
    );
}

fn write_and_sync(file: &File, kibibyte: usize) -> f64 {
    let started = Instant::now();
    file.write_all_at(&[1; 1024], kibibyte as u64 * 1024).and_then(|()| file.sync_data()).unwrap();
    started.elapsed().as_secs_f64() * 1000.0
}

fn beside_large_bodies() {
    let (small, large) = (stored_article(0, 2, SMALL), stored_article(1, 2, 10_000_000));
    let backend = Server::backend();
    let gate = Server::gate(&backend);
    let (mut client, mut other) = (Client::to(gate.port), Client::to(gate.port));
    client.create(&small, "");
    other.create(&large, "");
    let (mut of_small, mut of_large) = (Figures::default(), Figures::default());
    thread::scope(|scope| {
        let replays = scope.spawn(|| of_large.0.extend((0..100).map(|_| other.create(&large, "outcome: replayed"))));
        while !replays.is_finished() {
            of_small.0.push(client.create(&small, "outcome: replayed"));
            thread::sleep(Duration::from_millis(2));
        }
    });
    print_table("Beside large bodies", &[("Replay of 10 MB", &of_large), ("Replay of 2 KB meanwhile", &of_small)]);
}

fn print_table(title: &str, rows: &[(&str, &Figures)]) {
    println!("\n### {title}\n\n| | p50 ms | p99 ms |\n|---|---|---|");
    for (name, times) in rows {
        println!("| {name} | {:.2} | {:.2} |", times.median(), times.quantile(0.99));
    }
}
