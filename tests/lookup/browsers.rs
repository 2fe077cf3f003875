//! A page on another origin can read what the gate says, wherever the CMS allows that origin.

use super::looking_up;
use crate::support::{Cms, Reply, Request, Response, article, post};

const ALLOWED: [&str; 2] = ["https://app.test", "https://second.test"];

fn allow_origins(cms: &Cms) {
    cms.rewrite_answers(|request, answer| match request.header("origin").filter(|origin| ALLOWED.contains(origin)) {
        Some(origin) => {
            answer.header("Access-Control-Allow-Origin", origin).header("Access-Control-Allow-Credentials", "true")
        }
        None => answer,
    });
}

#[track_caller]
fn assert_readable(response: &Response, origin: &str) {
    assert_eq!(response.header("access-control-allow-origin"), Some(origin), "{response:?}");
    assert_eq!(response.header("access-control-allow-credentials"), Some("true"));
    assert!(response.header("access-control-expose-headers").unwrap().contains("Location"));
}

#[tokio::test]
async fn a_recovered_answer_and_the_gate_s_errors_can_be_read() {
    let (cms, gate) = looking_up("", "").await;
    allow_origins(&cms);
    cms.commit_next_write_then(Reply::Close);
    let recovered = gate.send(article("a").header("Origin", ALLOWED[0])).await.assert_outcome(201, "recovered");
    assert_readable(&recovered, ALLOWED[0]);
    assert_eq!(recovered.header("location"), Some(&*cms.only_url()));

    let refusal = gate.send(post("/articles").header("Origin", ALLOWED[0])).await.assert_problem(400, "key_missing");
    assert_readable(&refusal, ALLOWED[0]);
    let stranger = gate.send(article("a").header("Origin", "https://stranger.test")).await.assert_status(201);
    assert_eq!(stranger.header("access-control-allow-origin"), None);
}

#[tokio::test]
async fn a_replay_allows_the_origin_that_asks_for_it() {
    let (cms, gate) = looking_up("", "").await;
    allow_origins(&cms);
    for (origin, outcome) in ALLOWED.into_iter().zip(["created", "replayed"]) {
        assert_readable(&gate.send(article("a").header("Origin", origin)).await.assert_outcome(201, outcome), origin);
    }
}

#[tokio::test]
async fn the_browser_s_preflight_is_remembered_for_when_the_cms_is_down() {
    let (cms, gate) = looking_up("before_create: false", "").await;
    allow_origins(&cms);
    gate.send(Request::new("OPTIONS", "/articles").header("Origin", ALLOWED[0])).await.assert_status(200);
    cms.go_down().await;
    let refusal = gate.send(article("a").header("Origin", ALLOWED[0])).await;
    assert_readable(&refusal.assert_problem(502, "upstream_unreachable"), ALLOWED[0]);
}
