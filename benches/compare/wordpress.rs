//! On a real WordPress: what the `wordpress` preset adds to a create, and how much disk its answers take.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
};

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::{
    client::{Client, Response},
    content::{SLUG, SMALL, article},
    figures::Figures,
    scale::{FILLERS, fill},
    servers::Server,
    setting,
};

const SAMPLES: usize = 100;
/// WordPress answers a create of this size with about 4 KB.
const SHORT_POST: usize = 700;

struct Site {
    port: u16,
    authorization: String,
}

pub fn run() {
    let variable =
        |name| std::env::var(name).expect("export the variables that `tests/tools/wordpress.sh start` prints");
    let login = STANDARD.encode(format!("{}:{}", variable("WP_USER"), variable("WP_APP_PASSWORD")));
    let port = variable("WP_URL").rsplit(':').next().unwrap().parse().unwrap();
    let site = Site { port, authorization: format!("Basic {login}") };
    site.time_creates();
    site.measure_disk();
}

impl Site {
    fn create(&self, port: u16, body: &str) -> Response {
        let body = body.replace(SLUG, &format!("bench-{}", fastrand::u32(..)));
        Client::to(port).post(&self.authorization, &body, "location:")
    }

    fn time_creates(&self) {
        let with_lookup = Server::wordpress_preset(self.port);
        let without_lookup =
            with_lookup.replacen("\n        reply: record", "\n        reply: record\n        before_create: false", 1);
        let gates = [without_lookup, with_lookup].map(|yaml| Server::pinned_gate(&Server::binary(), &yaml));
        let ways = [
            ("Straight to WordPress", self.port),
            ("Through the gate, `before_create: false`", gates[0].port),
            ("Through the gate", gates[1].port),
        ];
        let mut times = ways.map(|_| Figures::default());
        for sample in 0..SAMPLES {
            for ((_, port), times) in ways.iter().zip(&mut times) {
                times.0.push(self.create(*port, &article(sample, SMALL)).milliseconds);
            }
        }
        println!("\n### A WordPress create\n\n| | p50 ms | p90 ms |\n|---|---|---|");
        for ((name, _), times) in ways.iter().zip(&times) {
            println!("| {name} | {:.1} | {:.1} |", times.median(), times.quantile(0.9));
        }
    }

    /// WordPress would take hours to fill a store, so its answers are recorded and then played back in turn. The store
    /// compresses each key alone, so it gains nothing from an answer that comes round again.
    fn measure_disk(&self) {
        let bodies: Vec<_> = (0..SAMPLES).map(|number| article(number, SHORT_POST)).collect();
        let answers: Vec<_> = bodies.iter().map(|body| self.create(self.port, body)).collect();
        let mean = answers.iter().map(|answer| answer.body.len()).sum::<usize>() as f64 / SAMPLES as f64;
        println!("\n### Disk for each key, with answers of {:.1} KB\n", mean / 1000.0);
        let (preset, keys) = (Server::wordpress_preset(play_back(answers)), setting("BENCH_KEYS", 50_000));
        // How much of sled's file is waste depends on how many writes share a batch.
        for clients in [FILLERS, 1] {
            let gate = Server::pinned_gate(&Server::binary(), &preset);
            fill(&gate, &bodies, keys, clients);
            println!("{clients} at a time: {:.1} KB for each key.", gate.store_megabytes() * 1000.0 / keys as f64);
        }
    }
}

/// Starts a server that gives the recorded answers, and returns its port.
fn play_back(answers: Vec<Response>) -> u16 {
    let (listener, answers) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answers));
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let answers = answers.clone();
            std::thread::spawn(move || answer_requests(stream, &answers));
        }
    });
    port
}

/// Lookups find nothing. The create of `stored-N` gets the answer to its own text, with the id N.
fn answer_requests(stream: TcpStream, answers: &[Response]) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while stream.read_line(&mut head)? > 2 {}
        if !head.starts_with("POST") {
            let empty =
                "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nX-WP-Total: 0\r\nContent-Length: 2\r\n\r\n[]";
            if head.is_empty() {
                return Ok(());
            }
            stream.get_mut().write_all(empty.as_bytes())?;
            continue;
        }
        let length = head.to_lowercase().lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut request = String::new();
        stream.by_ref().take(length.unwrap()).read_to_string(&mut request)?;
        let number: usize = request.split("\"stored-").nth(1).unwrap().split('"').next().unwrap().parse().unwrap();
        let Response { head, body, .. } = &answers[number % answers.len()];
        // WordPress puts the id first, and ends its answer by closing the connection.
        let after_id = body.split_once(',').unwrap().1;
        return stream.get_mut().write_all(format!("{head}{{\"id\":{number},{after_id}").as_bytes());
    }
}
