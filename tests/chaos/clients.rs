//! Clients that send a key from two places at once, hang up, and retry until they have an answer. The items of a batch
//! are retried together, alone, or in another batch.

use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::Value;
use tokio::sync::{Semaphore, watch};
use tokio::time::sleep;

use super::work;
use crate::support::{Connection, Gate, Request, Response};

const MOST_ATTEMPTS: usize = 100;

pub struct Clients {
    /// `None` while the gate is down, since its old port may become someone else's.
    address: watch::Sender<Option<SocketAddr>>,
    idle: Mutex<Vec<(SocketAddr, Connection)>>,
    places: Semaphore,
    started: Instant,
    latest: Duration,
}

/// What the clients of one key were told.
#[derive(Clone, Debug, Default)]
pub struct Heard {
    /// Each different URL.
    pub urls: Vec<String>,
    pub was_unknown: bool,
    /// The gate still asked for an operator after any record must have shown.
    pub is_held: bool,
}

/// What one response says about one key.
enum Word {
    Created(String),
    NeedsOperator,
    TryAgain,
}

impl Heard {
    fn add_url(&mut self, url: String) {
        if !self.urls.contains(&url) {
            self.urls.reserve_exact(1);
            self.urls.push(url);
        }
    }

    fn merge(mut self, other: Self) -> Self {
        other.urls.into_iter().for_each(|url| self.add_url(url));
        Self {
            urls: self.urls,
            was_unknown: self.was_unknown || other.was_unknown,
            is_held: self.is_held || other.is_held,
        }
    }
}

impl Clients {
    pub fn new(address: SocketAddr, at_once: usize, started: Instant, latest: Duration) -> Self {
        let (address, places) = (watch::Sender::new(Some(address)), Semaphore::new(at_once));
        Self { address, idle: Mutex::default(), places, started, latest }
    }

    pub async fn have_room(&self) {
        drop(self.places.acquire().await);
    }

    pub async fn restart(&self, gate: &mut Gate) {
        self.address.send_replace(None);
        gate.restart().await;
        self.idle.lock().unwrap().clear();
        self.address.send_replace(Some(gate.address()));
    }

    /// Returns what was heard of each key.
    pub async fn publish(&self, group: Range<u64>, mut rng: Rng) -> Vec<Heard> {
        if rng.u8(..10) > 0 {
            return self.insist(group, rng).await;
        }
        let (one, other) = tokio::join!(self.insist(group.clone(), rng.fork()), self.insist(group, rng));
        one.into_iter().zip(other).map(|(one, other)| one.merge(other)).collect()
    }

    pub async fn replayed_url(&self, key: u64) -> Option<String> {
        let answer = self.exchange(&[key]).await.expect("the gate is up");
        (answer.outcome() == Some("replayed")).then(|| answer.url())
    }

    async fn insist(&self, group: Range<u64>, mut rng: Rng) -> Vec<Heard> {
        let (mut sent, place) = (Vec::from_iter(group.clone()), |key| (key - group.start) as usize);
        let (mut heard, mut held_since) = (vec![Heard::default(); sent.len()], vec![None; sent.len()]);
        for _ in 0..MOST_ATTEMPTS * sent.len() {
            if rng.u8(..20) == 0 {
                self.hang_up(&regroup(group.clone(), sent[0], &mut rng), &mut rng).await;
            }
            let asked_at = Instant::now();
            if let Some(answer) = self.exchange(&sent).await {
                for (&key, word) in sent.iter().zip(words_in(&answer, sent.len())) {
                    let heard = &mut heard[place(key)];
                    heard.was_unknown |= sent.len() == 1 && matches!(answer.outcome(), Some("unknown" | "recovered"));
                    match word {
                        Word::Created(url) => heard.add_url(url),
                        Word::NeedsOperator => {
                            let since = *held_since[place(key)].get_or_insert_with(Instant::now);
                            heard.is_held |= asked_at > since + self.latest;
                        }
                        Word::TryAgain => {}
                    }
                }
            }
            let is_open = |&key: &u64| heard[place(key)].urls.is_empty() && !heard[place(key)].is_held;
            let Some(open) = rng.choice(group.clone().filter(is_open).collect::<Vec<_>>()) else { break };
            sent = regroup(group.clone(), open, &mut rng);
            sleep(Duration::from_millis(rng.u64(50..1000))).await;
        }
        heard
    }

    async fn hang_up(&self, keys: &[u64], rng: &mut Rng) {
        let _place = self.places.acquire().await;
        let Some((_, mut connection)) = self.connection().await else { return };
        connection.start(&self.request(keys)).await;
        sleep(Duration::from_millis(rng.u64(..10))).await;
        if rng.bool() {
            connection.reset();
        }
    }

    async fn exchange(&self, keys: &[u64]) -> Option<Response> {
        let _place = self.places.acquire().await;
        let (address, mut connection) = self.connection().await?;
        connection.start(&self.request(keys)).await;
        let answer = connection.try_response().await.ok()?;
        self.idle.lock().unwrap().push((address, connection));
        Some(answer)
    }

    async fn connection(&self) -> Option<(SocketAddr, Connection)> {
        let address = (*self.address.subscribe().wait_for(Option::is_some).await.ok()?)?;
        let idle = self.idle.lock().unwrap().pop().filter(|(own, _)| *own == address);
        if idle.is_some() { idle } else { Some((address, Connection::try_open(address).await.ok()?)) }
    }

    fn request(&self, keys: &[u64]) -> Request {
        work::request(keys).bearer("ann").header("X-Sent-Ms", &self.started.elapsed().as_millis().to_string())
    }
}

/// The whole group again, or `key` alone, or `key` with some of the others in another order.
fn regroup(group: Range<u64>, key: u64, rng: &mut Rng) -> Vec<u64> {
    match rng.u8(..3) {
        0 => group.collect(),
        1 => vec![key],
        _ => {
            let mut keys: Vec<_> = group.filter(|&own| own == key || rng.bool()).collect();
            rng.shuffle(&mut keys);
            keys
        }
    }
}

/// One word for each of `count` keys, or none if the response is about a whole batch.
fn words_in(response: &Response, count: usize) -> Vec<Word> {
    let word = |status: u64, body: &Value| match (status, body["url"].as_str()) {
        (200..300, url) => Word::Created(url.unwrap_or_else(|| panic!("a success has no url: {response:?}")).into()),
        _ if body["code"] == "outcome_unknown" && response.header("retry-after").is_none() => Word::NeedsOperator,
        _ => Word::TryAgain,
    };
    let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    match (count, response.status) {
        (1, status) => vec![word(status.into(), &body)],
        (_, 200..300) => {
            let entries = body["responses"].as_array().filter(|entries| entries.len() == count);
            let entries = entries.unwrap_or_else(|| panic!("a success lacks an entry for each item: {response:?}"));
            entries.iter().map(|entry| word(entry["status"].as_u64().unwrap_or_default(), &entry["body"])).collect()
        }
        _ => Vec::new(),
    }
}
