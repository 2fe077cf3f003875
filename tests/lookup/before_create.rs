//! Content that is older than the gate, or than its store, is not created again.

use serde_json::json;

use super::{gate_for, looking_up};
use crate::support::{Reply, article};

#[tokio::test]
async fn with_the_store_gone_an_existing_article_is_recovered() {
    let (cms, gate) = looking_up("", "").await;
    gate.send(article("a").bearer("alice")).await.assert_outcome(201, "created");
    drop(gate);

    let gate = gate_for(&cms, "", "").start().await;
    for outcome in ["recovered", "replayed"] {
        assert_eq!(gate.send(article("a").bearer("alice")).await.assert_outcome(201, outcome).url(), cms.only_url());
    }
    assert!(cms.reads().iter().all(|lookup| lookup.bearer() == Some("alice")));
}

#[tokio::test]
async fn an_alias_that_other_content_has_is_taken() {
    let (cms, gate) = looking_up("verify: { title: '{body.title}' }", "").await;
    cms.insert(json!({ "alias": "a", "title": "Someone else's" }));
    cms.insert(json!({ "alias": "b", "title": "Hello" }));
    cms.insert(json!({ "alias": "b", "title": "Hello" }));
    for alias in ["a", "b"] {
        gate.send(article(alias)).await.assert_problem(422, "alias_taken");
    }
    assert!(cms.writes().is_empty());

    cms.remove(1);
    gate.send(article("a")).await.assert_outcome(201, "created");
}

#[tokio::test]
async fn nothing_is_sent_while_the_cms_cannot_be_asked() {
    let (cms, gate) = looking_up("", "").await;
    for answer in [Reply::status(500), Reply::status(503), Reply::Close] {
        cms.answer_reads_with(Some(answer));
        let refusal = gate.send(article("a")).await.assert_problem(503, "lookup_unavailable");
        assert!(refusal.header("retry-after").is_some() && cms.writes().is_empty());
    }
    cms.answer_reads_with(None);
    gate.send(article("a")).await.assert_outcome(201, "created");
}

#[tokio::test]
async fn a_caller_that_may_write_but_not_read_can_create() {
    let (cms, gate) = looking_up("", "").await;
    for status in [401, 403, 404, 405] {
        cms.answer_reads_with(Some(Reply::status(status)));
        gate.send(article(&status.to_string())).await.assert_outcome(201, "created");
    }
}

#[tokio::test]
async fn it_can_be_turned_off() {
    let (cms, gate) = looking_up("before_create: false", "audit: false").await;
    gate.send(article("a")).await.assert_outcome(201, "created");
    assert!(cms.reads().is_empty());
}

#[tokio::test]
async fn a_crowd_still_makes_one_record() {
    let (cms, gate) = looking_up("", "").await;
    for response in gate.send_all(vec![article("a"); 100]).await {
        assert_eq!(response.assert_status(201).url(), cms.only_url());
    }
}

#[tokio::test]
async fn a_crash_during_the_look_leaves_the_key_free() {
    let (cms, mut gate) = looking_up("", "").await;
    let look = cms.hold_next_read();
    let _client = gate.begin(article("a")).await;
    look.reached().await;
    gate.restart().await;
    assert_eq!(gate.send(article("a")).await.assert_outcome(201, "created").url(), cms.only_url());
}

#[tokio::test]
async fn the_lookup_carries_nothing_of_the_create_that_would_change_its_meaning() {
    let (cms, gate) = looking_up("", "").await;
    let misleading = ["X-HTTP-Method-Override", "If-None-Match", "Range", "Idempotency-Key"];
    let request = misleading.into_iter().fold(article("a"), |request, name| request.header(name, "POST"));
    gate.send(request.header("Accept-Encoding", "zstd")).await.assert_outcome(201, "created");

    let lookup = cms.reads().remove(0);
    assert!(lookup.body.is_empty() && misleading.iter().all(|name| lookup.header(name).is_none()), "{lookup:?}");
    assert_eq!(lookup.headers.all("accept-encoding"), ["identity"]);
}
