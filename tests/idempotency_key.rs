//! `Idempotency-Key` on writes that match no route, after draft-ietf-httpapi-idempotency-key-header-07.
//!
//! The draft asks for 400 on a bad key, 422 on a reused one, and 409 while the first request is under way.
//! The gate gives that 409 only once the repeat has waited in vain for the first one's answer.

use serde_json::json;

use crate::support::{ARTICLES, Cms, Gate, Reply, Request, Server, article, get, guarded, post, put};

async fn keyed(more: &str) -> (Cms, Gate) {
    let cms = Cms::start();
    let gate = Gate::to(cms.url()).config("idempotency_key: { enabled: true }").and(more).start().await;
    (cms, gate)
}

fn order(key: &str) -> Request {
    post("/orders").json(json!({ "item": "book" })).idempotency_key(key)
}

#[tokio::test]
async fn concurrent_requests_with_one_key_run_once() {
    let (cms, gate) = keyed("").await;
    for response in gate.send_all(vec![order("k"); 100]).await {
        assert_eq!(response.assert_status(201).url(), cms.only_url());
    }
}

#[tokio::test]
async fn every_kind_of_write_is_guarded() {
    let (cms, gate) = keyed("").await;
    cms.insert(json!({}));
    for (method, status) in [("POST", 200), ("PUT", 200), ("PATCH", 200), ("DELETE", 204)] {
        for outcome in ["created", "replayed"] {
            gate.send(Request::new(method, "/orders/1").idempotency_key(method)).await.assert_outcome(status, outcome);
        }
    }
    assert_eq!(cms.writes().len(), 4);
}

#[tokio::test]
async fn reads_and_writes_without_a_key_pass() {
    let (cms, gate) = keyed("").await;
    for request in [get("/orders").idempotency_key("k"), post("/orders")] {
        for _ in 0..2 {
            assert_eq!(gate.send(request.clone()).await.outcome(), None);
        }
    }
    assert_eq!(cms.received().len(), 4);
}

#[tokio::test]
async fn the_header_means_nothing_until_it_is_enabled() {
    let (cms, gate) = guarded("").await;
    gate.send_all([order("k"), order("k")]).await;
    assert_eq!(cms.records().len(), 2);
}

#[tokio::test]
async fn a_route_takes_precedence() {
    let (cms, gate) = keyed(ARTICLES).await;
    gate.send(article("a").idempotency_key("1")).await.assert_outcome(201, "created");
    gate.send(article("a").idempotency_key("2")).await.assert_outcome(201, "replayed");
    assert_eq!(cms.records().len(), 1);
}

#[tokio::test]
async fn one_key_with_another_body_method_path_or_query_is_422() {
    let (cms, gate) = keyed("").await;
    gate.send(order("k")).await.assert_outcome(201, "created");
    let book = json!({ "item": "book" });
    for other in [
        post("/orders").json(json!({ "item": "pen" })),
        put("/orders").json(book.clone()),
        post("/orders").json(book.clone()).header("X-HTTP-Method-Override", "DELETE"),
        post("/refunds").json(book.clone()),
        // Ids in paths are often case-sensitive.
        post("/ORDERS").json(book.clone()),
        post("/orders?gift=1").json(book),
    ] {
        gate.send(other.idempotency_key("k")).await.assert_problem(422, "payload_mismatch");
    }
    assert_eq!(cms.writes().len(), 1);
}

#[tokio::test]
async fn quoted_and_bare_forms_are_one_key() {
    let (cms, gate) = keyed("").await;
    let longest = "k".repeat(255);
    let pairs =
        [("8e03978e-40d5", "\"8e03978e-40d5\""), (r#"a"b\c"#, r#""a\"b\\c""#), (&longest, &format!("\"{longest}\""))];
    for (bare, quoted) in pairs {
        gate.send(order(quoted)).await.assert_outcome(201, "created");
        gate.send(order(bare)).await.assert_outcome(201, "replayed");
        assert_eq!(cms.writes().last().unwrap().header("idempotency-key"), Some(quoted));
    }
    gate.send(order("8E03978E-40D5")).await.assert_outcome(201, "created");
}

#[tokio::test]
async fn an_empty_overlong_or_ambiguous_key_is_400() {
    let (cms, gate) = keyed("").await;
    let twice = order("a").repeat_header("Idempotency-Key", "b");
    for request in [order(""), order("\"\""), order(&"k".repeat(256)), twice] {
        gate.send(request).await.assert_problem(400, "key_invalid");
    }
    assert!(cms.received().is_empty());
}

#[tokio::test]
async fn another_caller_gets_no_stored_bytes_and_no_second_write() {
    let (cms, gate) = keyed("").await;
    gate.send(order("k").bearer("alice")).await.assert_outcome(201, "created");
    gate.send(order("k").bearer("bob")).await.assert_problem(409, "other_caller").assert_hides("cms.test");
    gate.send(order("k").bearer("bob").body("other")).await.assert_status(422).assert_hides("cms.test");
    assert_eq!(cms.writes().len(), 1);
}

#[tokio::test]
async fn a_refusal_frees_the_key_and_a_lost_answer_holds_it() {
    let (cms, gate) = keyed("").await;
    cms.fail_next_write(Reply::status(401));
    gate.send(order("k").bearer("expired")).await.assert_outcome(401, "not_applied");
    cms.commit_next_write_then(Reply::Close);
    for _ in 0..2 {
        gate.send(order("k").bearer("fresh")).await.assert_problem(503, "outcome_unknown");
    }
    assert_eq!(cms.records().len(), 1);
}

#[tokio::test]
async fn any_bytes_can_be_uploaded_up_to_the_limit() {
    let (cms, gate) = keyed("limits: { body: 100KiB, upload: 256KiB }").await;
    let image: Vec<u8> = b"PNG".iter().copied().chain((0..200_000).map(|_| fastrand::u8(..))).collect();
    for (content_type, body) in
        [("image/png", image.clone()), ("application/json", b"{\"line\":1}\n{\"line\":2}\n".to_vec())]
    {
        let upload =
            |body: &[u8]| post("/media").header("Content-Type", content_type).body(body).idempotency_key(content_type);
        gate.send(upload(&body)).await.assert_outcome(201, "created");
        gate.send(upload(&body).chunked(5000)).await.assert_outcome(201, "replayed");
        gate.send(upload(&body[1..])).await.assert_problem(422, "payload_mismatch");
        assert_eq!(cms.writes().last().unwrap().body, body);
    }
    let too_large = post("/media").body(image.repeat(2));
    gate.send(too_large.clone().idempotency_key("k"))
        .await
        .assert_problem(413, "body_too_large")
        .assert_mentions("limits.upload");
    gate.send(too_large).await.assert_status(201);
}

#[tokio::test]
async fn expired_keys_leave_the_store_and_can_be_used_again() {
    let cms = Cms::start();
    let gate = Gate::to(cms.url()).config("idempotency_key: { enabled: true, retention: 1s }").start().await;
    gate.send_all((0..20).map(|number| order(&number.to_string()))).await;
    assert_eq!(cms.records().len(), 20);
    gate.metric_reaches("oncegate_keys", &[], 0.0).await;
    gate.send(order("0").body("another order")).await.assert_outcome(201, "created");
}

#[tokio::test]
async fn the_space_of_expired_keys_is_used_again() {
    const ROUNDS: u64 = 20;
    const ANSWERS: u64 = 6;
    const SIZE: u64 = 1 << 20;

    let image: Vec<u8> = (0..SIZE).map(|_| fastrand::u8(..)).collect();
    let upstream = Server::scripted([Reply::body(201, "image/png", image)]);
    let config = "idempotency_key: { enabled: true, retention: 100ms }";
    let gate = Gate::to(upstream.url()).config(config).sled().start().await;
    for round in 0..ROUNDS {
        for number in 0..ANSWERS {
            gate.send(order(&format!("{round}-{number}"))).await.assert_outcome(201, "created");
        }
        gate.metric_reaches("oncegate_keys", &[], 0.0).await;
    }
    let on_disk = size_under(&gate.store().sled_path());
    // Without reuse, the files would hold every answer.
    assert!(on_disk < ROUNDS * ANSWERS * SIZE, "{} MiB", on_disk >> 20);
}

fn size_under(path: &std::path::Path) -> u64 {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| size_under(&entry.unwrap().path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}
