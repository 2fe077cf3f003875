//! How long a webhook's sender waits for its 202 while the handler takes ten seconds over each event.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    thread,
    time::{Duration, Instant, SystemTime},
};

use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;

use crate::{client::Client, figures::Figures, servers::Server};

const SENDERS: usize = 64;
const EVENTS_EACH: usize = 200;
const CONTENT_BYTES: usize = 2000;
const HANDLER_TAKES: Duration = Duration::from_secs(10);
const SECRET: &str = "made-up-secret";

pub fn run() {
    let gate = Server::gate_on(
        "0,1",
        &Server::binary(),
        &format!(
            "upstream: {{ url: 'http://127.0.0.1:{}' }}\n\
         routes: [{{ name: hooks, match: {{ method: POST, path: /hooks }}, webhook: {{ secrets: [{SECRET}] }} }}]",
            start_handler()
        ),
    );
    // Signed beforehand, since the senders share the gate's cores.
    let sign = |entry| (1..=EVENTS_EACH).map(|revision| signed_request(entry, revision)).collect();
    let (requests, port): (Vec<Vec<String>>, _) = ((0..SENDERS).map(sign).collect(), gate.port);
    let started = Instant::now();
    let waits = thread::scope(|scope| {
        let senders: Vec<_> = requests.iter().map(|own| scope.spawn(move || send_events(port, own))).collect();
        Figures(senders.into_iter().flat_map(|sender| sender.join().unwrap()).collect())
    });
    let rate = waits.0.len() as f64 / started.elapsed().as_secs_f64();
    let (p50, p99) = (waits.median(), waits.quantile(0.99));
    println!("\n{SENDERS} webhook senders: {rate:.0} events a second, p50 {p50:.1} ms, p99 {p99:.1} ms.");
}

fn start_handler() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let handle = |mut stream: TcpStream| {
        thread::sleep(HANDLER_TAKES);
        stream.read(&mut [0; 8192]).and_then(|_| stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n"))
    };
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(thread::spawn(move || handle(stream)))));
    port
}

/// Sends rising revisions of one entry on one connection, each as soon as the last is acknowledged.
fn send_events(port: u16, requests: &[String]) -> Vec<f64> {
    let mut client = Client::to(port);
    requests.iter().map(|request| client.send(request, "202", "").milliseconds).collect()
}

fn signed_request(entry: usize, revision: usize) -> String {
    let (id, content) = (format!("{entry}-{revision}"), "x".repeat(CONTENT_BYTES));
    let body =
        json!({ "deliveryId": id, "entryId": entry, "revision": revision, "event": "publish", "content": content });
    let (body, time) = (body.to_string(), SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs());
    let mac = Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).unwrap().chain_update(format!("{time}.{body}"));
    format!(
        "POST /hooks HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\
         X-Cms-Signature: t={time},v1={}\r\n\r\n{body}",
        body.len(),
        hex::encode(mac.finalize().into_bytes())
    )
}
