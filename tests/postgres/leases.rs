use super::{Stall, gates, until_there_is};
use crate::support::{ARTICLES, Cms, article};

const UNKNOWN_KEY: &str = "oncegate_keys WHERE state = 'unknown'";

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn heartbeats_keep_a_claim_for_longer_than_the_lease() {
    let cms = Cms::start();
    let [sender, other] = gates(&cms, ARTICLES).await;
    let hold = cms.hold_next_write();
    let first = sender.spawn(article("hello"));
    hold.reached().await;
    let renewed = "oncegate_keys JOIN oncegate_gates AS gate USING (holder) WHERE gate.expires_at > created_at + '9s'";
    until_there_is(sender.store(), renewed).await;
    let mut waiter = other.begin(article("hello")).await;
    hold.release();
    first.await.unwrap().assert_outcome(201, "created");
    assert_eq!(waiter.response().await.assert_outcome(201, "replayed").url(), cms.only_url());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_claim_of_a_killed_gate_becomes_unknown_and_never_free() {
    let cms = Cms::start();
    let [mut killed, other] = gates(&cms, ARTICLES).await;
    let hold = cms.commit_next_write_then_hold();
    let _client = killed.begin(article("hello")).await;
    hold.reached().await;
    killed.kill().await;
    other.send(article("hello")).await.assert_problem(503, "outcome_unknown");
    assert_eq!(cms.writes().len(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_late_answer_of_a_frozen_gate_is_still_recorded() {
    let cms = Cms::start();
    let [frozen, other] = gates(&cms, ARTICLES).await;
    let hold = cms.commit_next_write_then_hold();
    let first = frozen.spawn(article("hello"));
    hold.reached().await;
    frozen.signal("STOP").await;
    until_there_is(other.store(), UNKNOWN_KEY).await;
    hold.release();
    frozen.signal("CONT").await;
    first.await.unwrap().assert_outcome(201, "created");
    assert_eq!(other.send(article("hello")).await.assert_outcome(201, "replayed").url(), cms.only_url());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_gate_frozen_between_claim_and_send_does_not_send_when_it_wakes() {
    let cms = Cms::start();
    let [frozen, other] = gates(&cms, ARTICLES).await;
    let stall = Stall::begin(frozen.store()).await;
    let first = frozen.spawn(article("hello"));
    stall.reached().await;
    frozen.signal("STOP").await;
    stall.release().await;
    until_there_is(other.store(), UNKNOWN_KEY).await;

    other.run(&["keys", "release", "hello", "--admin", &other.admin_address().to_string()]).await.assert_exit(0);
    other.send(article("hello")).await.assert_outcome(201, "created");
    frozen.signal("CONT").await;
    first.await.unwrap().assert_problem(503, "store_unavailable");
    assert_eq!(frozen.retry(article("hello")).await.url(), cms.only_url());
    frozen.retry(article("another")).await.assert_outcome(201, "created");
}
