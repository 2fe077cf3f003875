//! A CMS that never deduplicates, and is slow, stalls, drops replies, fails before or after committing, dies
//! partway through a batch, and shows records late. A cache in front of it keeps empty lists for ever.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use super::work::{is_note, shelf_of, text_of};
use crate::support::{Received, Reply, Server};

const PAGE: usize = 20;

pub struct UnrulyCms {
    server: Server,
    state: Arc<Mutex<State>>,
}

/// What the CMS knows of one key.
#[derive(Debug)]
pub struct Facts {
    pub urls: Vec<String>,
    pub is_listed: bool,
    pub lost_an_answer: bool,
    /// The gate asked for the highest id before a send, and got neither that nor an error.
    pub may_lack_mark: bool,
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
    /// By key.
    histories: Vec<History>,
    /// The notes on each shelf, oldest first.
    shelves: HashMap<u64, Vec<Record>>,
}

struct History {
    rng: Rng,
    records: Vec<Record>,
    lost_an_answer: bool,
    last_list_was_garbled: bool,
    was_sent_unmarked: bool,
}

#[derive(Clone, Copy)]
struct Record {
    id: u64,
    key: u64,
    /// When lists begin to show it.
    shown_from: Instant,
}

impl UnrulyCms {
    /// A CMS that `is_blind` lists no record at all.
    pub fn start(seed: u64, latest: Duration, started: Instant, is_blind: bool) -> Self {
        let (cache, histories, shelves) = Default::default();
        let state = State {
            seed,
            latest,
            started,
            refuses_lookups: false,
            is_blind,
            stalled_until: started,
            cache,
            last_id: 0,
            histories,
            shelves,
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
                    if request.is_read() { (Duration::ZERO, state.read(&request)) } else { state.write(&request) }
                };
                if !delay.is_zero() {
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

    pub fn facts(&self, key: u64) -> Facts {
        let mut state = self.state.lock().unwrap();
        let (is_blind, history) = (state.is_blind, state.history(key));
        Facts {
            urls: history.records.iter().map(|record| url(record.id)).collect(),
            is_listed: !is_blind && !history.records.is_empty(),
            lost_an_answer: history.lost_an_answer,
            may_lack_mark: history.was_sent_unmarked || history.last_list_was_garbled,
        }
    }
}

impl State {
    fn write(&mut self, request: &Received) -> (Duration, Reply) {
        // Lateness counts from the client's send, so that a starved test cannot itself overrun `settle`.
        let sent_at = self.started + Duration::from_millis(request.header("x-sent-ms").unwrap().parse().unwrap());
        let sent_at = sent_at.max(self.stalled_until.min(Instant::now()));
        let (body, key_in) = (request.json(), |body: &Value| body["number"].as_u64().unwrap());
        let items = body["requests"].as_array();
        let keys =
            items.map_or_else(|| vec![key_in(&body)], |it| it.iter().map(|item| key_in(&item["body"])).collect());
        for &key in &keys {
            let history = self.history(key);
            history.was_sent_unmarked |= history.last_list_was_garbled;
        }
        if items.is_some() { self.create_all(&keys, sent_at) } else { self.create(keys[0], sent_at) }
    }

    /// Each item meets the fault that it would meet alone. A fatal one ends the batch, and the items before it stay.
    fn create_all(&mut self, keys: &[u64], sent_at: Instant) -> (Duration, Reply) {
        let (mut total_delay, mut entries) = (Duration::ZERO, Vec::new());
        for &key in keys {
            let ((delay, reply), stops) = (self.create(key, sent_at), self.history(key).rng.bool());
            total_delay += delay;
            let answer = match reply {
                Reply::Answer(answer) if answer.status < 500 || !stops => answer,
                fatal => {
                    keys.iter().for_each(|&key| self.history(key).lost_an_answer = true);
                    return (total_delay, fatal);
                }
            };
            let body: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
            entries.push(json!({ "status": answer.status, "body": body }));
            if answer.status == 429 && stops {
                break;
            }
        }
        // An item that was not run has null as its entry.
        entries.resize(keys.len(), Value::Null);
        (total_delay, Reply::json(207, json!({ "responses": entries })))
    }

    fn create(&mut self, key: u64, sent_at: Instant) -> (Duration, Reply) {
        self.last_id += 1;
        let (id, latest, history) = (self.last_id, self.latest, self.history(key));
        let created = Reply::json(201, json!({ "id": id, "url": url(id) }));
        let (commits, delay, reply) = match history.rng.u8(..100) {
            0..2 => return (Duration::ZERO, Reply::status(429)),
            2 => (false, 0, Reply::status(503)),
            3 => (false, 0, Reply::Close),
            4 => (false, 0, Reply::Hang),
            5..7 => (true, 0, Reply::status(500)),
            7..9 => (true, 0, Reply::Close),
            9..11 => (true, 0, Reply::Reset),
            11..13 => (true, 0, created.cut_off()),
            13..15 => (true, 0, Reply::Hang),
            15..20 => (true, history.rng.u64(..200), created),
            _ => (true, 0, created),
        };
        history.lost_an_answer |= !matches!(&reply, Reply::Answer(answer) if answer.status == 201);
        if commits {
            let lateness = if history.rng.bool() { latest.mul_f32(history.rng.f32()) } else { Duration::ZERO };
            let record = Record { id, key, shown_from: sent_at + lateness };
            history.records.reserve_exact(1);
            history.records.push(record);
            if is_note(key) {
                self.shelves.entry(shelf_of(key)).or_default().push(record);
            }
        }
        (Duration::from_millis(delay), reply)
    }

    fn read(&mut self, request: &Received) -> Reply {
        if self.refuses_lookups {
            return Reply::status(500);
        }
        let Some(key) = request.query("alias").or(request.query("for")) else { return self.show(request.path()) };
        let key = key.parse().unwrap();
        if let Some(kept) = self.cache.get(&request.target) {
            return kept.clone();
        }
        let list = self.list(key, request.query("page").map_or(1, |page| page.parse().unwrap()));
        let history = self.history(key);
        let (is_garbled, reply) = match history.rng.u8(..100) {
            0..4 => (false, Reply::status(500)),
            4..7 => (false, Reply::Reset),
            7..10 => (true, Reply::body(200, "text/html", "<html>Back soon</html>")),
            10..13 => (true, Reply::json(200, json!([])).header("Age", "7")),
            _ => (false, Reply::body(200, "application/json", list)),
        };
        history.last_list_was_garbled = is_garbled && is_note(key);
        if matches!(&reply, Reply::Answer(answer) if answer.body == b"[]") && request.query("_").is_none() {
            self.cache.insert(request.target.clone(), reply.clone());
        }
        reply
    }

    /// The articles with this key's alias, or the notes on its shelf. The newest come first.
    fn list(&mut self, key: u64, page: usize) -> String {
        let (is_blind, now) = (self.is_blind, Instant::now());
        let records =
            if is_note(key) { self.shelves.entry(shelf_of(key)).or_default() } else { &mut self.history(key).records };
        let shown = records.iter().rev().filter(|record| record.shown_from <= now && !is_blind);
        format!(
            "[{}]",
            shown.skip((page - 1) * PAGE).take(PAGE).map(|record| record.to_json()).collect::<Vec<_>>().join(",")
        )
    }

    /// The gate asks by id only for records that it was told of.
    fn show(&self, path: &str) -> Reply {
        let ["", "shelves", shelf, "notes", id] = path.split('/').collect::<Vec<_>>()[..] else {
            return Reply::json(200, json!({}));
        };
        let (notes, id) = (&self.shelves[&shelf.parse().unwrap()], id.parse::<u64>().unwrap());
        Reply::body(200, "application/json", notes.iter().find(|note| note.id == id).unwrap().to_json())
    }

    fn history(&mut self, key: u64) -> &mut History {
        let (seed, unseen) = (self.seed.rotate_left(32), self.histories.len() as u64..=key);
        self.histories.extend(unseen.map(|key| History {
            rng: Rng::with_seed(seed ^ key).fork(),
            records: Vec::new(),
            lost_an_answer: false,
            last_list_was_garbled: false,
            was_sent_unmarked: false,
        }));
        &mut self.histories[key as usize]
    }
}

impl Record {
    /// Written as text, since building values for every list would take much of a long run.
    fn to_json(self) -> String {
        let (name, value) =
            if is_note(self.key) { ("text", text_of(self.key)) } else { ("alias", self.key.to_string()) };
        format!(r#"{{"id":{},"{name}":"{value}","url":"{}"}}"#, self.id, url(self.id))
    }
}

fn url(id: u64) -> String {
    format!("https://cms.test/articles/{id}")
}
