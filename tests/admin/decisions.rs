//! The operator has the last word on an unknown key, and no word on one in flight.

use serde_json::json;

use super::{LOOKUP, admin, keys, lose_answer, state_of};
use crate::support::{Reply, article, get, guarded, post};

#[tokio::test]
async fn a_held_key_is_created_only_after_release() {
    let (cms, gate) = guarded(&LOOKUP.replace("settle", "on_absent: hold, settle")).await;
    cms.fail_next_write(Reply::status(500));
    gate.send(article("hello")).await.assert_outcome(500, "unknown");

    for _ in 0..3 {
        gate.send(article("hello")).await.assert_problem(503, "outcome_unknown");
    }
    keys(&gate, &["reconcile", "hello"]).await.assert_exit(0).assert_mentions("the CMS shows no record");
    gate.send(article("hello")).await.assert_problem(503, "outcome_unknown");
    assert_eq!((cms.writes().len(), cms.records().len()), (1, 0));

    keys(&gate, &["release", "hello"]).await.assert_exit(0).assert_mentions("It was unknown");
    gate.send(article("hello")).await.assert_outcome(201, "created");
    assert_eq!(gate.send(article("hello")).await.assert_outcome(201, "replayed").url(), cms.only_url());
}

#[tokio::test]
async fn an_adopted_url_survives_a_crash_and_goes_only_to_the_sender() {
    let (cms, mut gate) = guarded("").await;
    cms.commit_next_write_then(Reply::Close);
    gate.send(article("hello").bearer("sender")).await.assert_problem(503, "outcome_unknown");

    let adopted = keys(&gate, &["adopt", "hello", "--url", &cms.only_url(), "--id", "1", "--json"]).await.json();
    assert_eq!([&adopted["state"], &adopted["id"], &adopted["history"][2]["kind"]], ["done", "1", "adopted"]);
    gate.restart().await;

    gate.send(article("hello").bearer("other")).await.assert_problem(409, "other_caller").assert_hides("cms.test");
    assert_eq!(
        gate.send(article("hello").bearer("sender")).await.assert_outcome(201, "replayed").url(),
        cms.only_url()
    );
}

#[tokio::test]
async fn reconcile_asks_with_lent_credentials_and_keeps_none() {
    let (cms, gate) = guarded(LOOKUP).await;
    cms.accept_tokens(&["sender", "lent-secret"]);
    cms.hide_records(true);
    cms.commit_next_write_then(Reply::Close);
    gate.send(article("hello").bearer("sender")).await.assert_problem(503, "outcome_unknown");
    cms.hide_records(false);

    keys(&gate, &["reconcile", "hello"]).await.assert_exit(0).assert_mentions("answered 401");
    let malformed = keys(&gate, &["reconcile", "hello", "-H", "Bearer lent-secret"]).await.assert_exit(2);
    let found = keys(&gate, &["reconcile", "hello", "-H", "Authorization: Bearer lent-secret", "--json"]).await;
    assert_eq!(found.json()["url"], cms.only_url());
    assert!(![malformed.stderr, found.stdout, gate.log()].concat().contains("lent-secret"));

    gate.send(article("hello").bearer("stranger")).await.assert_hides("cms.test");
    assert_eq!(gate.send(article("hello").bearer("sender")).await.assert_status(201).url(), cms.only_url());
}

#[tokio::test]
async fn a_key_in_flight_is_left_alone() {
    let (cms, gate) = guarded(LOOKUP).await;
    let hold = cms.commit_next_write_then_hold();
    let first = gate.spawn(article("hello"));
    hold.reached().await;
    let listed = admin(&gate, get("/api/keys?state=in_flight")).await.json();
    let key = listed["keys"][0]["key"].as_str().unwrap();

    for (action, body) in [("release", json!({})), ("reconcile", json!({})), ("adopt", json!({ "url": "/wrong" }))] {
        admin(&gate, post(&format!("/api/keys/{key}/{action}")).json(body)).await.assert_problem(409, "in_flight");
    }
    keys(&gate, &["release", "hello"]).await.assert_exit(1).assert_mentions("in flight");
    assert_eq!(gate.logged("audit").await["result"], "in_flight");

    hold.release();
    first.await.unwrap().assert_outcome(201, "created");
    assert_eq!(gate.send(article("hello")).await.assert_outcome(201, "replayed").url(), cms.only_url());
}

#[tokio::test]
async fn a_decision_about_an_unknown_key_does_not_hit_one_that_is_done_by_now() {
    let (cms, gate) = guarded("").await;
    gate.send(article("hello")).await.assert_status(201);

    keys(&gate, &["release", "hello", "--if-state", "unknown"]).await.assert_exit(1).assert_mentions("is done now");
    keys(&gate, &["adopt", "hello", "--url", "/wrong", "--if-state", "unknown"]).await.assert_exit(1);
    assert_eq!(gate.send(article("hello")).await.assert_outcome(201, "replayed").url(), cms.only_url());
}

#[tokio::test]
async fn bad_input_is_named_and_changes_nothing() {
    let (cms, gate) = guarded("").await;
    let key = lose_answer(&cms, &gate, "hello").await;

    for (action, body, named) in [
        ("adopt", "", "url"),
        ("adopt", "url=/a", "JSON"),
        ("adopt", r#"{"url": ""}"#, "URL"),
        ("adopt", r#"{"url": "URL"}"#, "URL"),
        ("adopt", r#"{"url": "javascript://a"}"#, "URL"),
        ("adopt", r#"{"url": "https://cms.test/a\nb"}"#, "URL"),
        ("adopt", r#"{"url": "/a", "id": []}"#, "`id`"),
        ("release", r#"{"if_stat": "done"}"#, "if_stat"),
        ("reconcile", r#"{"headers": {"a b": "c"}}"#, "header"),
    ] {
        let request = post(&format!("/api/keys/{key}/{action}")).json_text(body);
        admin(&gate, request).await.assert_problem(400, "request_invalid").assert_mentions(named);
    }
    admin(&gate, post(&format!("/api/keys/{key}/reconcile"))).await.assert_problem(409, "no_lookup");
    admin(&gate, get(&format!("/api/keys/{key}/release"))).await.assert_problem(405, "method_not_allowed");
    for other in ["hello", &"0".repeat(64)] {
        admin(&gate, post(&format!("/api/keys/{other}/release"))).await.assert_problem(404, "not_found");
    }
    assert_eq!(state_of(&gate, &key).await, "unknown");
}

#[tokio::test]
async fn the_audit_log_says_who_did_what_and_what_a_released_key_was() {
    let (cms, gate) = guarded("").await;
    let key = lose_answer(&cms, &gate, "hello").await;
    keys(&gate, &["adopt", "hello", "--url", &cms.only_url()]).await.assert_exit(0);
    keys(&gate, &["reconcile", "hello"]).await.assert_exit(0);
    keys(&gate, &["release", "hello"]).await.assert_exit(0).assert_mentions(&cms.only_url());

    gate.logged(r#""action":"release""#).await;
    let lines: Vec<_> = gate.log_lines().into_iter().filter(|line| line["message"] == "audit").collect();
    assert_eq!(lines.iter().map(|line| &line["action"]).collect::<Vec<_>>(), ["adopt", "reconcile", "release"]);
    let released = ["key", "alias", "was", "url"].map(|field| &lines[2][field]);
    assert_eq!(released, [&*key, "hello", "done", &cms.only_url()]);
    assert!(lines[2]["span"]["peer"].as_str().unwrap().starts_with("127.0.0.1:"), "{}", lines[2]);
}
