//! A second send needs an empty lookup, begun late enough, on a route that allows it.

use std::time::{Duration, Instant};

use super::{OWN_CREDENTIALS, gate_for, looking_up, lose_after_commit, lose_before_commit};
use crate::support::{Cms, Reply, article, eventually};

#[tokio::test]
async fn a_rolled_back_create_is_resent_once_after_settle_and_not_before() {
    let (cms, gate) = looking_up("on_absent: resend, settle: 1s", "").await;
    cms.fail_next_write(Reply::status(500));
    gate.send(article("a")).await.assert_outcome(500, "unknown");

    assert_eq!(gate.retry(article("a")).await.assert_outcome(201, "created").url(), cms.only_url());
    let [first, second] = &cms.writes()[..] else { panic!("{:?}", cms.writes()) };
    assert!(second.at - first.at >= Duration::from_secs(1));
    assert_eq!(second.header("idempotency-key"), first.header("idempotency-key"));
}

#[tokio::test]
async fn a_record_that_shows_up_late_is_recovered_not_resent() {
    let (cms, gate) = looking_up("on_absent: resend, settle: 10m", "").await;
    cms.hide_records(true);
    cms.commit_next_write_then(Reply::Close);
    for _ in 0..3 {
        let early = gate.send(article("a")).await.assert_problem(503, "outcome_unknown");
        assert!(early.header("retry-after").unwrap().parse::<u32>().is_ok());
    }
    cms.hide_records(false);
    assert_eq!(gate.send(article("a")).await.assert_outcome(201, "recovered").url(), cms.only_url());
}

#[tokio::test]
async fn by_default_an_absent_record_waits_for_an_operator() {
    let (cms, gate) = looking_up("settle: 0s", "").await;
    lose_before_commit(&cms, &gate, article("a")).await;
    let held =
        gate.send(article("a")).await.assert_problem(503, "outcome_unknown").assert_mentions("oncegate keys release");
    assert_eq!((held.header("retry-after"), cms.writes().len()), (None, 1));
}

#[tokio::test]
async fn a_crowd_of_retries_shares_one_resend() {
    let (cms, gate) = looking_up("on_absent: resend, settle: 0s", "").await;
    lose_before_commit(&cms, &gate, article("a")).await;
    for response in gate.send_all(vec![article("a"); 50]).await {
        assert_eq!(response.assert_status(201).url(), cms.only_url());
    }
    assert_eq!(cms.writes().len(), 2);
}

#[tokio::test]
async fn a_lookup_that_began_before_settle_was_over_allows_no_resend() {
    let (cms, gate) = looking_up("on_absent: resend, settle: 3s", "").await;
    let before_loss = Instant::now();
    lose_after_commit(&cms, &gate, article("a")).await;
    let settled = Instant::now() + Duration::from_secs(3);
    cms.hide_records(true);
    let slow_lookup = cms.hold_next_read();
    let retry = gate.spawn(article("a"));
    slow_lookup.reached().await;
    cms.hide_records(false);
    // On a machine this slow the lookup was entitled to its verdict, so it is made to fail instead.
    if before_loss.elapsed() >= Duration::from_secs(3) {
        slow_lookup.release_with(Reply::status(500));
    }
    tokio::time::sleep_until(settled.into()).await;
    slow_lookup.release();

    retry.await.unwrap();
    assert_eq!(cms.writes().len(), 1);
}

#[tokio::test]
async fn a_resend_that_is_lost_too_starts_settle_again() {
    let (cms, gate) = looking_up("on_absent: resend, settle: 500ms", "").await;
    for _ in 0..3 {
        cms.fail_next_write(Reply::Close);
    }
    assert_eq!(gate.retry(article("a")).await.url(), cms.only_url());
    let sent = cms.writes();
    assert!(sent.len() == 4 && sent.windows(2).all(|pair| pair[1].at - pair[0].at >= Duration::from_millis(500)));
}

#[tokio::test]
async fn a_refused_resend_leaves_the_key_unknown() {
    let (cms, gate) = looking_up("on_absent: resend, settle: 0s, before_create: false", "").await;
    lose_before_commit(&cms, &gate, article("a")).await;
    cms.fail_next_write(Reply::status(409));
    gate.send(article("a")).await.assert_status(409);

    // The first request was in the CMS's queue all along.
    cms.insert(serde_json::json!({ "alias": "a" }));
    assert_eq!(gate.send(article("a")).await.assert_outcome(201, "recovered").url(), cms.only_url());
}

#[tokio::test]
async fn after_a_crash_the_cms_has_the_whole_time_out_to_finish() {
    let (cms, mut gate) = looking_up("on_absent: resend, settle: 0s", "").await;
    let work = cms.hold_next_write();
    let _client = gate.begin(article("a")).await;
    work.reached().await;
    gate.restart().await;

    gate.send(article("a")).await.assert_problem(503, "outcome_unknown");
    work.release();
    assert_eq!(gate.retry(article("a")).await.assert_outcome(201, "recovered").url(), cms.only_url());
}

#[tokio::test]
async fn a_create_that_died_with_the_gate_is_resent_once_that_time_is_over() {
    let cms = Cms::start();
    let builder = gate_for(&cms, "on_absent: resend, settle: 0s", "");
    let mut gate = builder.and("upstream: { url: '${UPSTREAM}', timeout: 3s }").start().await;
    let work = cms.hold_next_write();
    let start = Instant::now();
    let _client = gate.begin(article("a")).await;
    work.reached().await;
    gate.restart().await;

    assert_eq!(gate.retry(article("a")).await.url(), cms.only_url());
    assert!(cms.writes()[1].at - start >= Duration::from_secs(3));
}

#[tokio::test]
async fn the_background_task_never_sends_and_its_empty_lookup_is_no_ticket_for_later() {
    let (cms, gate) =
        looking_up(&format!("{OWN_CREDENTIALS}, on_absent: resend, settle: 0s, before_create: false"), "").await;
    lose_before_commit(&cms, &gate, article("a")).await;
    let lookups = cms.reads().len();
    eventually("a background lookup", async || cms.reads().len() > lookups).await;

    cms.answer_reads_with(Some(Reply::status(500)));
    gate.send(article("a")).await.assert_problem(503, "outcome_unknown");
    assert_eq!(cms.writes().len(), 1);
}

/// The lookup stays the first request's, and would never find a record that this one made.
#[tokio::test]
async fn a_request_for_another_site_is_not_resent_in_the_first_one_s_place() {
    let (cms, gate) = looking_up("on_absent: resend, settle: 0s", "").await;
    lose_before_commit(&cms, &gate, article("a")).await;
    gate.send(article("a").header("Host", "two.test")).await.assert_problem(503, "outcome_unknown");
    assert_eq!(gate.send(article("a")).await.assert_outcome(201, "created").url(), cms.only_url());
}

#[tokio::test]
async fn another_spelling_that_follows_a_proven_absence_has_a_lookup_of_its_own() {
    let (cms, gate) = looking_up("on_absent: resend, settle: 0s", "fold_case: true").await;
    lose_before_commit(&cms, &gate, article("a")).await;
    cms.commit_next_write_then(Reply::Close);
    assert_eq!(gate.send(article("A")).await.assert_outcome(201, "recovered").url(), cms.only_url());
    assert_eq!(gate.send(article("a")).await.assert_outcome(201, "replayed").url(), cms.only_url());
}
