//! A caller gets its own record, and a corrected or a new request is not refused for another's sake.

use serde_json::json;

use super::{OWN_CREDENTIALS, gate_for, looking_up};
use crate::support::{Cms, Reply, Request, article, post, put};

const RESEND: &str = "on_absent: resend, settle: 100ms, verify: { title: '{body.title}' }";

fn briefing(title: &str) -> Request {
    post("/articles").json(json!({ "alias": "morning-briefing", "title": title }))
}

#[tokio::test]
async fn an_idempotency_key_binds_as_well_as_the_alias() {
    let cms = Cms::start();
    let mut gate = gate_for(&cms, RESEND, "").and("idempotency_key: { enabled: true }").start().await;
    gate.send(article("a-1").idempotency_key("job-77")).await.assert_outcome(201, "created");
    gate.restart().await;
    let refusal = gate.send(article("a-2").idempotency_key("job-77")).await.assert_problem(422, "payload_mismatch");
    assert_eq!(refusal.url(), cms.only_url());
    gate.send(article("a-1").idempotency_key("job-78")).await.assert_outcome(201, "replayed");

    let slugs = (0..20).map(|number| article(&format!("b-{number}")).idempotency_key("job-79"));
    gate.send_all(slugs).await;
    assert_eq!(cms.records().len(), 2);
}

#[tokio::test]
async fn a_request_that_is_corrected_after_it_was_proven_absent_is_created_once() {
    for refusal in [Reply::status(502), Reply::body(403, "text/html", "<html>Blocked</html>")] {
        let (cms, gate) = looking_up(RESEND, "on_mismatch: reject, not_applied: [422]").await;
        cms.fail_next_write(refusal);
        assert_eq!(gate.send(briefing("<script>")).await.outcome(), Some("unknown"));
        gate.retry(briefing("Corrected")).await.assert_outcome(201, "created");
        assert_eq!(gate.send(briefing("Corrected")).await.assert_outcome(201, "replayed").url(), cms.only_url());
    }
}

#[tokio::test]
async fn an_alias_that_a_renamed_record_has_left_can_be_used_again() {
    let (cms, gate) = looking_up(RESEND, "on_mismatch: reject").await;
    let last_week = gate.send(briefing("Last week")).await.assert_outcome(201, "created").url();
    gate.send(briefing("This week")).await.assert_problem(422, "payload_mismatch");
    gate.send(put("/articles/1").json(json!({ "alias": "briefing-51" }))).await.assert_status(200);
    assert_eq!(gate.send(briefing("Last week")).await.assert_outcome(201, "replayed").url(), last_week);

    let this_week = gate.retry(briefing("This week")).await.assert_outcome(201, "created").url();
    assert_eq!(gate.send(briefing("Last week")).await.assert_outcome(201, "replayed").url(), last_week);
    assert_eq!(gate.send(briefing("This week")).await.assert_outcome(201, "replayed").url(), this_week);
    assert_eq!(cms.records().len(), 2);
}

#[tokio::test]
async fn a_record_that_could_not_be_compared_is_not_adopted() {
    let (cms, gate) = looking_up("verify: { title: '{body.data.title}' }", "").await;
    let theirs = cms.insert(json!({ "alias": "a", "title": "Someone else's" }));
    gate.send(article("a")).await.assert_problem(422, "alias_taken").assert_hides(theirs["url"].as_str().unwrap());
    assert!(cms.writes().is_empty());
}

#[tokio::test]
async fn a_sender_that_cannot_read_gets_the_id_and_url_of_what_it_created() {
    let (cms, gate) = looking_up(OWN_CREDENTIALS, "").await;
    cms.rewrite_answers(|request, answer| match (request.is_read(), request.bearer()) {
        (true, Some("admin")) | (false, _) => answer,
        (true, _) => Reply::json(403, json!({ "error": "this token can only create" })),
    });
    cms.commit_next_write_then(Reply::Close);
    for outcome in ["recovered", "replayed"] {
        let answer = gate.send(article("a").bearer("writer")).await.assert_outcome(201, outcome);
        assert_eq!(answer.json(), json!({ "id": 1, "url": cms.only_url() }));
    }
    gate.send(article("a").bearer("other")).await.assert_problem(409, "other_caller").assert_hides(&cms.only_url());

    // This record was there first, so its address is not the sender's to know.
    let older = cms.insert(json!({ "alias": "b" }));
    cms.fail_next_write(Reply::Close);
    let refusal = gate.send(article("b").bearer("writer")).await.assert_problem(409, "other_caller");
    refusal.assert_hides(older["url"].as_str().unwrap()).assert_hides("Nothing was sent");
}

#[tokio::test]
async fn a_new_nonce_and_signature_do_not_make_another_request() {
    let (cms, gate) = looking_up(RESEND, "on_mismatch: reject, caller_headers: []").await;
    let signed = |number: u32, status: &str| {
        let query = format!("oauth_nonce=n{number}&oauth_timestamp={number}&oauth_signature=s{number}&status={status}");
        post(&format!("/articles?oauth_consumer_key=k&{query}")).json(json!({ "alias": "a" }))
    };
    gate.send(signed(1, "draft")).await.assert_outcome(201, "created");
    assert_eq!(gate.send(signed(2, "draft")).await.assert_outcome(201, "replayed").url(), cms.only_url());
    gate.send(signed(3, "publish")).await.assert_problem(422, "payload_mismatch");
}
