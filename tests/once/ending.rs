//! A key that is made of content alone is a guess, and ends once the guess is known to be wrong.

use serde_json::json;

use crate::support::{Reply, Request, eventually, guarded, post, put};

const BY_CONTENT: &str = "alias: '{fingerprint}'";

fn stub() -> Request {
    post("/articles").json(json!({ "title": "Draft", "status": "draft" }))
}

#[tokio::test]
async fn a_second_stub_does_not_get_the_record_that_the_first_has_become() {
    let (cms, mut gate) = guarded(BY_CONTENT).await;
    for story in ["A", "B", "C"] {
        let id = gate.send(stub()).await.assert_outcome(201, "created").json()["id"].clone();
        assert_eq!(gate.send(stub()).await.assert_outcome(201, "replayed").json()["id"], id);
        gate.send(put(&format!("/articles/{id}")).json(json!({ "title": story }))).await.assert_status(200);
        gate.restart().await;
    }
    assert_eq!(cms.records().iter().map(|record| &record["title"]).collect::<Vec<_>>(), ["A", "B", "C"]);
}

#[tokio::test]
async fn a_change_behind_the_gate_s_back_is_noticed_by_the_recheck() {
    let (cms, gate) = guarded(&format!("{BY_CONTENT}, recheck: {{ get: '/articles/{{id}}', after: 1h }}")).await;
    gate.send(stub()).await.assert_outcome(201, "created");
    cms.edit(1, "views", json!("12"));
    gate.send(stub()).await.assert_outcome(201, "replayed");
    cms.edit(1, "title", json!("Story A"));
    assert_eq!(gate.send(stub()).await.assert_outcome(201, "created").json()["id"], 2);
}

#[tokio::test]
async fn a_key_does_not_end_before_its_answer_has_reached_a_client() {
    for ends in ["changed", "answered"] {
        let (cms, gate) = guarded(&format!("{BY_CONTENT}, ends: {ends}")).await;
        let answer = cms.commit_next_write_then_hold();
        let client = gate.begin(stub()).await;
        answer.reached().await;
        drop(client);
        answer.release();
        eventually("the result", async || gate.metric("oncegate_keys", &[("state", "done")]).await == 1.0).await;
        gate.send(put("/articles/1").json(json!({ "title": "Edited" }))).await.assert_status(200);
        assert_eq!(gate.send(stub()).await.assert_outcome(201, "replayed").url(), cms.only_url());
    }
}

#[tokio::test]
async fn a_route_can_end_its_keys_as_soon_as_they_are_answered() {
    let (cms, gate) = guarded(&format!("{BY_CONTENT}, ends: answered")).await;
    for id in 1..=20 {
        assert_eq!(gate.send(stub()).await.assert_outcome(201, "created").json()["id"], id);
    }
    cms.commit_next_write_then(Reply::Close);
    for _ in 0..2 {
        gate.send(stub()).await.assert_problem(503, "outcome_unknown");
    }
    assert_eq!(cms.records().len(), 21);
}

#[tokio::test]
async fn a_client_that_says_it_is_retrying_gets_its_result_although_the_record_has_changed() {
    let (cms, gate) = guarded(BY_CONTENT).await;
    gate.send(stub().idempotency_key("k")).await.assert_outcome(201, "created");
    gate.send(put("/articles/1").json(json!({ "title": "A" }))).await.assert_status(200);
    assert_eq!(gate.send(stub().idempotency_key("k")).await.assert_outcome(201, "replayed").url(), cms.only_url());
}

#[tokio::test]
async fn without_a_key_twins_are_each_meant_and_only_one_whose_client_left_is_repeated() {
    let (cms, gate) = guarded("on_missing_key: content").await;
    for response in futures_util::future::join_all([(); 8].map(|()| gate.send(stub()))).await {
        response.assert_outcome(201, "created");
    }
    let answer = cms.commit_next_write_then_hold();
    let client = gate.begin(stub()).await;
    answer.reached().await;
    drop(client);
    answer.release();
    assert_eq!(gate.send(stub().bearer("another")).await.assert_outcome(201, "created").json()["id"], 10);
    assert_eq!(gate.send(stub()).await.assert_outcome(201, "replayed").json()["id"], 9);
    assert_eq!(cms.records().len(), 10);
}
