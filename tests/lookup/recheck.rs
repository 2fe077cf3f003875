//! A deleted record can be created again. One that was only renamed cannot.

use serde_json::json;

use super::{OWN_CREDENTIALS, looking_up};
use crate::support::{Gate, Reply, Server, article, delete, guarded, post};

const ALWAYS: &str = "recheck: { get: '/articles/{id}', gone_if: { status: trash }, after: 0s }";
const HOURLY: &str = "recheck: { get: '/articles/{id}', after: 1h }";

#[tokio::test]
async fn a_record_deleted_through_the_gate_can_be_created_again_at_once() {
    let (cms, gate) = looking_up("", HOURLY).await;
    gate.send(article("a")).await.assert_outcome(201, "created");
    gate.send(delete("/articles/1")).await.assert_status(204);
    for outcome in ["created", "replayed"] {
        assert_eq!(gate.send(article("a")).await.assert_outcome(201, outcome).url(), cms.only_url());
    }
}

#[tokio::test]
async fn a_repeat_during_a_slow_delete_does_not_hide_the_deletion() {
    let (cms, gate) = looking_up("", HOURLY).await;
    gate.send(article("a")).await.assert_outcome(201, "created");
    let work = cms.hold_next_write();
    let deletion = gate.spawn(delete("/articles/1"));
    work.reached().await;
    gate.send(article("a")).await.assert_outcome(201, "replayed");
    work.release();
    deletion.await.unwrap().assert_status(204);
    assert_eq!(gate.send(article("a")).await.assert_outcome(201, "created").url(), cms.only_url());
}

#[tokio::test]
async fn a_restart_does_not_hide_a_deletion() {
    let (cms, mut gate) = looking_up("", HOURLY).await;
    gate.send(article("a")).await.assert_outcome(201, "created");
    gate.send(delete("/articles/1")).await.assert_status(204);
    gate.restart().await;
    assert_eq!(gate.send(article("a")).await.assert_outcome(201, "created").url(), cms.only_url());
}

#[tokio::test]
async fn a_record_deleted_or_trashed_behind_the_gate_s_back_can_be_created_again() {
    let (cms, gate) = guarded(&format!("{ALWAYS}, on_mismatch: reject")).await;
    gate.send(article("a")).await.assert_outcome(201, "created");
    cms.remove(1);
    gate.send(article("a")).await.assert_outcome(201, "created");
    cms.edit(2, "status", json!("trash"));
    let rewritten = post("/articles").json(json!({ "alias": "a", "title": "Rewritten" }));
    assert_eq!(gate.send(rewritten).await.assert_outcome(201, "created").json()["id"], 3);
}

#[tokio::test]
async fn a_renamed_record_is_not_gone() {
    let (cms, gate) = looking_up("on_absent: resend, settle: 0s", &format!("{ALWAYS}, audit: false")).await;
    gate.send(article("a")).await.assert_outcome(201, "created");
    cms.edit(1, "alias", json!("renamed"));
    assert_eq!(gate.send(article("a")).await.assert_outcome(201, "replayed").url(), cms.only_url());
    assert_eq!(cms.reads().last().unwrap().path(), "/articles/1");
}

#[tokio::test]
async fn any_doubt_replays() {
    let (cms, gate) = guarded(ALWAYS).await;
    gate.send(article("a")).await.assert_outcome(201, "created");
    for answer in [
        Reply::body(404, "text/html", "<html>No such site</html>"),
        Reply::status(404),
        Reply::json(401, json!({})),
        Reply::json(500, json!({ "status": "trash" })),
        Reply::json(200, json!({ "status": "draft" })),
        Reply::Close,
    ] {
        cms.answer_reads_with(Some(answer));
        gate.send(article("a")).await.assert_outcome(201, "replayed");
    }

    cms.answer_reads_with(Some(Reply::json(404, json!({}))));
    cms.commit_next_write_then(Reply::json(201, json!({ "url": "/no-id" })));
    gate.send(article("b")).await.assert_outcome(201, "created");
    gate.send(article("b")).await.assert_outcome(201, "replayed");
}

#[tokio::test]
async fn a_repeat_soon_after_the_create_asks_nothing() {
    let (cms, gate) = guarded(&format!("{HOURLY}, audit: false")).await;
    gate.send(article("a")).await.assert_outcome(201, "created");
    gate.send(article("a")).await.assert_outcome(201, "replayed");
    assert!(cms.reads().is_empty());
}

#[tokio::test]
async fn a_crowd_that_sees_the_same_deletion_recreates_once() {
    let (cms, gate) = guarded(ALWAYS).await;
    gate.send(article("a")).await.assert_outcome(201, "created");
    cms.remove(1);
    for response in gate.send_all(vec![article("a"); 50]).await {
        assert_eq!(response.assert_status(201).url(), cms.only_url());
    }
}

#[tokio::test]
async fn the_gate_s_own_credentials_let_another_caller_recreate() {
    let (cms, gate) = looking_up(OWN_CREDENTIALS, ALWAYS).await;
    cms.keep_records_private();
    gate.send(article("a").bearer("alice")).await.assert_outcome(201, "created");
    gate.send(article("a").bearer("bob")).await.assert_problem(409, "other_caller");
    cms.remove(1);
    assert_eq!(gate.send(article("a").bearer("bob")).await.assert_outcome(201, "created").url(), cms.only_url());
}

#[tokio::test]
async fn a_repeat_that_spells_the_path_in_another_case_asks_at_the_first_spelling() {
    let cms = Server::answering(|request| match (request.is_read(), request.path()) {
        (false, _) => Reply::json(201, json!({ "id": 1, "url": "/a" })),
        (true, "/News/articles/1") => Reply::json(200, json!({ "id": 1 })),
        (true, _) => Reply::json(404, json!({})),
    });
    let route = "routes: [{ name: articles, match: { method: POST, path: '/{site}/articles' },
        once: { recheck: { get: '/{path.site}/articles/{id}', after: 0s } } }]";
    let gate = Gate::to(cms.url()).config(route).start().await;
    gate.send(post("/News/articles").json(json!({ "alias": "a" }))).await.assert_outcome(201, "created");
    while cms.reads().is_empty() {
        gate.send(post("/news/articles").json(json!({ "alias": "a" }))).await.assert_outcome(201, "replayed");
    }
    assert_eq!(cms.writes().len(), 1);
}
