//! The `blogent` preset and its lookup example, in front of an endpoint that does not deduplicate.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Gate, Received, Reply, Request, Response, Server, get, post, put};

const ENDPOINT: &str = "/api/blogent";

#[derive(Default)]
struct Site {
    articles: Vec<Value>,
    /// The next create saves this many languages, and gets this reply.
    fault: Option<(usize, Reply)>,
}

impl Site {
    fn start() -> (Server, Arc<Mutex<Self>>) {
        let site = Arc::<Mutex<Self>>::default();
        let shared = site.clone();
        (Server::answering(move |request| shared.lock().unwrap().handle(request)), site)
    }

    fn handle(&mut self, request: &Received) -> Reply {
        let mut article = request.json();
        if request.method != "POST" {
            let alias = json!(request.query("alias"));
            let listed: Vec<_> = self.articles.iter().filter(|article| article["alias"] == alias).collect();
            return Reply::json(200, json!({ "data": listed }));
        }
        article["url"] = json!(format!("https://site.example/{}", self.articles.len() + 1));
        let answer = Reply::json(200, json!({ "url": article["url"] }));
        let (saved, reply) = self.fault.take().unwrap_or((usize::MAX, answer));
        article["languages"].as_array_mut().unwrap().truncate(saved);
        self.articles.extend((saved > 0).then_some(article));
        reply
    }
}

fn article(title: &str) -> Request {
    let languages = json!([{ "code": "en", "title": title }, { "code": "de", "title": title }]);
    post(ENDPOINT).bearer("token").json(json!({ "alias": "hello", "languages": languages }))
}

fn failure() -> Reply {
    Reply::json(500, json!({ "error": "the database went away" }))
}

#[track_caller]
fn assert_fails(response: Response, cause: &str) {
    assert_eq!((response.status, response.header("content-type")), (500, Some("application/json")), "{response:?}");
    assert!(response.json()["error"].as_str().unwrap().contains(cause), "{response:?}");
}

async fn plain_gate(server: &Server) -> Gate {
    Gate::to(server.url()).flags(&["--preset", "blogent", "--path", ENDPOINT]).start().await
}

async fn gate_with_lookup(server: &Server, settle: &str) -> Gate {
    let example = include_str!("../../config/blogent-lookup.yaml");
    let config = example.replace("http://127.0.0.1:8000", &format!("{}\n  settle: {settle}", server.url()));
    Gate::to(server.url()).config(config).start().await
}

#[tokio::test]
async fn a_repeat_neither_creates_nor_updates_and_gets_the_same_url() {
    let (server, site) = Site::start();
    let gate = plain_gate(&server).await;

    let first = gate.send(article("Hello")).await.assert_outcome(200, "created");
    let repeat =
        gate.send(article("Rewritten").header("Host", "www.site.example")).await.assert_outcome(200, "replayed");

    assert_eq!((repeat.json(), repeat.header("content-type")), (first.json(), Some("application/json")));
    assert_eq!((site.lock().unwrap().articles.len(), server.writes().len()), (1, 1));
}

#[tokio::test]
async fn updates_and_reads_pass_through() {
    let (server, _) = Site::start();
    let gate = plain_gate(&server).await;
    gate.send(article("Hello")).await.assert_status(200);

    for request in [put(ENDPOINT).json(json!({ "alias": "hello" })), get(ENDPOINT)] {
        assert_eq!(gate.send(request).await.assert_status(200).outcome(), None);
    }
    assert_eq!(server.received().len(), 3);
}

#[tokio::test]
async fn the_gates_own_failures_are_500_with_a_cause() {
    let (server, _) = Site::start();
    let gate = plain_gate(&server).await;

    assert_fails(gate.send(post(ENDPOINT).json(json!({ "languages": [] }))).await, "no alias");
    assert_fails(gate.send(post(ENDPOINT).json_text("{")).await, "cannot be read");
    server.go_down().await;
    assert_fails(gate.send(article("Hello")).await, "");
    assert!(server.received().is_empty());
}

#[tokio::test]
async fn a_lost_answer_is_held_until_a_lookup_is_supplied() {
    let (server, site) = Site::start();
    let gate = plain_gate(&server).await;
    site.lock().unwrap().fault = Some((2, Reply::Close));

    for _ in 0..3 {
        assert_fails(gate.send(article("Hello")).await, "oncegate keys adopt");
    }
    assert_eq!(server.writes().len(), 1);
}

#[tokio::test]
async fn with_the_lookup_a_lost_answer_is_recovered() {
    let (server, site) = Site::start();
    let gate = gate_with_lookup(&server, "60s").await;
    site.lock().unwrap().fault = Some((2, Reply::Close));

    let recovered = gate.send(article("Hello")).await.assert_outcome(201, "recovered");

    assert_eq!(recovered.json(), json!({ "url": "https://site.example/1" }));
    assert_eq!(gate.send(article("Hello")).await.json(), recovered.json());
    assert_eq!(site.lock().unwrap().articles.len(), 1);
}

#[tokio::test]
async fn with_the_lookup_a_rolled_back_article_is_sent_again() {
    let (server, site) = Site::start();
    let gate = gate_with_lookup(&server, "100ms").await;
    site.lock().unwrap().fault = Some((0, failure()));

    assert_fails(gate.send(article("Hello")).await, "the database went away");
    gate.retry(article("Hello")).await.assert_outcome(200, "created");
    assert_eq!(site.lock().unwrap().articles.len(), 1);
}

#[tokio::test]
async fn an_article_that_lacks_a_language_is_no_success_and_is_not_created_again() {
    let (server, site) = Site::start();
    let gate = gate_with_lookup(&server, "1ms").await;
    site.lock().unwrap().fault = Some((1, failure()));

    assert_fails(gate.send(article("Hello")).await, "the database went away");
    assert_fails(gate.send(article("Hello")).await, "lacks `de`");
    let without_store = gate_with_lookup(&server, "1ms").await;
    assert_fails(without_store.send(article("Hello")).await, "lacks `de`");
    assert_eq!(server.writes().len(), 1);
}
