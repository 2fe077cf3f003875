//! A stored answer goes only to the credentials that earned it.

use serde_json::json;

use crate::support::{ARTICLES, Cms, Gate, Reply, Request, article, get, guarded, post};

#[tokio::test]
async fn a_wrong_missing_or_rotated_token_gets_no_stored_bytes_and_no_duplicate() {
    let (cms, gate) = guarded("").await;
    gate.send(article("a").bearer("alice")).await.assert_outcome(201, "created");
    for stranger in [article("a"), article("a").bearer("wrong"), article("a").bearer("alice-rotated")] {
        gate.send(stranger).await.assert_problem(409, "other_caller").assert_hides("cms.test");
    }
    gate.send(article("a").bearer("alice")).await.assert_outcome(201, "replayed");
    assert_eq!(cms.received().len(), 1);
}

#[tokio::test]
async fn every_usual_place_for_a_credential_counts() {
    let (_cms, gate) = guarded("on_mismatch: reject").await;
    let places = ["Authorization", "X-API-Key", "apikey", "X-Auth", "X-Access-Token", "Client-Secret", "Cookie"];
    for place in places.into_iter().chain(["?access_token", "?api_key", "?apiKey", "?secret"]) {
        let with = |secret: &str| match place.strip_prefix('?') {
            Some(name) => post(&format!("/articles?{name}={secret}")).json(json!({ "alias": place })),
            None => article(place).header(place, secret),
        };
        gate.send(with("s=1")).await.assert_outcome(201, "created");
        gate.send(with("s=2")).await.assert_problem(409, "other_caller").assert_hides("cms.test");
        gate.send(with("s=1")).await.assert_outcome(201, "replayed");
    }
}

#[tokio::test]
async fn what_changes_between_one_client_s_retries_does_not_count() {
    let (_cms, gate) = guarded("").await;
    let attempt = |number: &str| -> Request {
        let changing = ["Cookie", "Idempotency-Key", "X-Request-Id", "Traceparent", "User-Agent", "X-Forwarded-For"];
        changing.into_iter().fold(article("a").bearer("alice"), |request, name| request.header(name, number))
    };
    gate.send(attempt("1")).await.assert_outcome(201, "created");
    gate.send(attempt("2")).await.assert_outcome(201, "replayed");
}

#[tokio::test]
async fn caller_headers_replaces_the_list() {
    let (_cms, gate) = guarded("caller_headers: [X-Tenant]").await;
    gate.send(article("a").header("X-Tenant", "red").bearer("1")).await.assert_outcome(201, "created");
    gate.send(article("a").header("X-Tenant", "red").bearer("2")).await.assert_outcome(201, "replayed");
    gate.send(article("a").header("X-Tenant", "blue").bearer("1")).await.assert_problem(409, "other_caller");

    let (_cms, gate) = guarded("caller_headers: []").await;
    gate.send(article("a").bearer("1")).await.assert_outcome(201, "created");
    gate.send(article("a")).await.assert_outcome(201, "replayed");
}

#[tokio::test]
async fn a_mismatch_tells_another_caller_no_url() {
    let (_cms, gate) = guarded("on_mismatch: reject").await;
    gate.send(article("a").bearer("alice")).await.assert_outcome(201, "created");
    let changed = post("/articles").json(json!({ "alias": "a" })).bearer("mallory");
    gate.send(changed).await.assert_problem(422, "payload_mismatch").assert_hides("cms.test");
}

#[tokio::test]
async fn a_waiter_with_other_credentials_does_not_share_the_answer() {
    for (answer, status) in
        [(Reply::json(201, json!({ "url": "for-alice" })), 409), (Reply::json(500, json!("for-alice")), 503)]
    {
        let (cms, gate) = guarded("").await;
        let work = cms.commit_next_write_then_hold();
        let alice = gate.spawn(article("a").bearer("alice"));
        work.reached().await;
        let mut mallory = gate.begin(article("a").bearer("mallory")).await;
        gate.send(get("/articles")).await;
        work.release_with(answer);

        alice.await.unwrap().assert_mentions("for-alice");
        mallory.response().await.assert_status(status).assert_hides("for-alice");
    }
}

#[tokio::test]
async fn credentials_reach_neither_the_store_nor_the_log() {
    let cms = Cms::start();
    let lookup = "once: { lookup: { get: '/articles?alias={alias}', match: { alias: '{alias}' },
                  headers: { authorization: 'Bearer hush-own' } } }";
    let config = ARTICLES.replace("once: {}", &lookup.replace('\n', " "));
    let mut gate = Gate::to(cms.url()).config(config).sled().env("ONCEGATE_LOG", "trace").start().await;
    for (alias, fault) in [("done", None), ("unknown", Some(Reply::Close)), ("", None)] {
        fault.into_iter().for_each(|fault| cms.fail_next_write(fault));
        let request = post("/articles?access_token=hush-query").json(json!({ "alias": alias }));
        gate.send(request.bearer("hush-bearer").header("X-API-Key", "hush-key").header("Cookie", "hush")).await;
    }
    cms.fail_next_write(Reply::Close);
    gate.send(post("/unguarded?access_token=hush-query").bearer("hush-bearer")).await.assert_status(502);
    let metrics = gate.metrics().await;
    gate.stop().await;

    // Key records are compressed on disk, so only the export shows their text.
    let export = gate.run(&["store", "export", "--config", "oncegate.yaml"]).await.assert_exit(0).stdout;
    assert!(export.contains("cms.test"), "this test can no longer read the store");
    let stored = export + &text_under(&gate.store().sled_path());
    assert!(!stored.contains("hush") && !stored.contains("cookie-secret"));
    assert!(!gate.log().contains("hush") && !metrics.contains("hush"));
}

fn text_under(path: &std::path::Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| text_under(&entry.unwrap().path())).collect(),
        Err(_) => String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned(),
    }
}
