//! A CMS that never deduplicates, and is slow, stalls, drops replies, fails before or after committing, and shows
//! records late. A cache in front of it keeps empty lists for ever.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::json;

use crate::support::{Received, Reply, Server};

pub struct UnrulyCms {
    server: Server,
    state: Arc<Mutex<State>>,
}

struct State {
    seed: u64,
    latest: Duration,
    started: Instant,
    refuses_lookups: bool,
    is_blind: bool,
    /// Until then, requests only queue up.
    stalled_until: Instant,
    cache: HashMap<String, Reply>,
    last_id: u64,
    keys: HashMap<u64, History>,
}

struct History {
    rng: Rng,
    /// Each record's id, and when lookups begin to show it.
    records: Vec<(u64, Instant)>,
    lost_an_answer: bool,
}

impl UnrulyCms {
    /// A CMS that `is_blind` lists no record at all.
    pub fn start(seed: u64, latest: Duration, started: Instant, is_blind: bool) -> Self {
        let (cache, keys) = Default::default();
        let state = State {
            seed,
            latest,
            started,
            refuses_lookups: false,
            is_blind,
            stalled_until: started,
            cache,
            last_id: 0,
            keys,
        };
        let state = Arc::new(Mutex::new(state));
        let shared = state.clone();
        let server = Server::start(move |request| {
            let shared = shared.clone();
            async move {
                let stalled_until = shared.lock().unwrap().stalled_until;
                tokio::time::sleep_until(stalled_until.into()).await;
                let (delay, reply) = {
                    let mut state = shared.lock().unwrap();
                    if request.is_read() { (None, state.read(&request)) } else { state.write(&request) }
                };
                if let Some(delay) = delay {
                    tokio::time::sleep(delay).await;
                }
                reply
            }
        });
        Self { server: server.forgetful(), state }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    pub fn refuse_lookups(&self) {
        self.state.lock().unwrap().refuses_lookups = true;
    }

    pub fn stall(&self, span: Duration) {
        let mut state = self.state.lock().unwrap();
        // Stalls that ran together would use up the clients' attempts.
        if state.stalled_until + span < Instant::now() || state.stalled_until == state.started {
            state.stalled_until = Instant::now() + span;
        }
    }

    pub fn urls(&self, key: u64) -> Vec<String> {
        self.state.lock().unwrap().history(key).records.iter().map(|&(id, _)| url(id)).collect()
    }

    pub fn lost_an_answer(&self, key: u64) -> bool {
        self.state.lock().unwrap().history(key).lost_an_answer
    }
}

impl State {
    fn write(&mut self, request: &Received) -> (Option<Duration>, Reply) {
        // Lateness counts from the client's send, so that a starved test cannot itself overrun `settle`.
        let sent_at = self.started + Duration::from_millis(request.header("x-sent-ms").unwrap().parse().unwrap());
        let sent_at = sent_at.max(self.stalled_until.min(Instant::now()));
        self.last_id += 1;
        let (id, latest) = (self.last_id, self.latest);
        let history = self.history(request.json()["alias"].as_str().unwrap().parse().unwrap());
        let created = Reply::json(201, json!({ "id": id, "url": url(id) }));
        let (commits, delay, reply) = match history.rng.u8(..100) {
            0..2 => return (None, Reply::status(429)),
            2 => (false, None, Reply::status(503)),
            3 => (false, None, Reply::Close),
            4 => (false, None, Reply::Hang),
            5..7 => (true, None, Reply::status(500)),
            7..9 => (true, None, Reply::Close),
            9..11 => (true, None, Reply::Reset),
            11..13 => (true, None, created.cut_off()),
            13..15 => (true, None, Reply::Hang),
            15..20 => (true, Some(Duration::from_millis(history.rng.u64(..200))), created),
            _ => (true, None, created),
        };
        history.lost_an_answer |= !matches!(&reply, Reply::Answer(answer) if answer.status == 201);
        if commits {
            let lateness = if history.rng.bool() { latest.mul_f32(history.rng.f32()) } else { Duration::ZERO };
            history.records.push((id, sent_at + lateness));
        }
        (delay, reply)
    }

    fn read(&mut self, request: &Received) -> Reply {
        if self.refuses_lookups {
            return Reply::status(500);
        }
        // The gate asks by id only for records that it was told of.
        let Some(alias) = request.query("alias") else { return Reply::json(200, json!({})) };
        if let Some(kept) = self.cache.get(&request.target) {
            return kept.clone();
        }
        let reply = self.look_up(&alias);
        if matches!(&reply, Reply::Answer(answer) if answer.body == b"[]") && request.query("_").is_none() {
            self.cache.insert(request.target.clone(), reply.clone());
        }
        reply
    }

    fn look_up(&mut self, alias: &str) -> Reply {
        let (is_blind, now) = (self.is_blind, Instant::now());
        let history = self.history(alias.parse().unwrap());
        let shown = history.records.iter().filter(|(_, shown_from)| *shown_from <= now && !is_blind);
        let list = shown.map(|&(id, _)| json!({ "id": id, "alias": alias, "url": url(id) })).collect();
        match history.rng.u8(..100) {
            0..4 => Reply::status(500),
            4..7 => Reply::Reset,
            7..10 => Reply::body(200, "text/html", "<html>Back soon</html>"),
            10..13 => Reply::json(200, json!([])).header("Age", "7"),
            _ => Reply::json(200, list),
        }
    }

    fn history(&mut self, key: u64) -> &mut History {
        let rng = Rng::with_seed(self.seed.rotate_left(32) ^ key).fork();
        self.keys.entry(key).or_insert(History { rng, records: Vec::new(), lost_an_answer: false })
    }
}

fn url(id: u64) -> String {
    format!("https://cms.test/articles/{id}")
}
