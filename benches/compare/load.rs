//! Runs wrk against servers in turn, round after round, so that a noisy spell hits them all alike.

use std::process::Command;

use crate::{
    content::{AUTHORIZATION, POSTS, SMALL, article},
    figures::Figures,
    servers::{LOAD_CORE, Server},
    setting,
};

/// Beyond this many keys, the same texts come round again under other slugs.
pub const MOST_TEXTS: usize = 2000;

#[derive(Clone, Copy)]
pub enum Work {
    Get,
    /// Creates of `size` bytes, picked at random from `count` stored ones.
    Replay {
        count: usize,
        size: usize,
    },
    /// 2 KB creates, each with a new slug.
    Create,
}

#[derive(Clone, Copy)]
pub struct Contender<'a> {
    pub name: &'a str,
    pub server: &'a Server,
    pub work: Work,
    /// Every response must have this header, which shows that it came the intended way.
    pub header: (&'a str, &'a str),
}

/// One figure for each round.
#[derive(Default)]
pub struct Runs {
    pub per_second: Figures,
    pub cpu_micros: Figures,
    p50_millis: Figures,
    p99_millis: Figures,
    megabytes: Figures,
}

/// Prints a table, with each contender as a ratio to the first.
pub fn compare(title: &str, contenders: &[Contender]) -> Vec<Runs> {
    let mut all: Vec<Runs> = contenders.iter().map(|_| Runs::default()).collect();
    for contender in contenders {
        run(contender, 1, "warm", &mut Runs::default());
    }
    for round in 0..setting("BENCH_ROUNDS", 9) {
        for turn in 0..contenders.len() {
            let index = (round + turn) % contenders.len();
            run(&contenders[index], setting("BENCH_SECONDS", 2), &round.to_string(), &mut all[index]);
        }
    }
    println!("\n### {title}\n\n| | Per second | p50 ms | p99 ms | CPU µs | Memory MB |\n|---|---|---|---|---|---|");
    for (contender, runs) in contenders.iter().zip(&all) {
        println!(
            "| {} | {} |",
            contender.name,
            runs.columns().map(|column| Figures::rounded(column.median())).join(" | ")
        );
    }
    for (contender, runs) in contenders.iter().zip(&all).skip(1) {
        let ratios: Vec<_> =
            runs.columns().iter().zip(all[0].columns()).map(|(own, base)| own.over(base).as_ratio()).collect();
        println!("| {} ÷ {} | {} |", contender.name, contenders[0].name, ratios.join(" | "));
    }
    all
}

impl Runs {
    fn columns(&self) -> [&Figures; 5] {
        [&self.per_second, &self.p50_millis, &self.p99_millis, &self.cpu_micros, &self.megabytes]
    }
}

fn run(Contender { name, server, work, header }: &Contender, seconds: usize, round: &str, runs: &mut Runs) {
    let (path, status, (texts, size), keys, connections) = match *work {
        Work::Get => ("/page", "200", (0, 0), "none".to_owned(), "32"),
        Work::Replay { count, size } => (POSTS, "201", (count.min(MOST_TEXTS), size), count.to_string(), "32"),
        Work::Create => (POSTS, "201", (MOST_TEXTS, SMALL), format!("new:new-{round}-"), "64"),
    };
    let bodies = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&bodies, (0..texts).map(|number| article(number, size) + "\n").collect::<String>()).unwrap();
    let mut wrk = Command::new("taskset");
    wrk.args(["-c", LOAD_CORE, "wrk", "-t1", "--timeout", "30s", "-c", connections, "-d", &seconds.to_string()]);
    wrk.args(["-s", concat!(env!("CARGO_MANIFEST_DIR"), "/benches/compare/load.lua")]);
    wrk.args([&format!("http://127.0.0.1:{}{path}", server.port), "--"]).arg(bodies.path());
    wrk.args([&keys, AUTHORIZATION, status, header.0, header.1]);

    let cpu_before = server.cpu_time();
    let output = wrk.output().expect("wrk is installed");
    let cpu = server.cpu_time() - cpu_before;
    let report = String::from_utf8_lossy(&output.stdout);
    let figures = report.lines().find_map(|line| line.strip_prefix("RESULT")).unwrap_or_else(|| panic!("{output:?}"));
    let figures: Vec<f64> = figures.split_whitespace().map(|figure| figure.parse().unwrap()).collect();
    let [requests, micros, p50, p99, wrong] = figures[..] else { panic!("{report}") };
    assert!(wrong == 0.0 && requests > 0.0, "{name}: {wrong} of {requests} responses were wrong or missing");

    runs.per_second.0.push(requests / micros * 1e6);
    runs.cpu_micros.0.push(cpu.as_secs_f64() * 1e6 / requests);
    runs.p50_millis.0.push(p50 / 1000.0);
    runs.p99_millis.0.push(p99 / 1000.0);
    runs.megabytes.0.push(server.resident_megabytes());
}
