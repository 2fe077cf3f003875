//! `retry` routes: the gate repeats what is harmless to repeat, within a budget.

use std::time::Duration;

use serde_json::json;

use crate::support::{Cms, Gate, GateBuilder, Reply, Server, delete, post, put};

fn retrying(upstream: &Server, settings: &str) -> GateBuilder {
    let rule = "{ method: [PUT, DELETE], path: '/articles/{id}' }";
    Gate::to(upstream.url()).config(format!("routes: [{{ name: edits, match: {rule}, retry: {{ {settings} }} }}]"))
}

async fn start() -> (Cms, Gate) {
    let cms = Cms::start();
    cms.insert(json!({ "title": "Old" }));
    let gate = retrying(&cms, "attempts: 3, backoff: 1ms").start().await;
    (cms, gate)
}

#[tokio::test]
async fn a_passing_fault_is_hidden_from_the_client() {
    let cut_off = Reply::json(200, json!({ "title": "half" })).cut_off();
    for fault in [Reply::Close, Reply::Reset, cut_off, Reply::status(502), Reply::status(503), Reply::status(504)] {
        let (cms, gate) = start().await;
        cms.fail_next_write(fault);
        let body = json!({ "title": "x".repeat(100_000) });
        let response = gate.send(put("/articles/1").json(body.clone()).chunked(999)).await.assert_status(200);
        assert_eq!((&response.json()["title"], &cms.records()[0]["title"]), (&body["title"], &body["title"]));
        assert!(cms.writes().len() == 2 && cms.writes().iter().all(|request| request.json() == body));
    }
}

#[tokio::test]
async fn a_time_out_is_retried() {
    let upstream = Server::scripted([Reply::Hang, Reply::status(200)]);
    let gate = retrying(&upstream, "backoff: 1ms").and("upstream: { url: '${UPSTREAM}', timeout: 1s }").start().await;
    gate.send(put("/articles/1")).await.assert_status(200);
}

#[tokio::test]
async fn a_4xx_or_a_500_is_final() {
    let (cms, gate) = start().await;
    for (status, count) in [400, 404, 408, 409, 429, 500].into_iter().zip(1..) {
        cms.fail_next_write(Reply::status(status).header("Retry-After", "0"));
        gate.send(put("/articles/1")).await.assert_status(status);
        assert_eq!(cms.writes().len(), count);
    }
}

#[tokio::test]
async fn the_delay_grows_and_the_last_answer_is_passed_on() {
    let upstream = Server::scripted([Reply::json(503, json!("still down"))]);
    let gate = retrying(&upstream, "attempts: 4, backoff: 100ms").start().await;
    gate.send(put("/articles/1")).await.assert_status(503).assert_mentions("still down");

    let sent = upstream.received();
    assert_eq!(sent.len(), 4);
    // Jitter takes off at most a quarter.
    for (pair, least) in sent.windows(2).zip([75, 150, 300]) {
        assert!(pair[1].at - pair[0].at >= Duration::from_millis(least));
    }
}

#[tokio::test]
async fn retry_after_is_honoured_or_left_to_the_client() {
    let (cms, gate) = start().await;
    cms.fail_next_write(Reply::status(503).header("Retry-After", "1"));
    gate.send(put("/articles/1")).await.assert_status(200);
    assert!(cms.writes()[1].at - cms.writes()[0].at >= Duration::from_secs(1));

    for far_off in ["3600", "Fri, 31 Dec 2100 23:59:59 GMT", "99999999999999999999999"] {
        cms.fail_next_write(Reply::status(503).header("Retry-After", far_off));
        assert_eq!(gate.send(put("/articles/1")).await.assert_status(503).header("retry-after"), Some(far_off));
    }
}

#[tokio::test]
async fn a_delete_that_may_have_worked_makes_the_next_404_a_success() {
    for loss in [Reply::Close, Reply::status(504)] {
        let (cms, gate) = start().await;
        cms.commit_next_write_then(loss);
        assert!(gate.send(delete("/articles/1")).await.assert_status(204).body.is_empty());
        assert!(cms.records().is_empty());
        gate.send(delete("/articles/1")).await.assert_status(404);
    }
}

#[tokio::test]
async fn only_a_delete_has_its_404_forgiven() {
    let (cms, gate) = start().await;
    cms.fail_next_write(Reply::Close);
    gate.send(put("/articles/2")).await.assert_status(404);
}

#[tokio::test]
async fn a_post_that_only_claims_to_be_a_put_is_not_repeated() {
    let (cms, gate) = start().await;
    cms.commit_next_write_then(Reply::Close);
    let claimed = post("/articles/new").header("X-HTTP-Method-Override", "PUT");
    assert!(gate.send(claimed).await.status >= 500);
    assert_eq!(cms.writes().len(), 1);
}

#[tokio::test]
async fn when_no_answer_comes_the_client_is_told_whether_anything_was_sent() {
    let upstream = Server::scripted([Reply::Close]);
    let gate = retrying(&upstream, "backoff: 1ms").start().await;
    gate.send(put("/articles/1")).await.assert_problem(503, "outcome_unknown");
    upstream.go_down().await;
    gate.send(put("/articles/1")).await.assert_problem(502, "upstream_unreachable");
}

#[tokio::test]
async fn in_an_outage_retries_add_at_most_a_fifth() {
    let upstream = Server::scripted([Reply::status(503)]);
    let gate = retrying(&upstream, "attempts: 5, backoff: 1ms").start().await;
    for _ in 0..10 {
        let responses = gate.send_all(vec![put("/articles/1"); 100]).await;
        assert!(responses.iter().all(|response| response.status == 503));
    }
    let seen = upstream.received().len();
    assert!((1001..=1200).contains(&seen), "{seen}");
}
