//! The gate dies, or its store fails, at the worst moment.

use serde_json::json;

use crate::support::{ARTICLES, Cms, Gate, Reply, Request, article, articles_with, get, guarded, noise, post};

/// Writes past 256 KiB of any file fail, as on a full disk. POSIX counts this limit in blocks of 512 bytes.
const SMALL_DISK: &str = "trap '' XFSZ; ulimit -f 512";

#[tokio::test]
async fn after_kill_9_a_repeat_is_replayed_from_disk() {
    let (cms, mut gate) = guarded("").await;
    let first = gate.send(article("a").bearer("alice")).await.assert_outcome(201, "created");
    gate.restart().await;

    let repeat = gate.send(article("a").bearer("alice")).await.assert_outcome(201, "replayed");
    assert_eq!((&repeat.body, repeat.header("etag")), (&first.body, first.header("etag")));
    gate.send(article("a").bearer("mallory")).await.assert_problem(409, "other_caller");
    assert_eq!(cms.received().len(), 1);
}

#[tokio::test]
async fn a_key_that_was_in_flight_at_kill_9_is_unknown_and_not_resent() {
    let (cms, mut gate) = guarded("").await;
    let answer = cms.commit_next_write_then_hold();
    let _client = gate.begin(article("a")).await;
    answer.reached().await;

    for _ in 0..2 {
        gate.restart().await;
        gate.send(article("a")).await.assert_problem(503, "outcome_unknown");
    }
    assert_eq!(cms.writes().len(), 1);
}

#[tokio::test]
async fn a_key_that_was_freed_stays_free_after_kill_9() {
    let (cms, mut gate) = guarded("").await;
    cms.fail_next_write(Reply::status(422));
    gate.send(article("a")).await.assert_outcome(422, "not_applied");
    gate.restart().await;
    gate.send(article("a")).await.assert_outcome(201, "created");
}

#[tokio::test]
async fn kill_9_under_load_neither_duplicates_nor_forgets() {
    let (cms, mut gate) = guarded("").await;
    let requests: Vec<_> = (0..150).map(|number| article(&format!("a{number}"))).collect();
    let mut told = Vec::new();
    for round in 1..=3 {
        let address = gate.address();
        let send = |request| tokio::spawn(async move { Request::try_send(&request, address).await });
        let clients: Vec<_> = requests[..round * 50].iter().cloned().map(send).collect();
        cms.wait_for(round * 50 - 49).await;
        gate.restart().await;
        for (number, client) in clients.into_iter().enumerate() {
            let success = client.await.unwrap().ok().filter(|response| response.status == 201);
            told.extend(success.map(|response| (number, response.url())));
        }
    }

    let last = gate.send_all(requests).await;
    for (number, url) in told {
        assert_eq!(last[number].clone().assert_outcome(201, "replayed").url(), url);
    }
    let aliases: std::collections::HashSet<_> = cms.records().iter().map(|record| record["alias"].clone()).collect();
    assert_eq!(aliases.len(), cms.records().len());
}

#[tokio::test]
async fn when_the_claim_cannot_be_stored_nothing_is_sent() {
    let cms = Cms::start();
    // A claim holds what `contains` looks for, so this one is larger than the disk.
    let config = articles_with(
        "lookup: { get: '/articles?alias={alias}', match: { alias: '{alias}' }, before_create: false,
                   verify: { text: { contains: '{body.text}' } } }",
    );
    let text: String = (0..400_000).map(|_| fastrand::alphanumeric()).collect();
    let request = post("/articles").json(json!({ "alias": "a", "text": text }));
    let gate = Gate::to(cms.url()).config(config).sled().after_shell(SMALL_DISK).start().await;

    let refusal = gate.send(request).await.assert_problem(503, "store_unavailable");
    assert!(refusal.header("retry-after").is_some());
    assert!(cms.received().is_empty());
    get("/readyz").send(gate.metrics_address()).await.assert_status(200);
    gate.send(get("/articles")).await.assert_status(200);
}

#[tokio::test]
async fn a_result_that_cannot_be_stored_is_not_reported_as_a_success() {
    let cms = Cms::start();
    let mut gate = Gate::to(cms.url()).config(ARTICLES).sled().after_shell(SMALL_DISK).start().await;
    let stored = 3;
    for number in 0..stored {
        gate.send(article(&format!("a{number}"))).await.assert_outcome(201, "created");
    }
    // The claim fits on the disk, and this answer cannot.
    cms.commit_next_write_then(Reply::json(201, json!({ "url": "/a", "text": noise(500_000) })));
    let failure = gate.send(article(&format!("a{stored}"))).await;
    assert_eq!(failure.status, 503, "{failure:?}");
    let unsaved = article(&format!("a{stored}"));
    assert!(gate.send(unsaved.clone()).await.status >= 400);
    gate.kill().await;

    let gate = Gate::to(cms.url()).config(ARTICLES).store(gate.store()).start().await;
    gate.send(unsaved).await.assert_problem(503, "outcome_unknown");
    for number in 0..stored {
        gate.send(article(&format!("a{number}"))).await.assert_outcome(201, "replayed");
    }
    assert_eq!(cms.writes().len(), stored + 1);
}
