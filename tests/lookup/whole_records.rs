//! `verify` and `confirm`: a record that is not whole is neither a success nor a reason to create again.

use serde_json::{Value, json};

use super::{looking_up, lose_after_commit, lose_before_commit};
use crate::support::{Reply, Request, article, guarded, post};

const EVERY_LANGUAGE: &str = "{ 'languages.*.code': '{body.languages.*.code}' }";

fn languages(codes: &[&str]) -> Value {
    codes.iter().map(|code| json!({ "code": code })).collect()
}

fn translated(codes: &[&str]) -> Request {
    post("/articles").json(json!({ "alias": "a", "languages": languages(codes) }))
}

#[tokio::test]
async fn a_record_that_lacks_a_language_is_held_until_it_is_whole() {
    let (cms, gate) = looking_up(&format!("verify: {EVERY_LANGUAGE}, on_absent: resend, settle: 0s"), "").await;
    lose_after_commit(&cms, &gate, translated(&["en", "de"])).await;
    cms.edit(1, "languages", languages(&["en"]));
    gate.send(translated(&["en", "de"])).await.assert_problem(503, "outcome_unknown").assert_mentions("`de`");
    // Asking for less does not weaken the first request's test.
    gate.send(translated(&["en"])).await.assert_problem(503, "outcome_unknown");

    cms.edit(1, "languages", languages(&["fr", "de", "en"]));
    assert_eq!(gate.send(translated(&["en", "de"])).await.assert_outcome(201, "recovered").url(), cms.only_url());
}

#[tokio::test]
async fn an_answer_that_fails_confirm_is_not_passed_on_as_a_success() {
    let lookup = format!("verify: {EVERY_LANGUAGE}, on_absent: resend, settle: 0s");
    let (cms, gate) = looking_up(&lookup, &format!("confirm: {EVERY_LANGUAGE}")).await;
    let answer = cms.commit_next_write_then_hold();
    let first = gate.spawn(translated(&["en", "de"]));
    answer.reached().await;
    cms.edit(1, "languages", languages(&["en"]));
    answer.release_with(Reply::json(201, cms.records().remove(0)));

    first.await.unwrap().assert_problem(503, "outcome_unknown");
    gate.send(translated(&["en", "de"])).await.assert_problem(503, "outcome_unknown");
    assert_eq!(cms.writes().len(), 1);
}

#[tokio::test]
async fn an_answer_that_passes_confirm_is_a_success() {
    let (_cms, gate) = guarded(&format!("confirm: {EVERY_LANGUAGE}")).await;
    gate.send(translated(&["en", "de"])).await.assert_outcome(201, "created");
    gate.send(article("no-languages")).await.assert_outcome(201, "created");
}

#[tokio::test]
async fn under_reject_another_request_is_not_handed_the_recovered_record() {
    let (cms, gate) = looking_up(&format!("verify: {EVERY_LANGUAGE}"), "on_mismatch: reject").await;
    lose_after_commit(&cms, &gate, translated(&["en"])).await;
    gate.send(translated(&["en", "de"])).await.assert_problem(422, "payload_mismatch");
    gate.send(translated(&["en"])).await.assert_status(201);
    assert_eq!(cms.writes().len(), 1);
}

/// The first request's lookup would pass a record without the added language.
#[tokio::test]
async fn a_request_with_more_languages_is_verified_by_its_own_lookup() {
    let (cms, gate) = looking_up(&format!("verify: {EVERY_LANGUAGE}, on_absent: resend, settle: 0s"), "").await;
    lose_before_commit(&cms, &gate, translated(&["en", "fr"])).await;
    let half_saved = cms.hold_next_write();
    let longer = gate.spawn(translated(&["en", "fr", "de"]));
    half_saved.reached().await;
    cms.insert(json!({ "alias": "a", "languages": [{ "code": "en" }, { "code": "fr" }] }));
    half_saved.release_with(Reply::Close);
    longer.await.unwrap().assert_problem(503, "outcome_unknown").assert_mentions("lacks `de`");
}
