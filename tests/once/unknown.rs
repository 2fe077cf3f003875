//! When the answer is lost and nothing can be asked, the gate says so and sends nothing.

use serde_json::json;

use crate::support::{ARTICLES, Cms, Gate, Reply, article, get, guarded};

#[tokio::test]
async fn every_way_of_losing_the_answer_holds_the_key_for_an_operator() {
    let (cms, gate) = guarded("").await;
    let created = || Reply::json(201, json!({ "url": "/a", "text": "x".repeat(5000) }));
    let losses = [
        Reply::Close,
        Reply::Reset,
        created().cut_off(),
        created().header("Transfer-Encoding", "chunked").cut_off(),
        Reply::Raw("HTTP/1.1 201 Created\r\nContent-Le".into()),
        Reply::Raw("HTTP/1.0 201 Created\r\n\r\n{\"url\":\"/a".into()),
        Reply::Raw("Segmentation fault\r\n\r\n".into()),
        Reply::Raw("HTTP/1.1 100 Continue\r\n\r\n".into()),
    ];
    for (number, loss) in losses.into_iter().enumerate() {
        cms.commit_next_write_then(loss);
        for _ in 0..3 {
            let held = gate.send(article(&format!("a{number}"))).await.assert_problem(503, "outcome_unknown");
            assert_eq!((held.outcome(), held.header("retry-after")), (Some("unknown"), None));
            held.assert_mentions("oncegate keys");
        }
        assert_eq!(cms.writes().len(), number + 1);
    }
}

#[tokio::test]
async fn a_time_out_holds_the_key() {
    let cms = Cms::start();
    let gate = Gate::to(cms.url()).config(ARTICLES).and("upstream: { url: '${UPSTREAM}', timeout: 3s }").start().await;
    cms.commit_next_write_then(Reply::Hang);
    for _ in 0..2 {
        gate.send(article("a")).await.assert_problem(503, "outcome_unknown");
    }
    assert_eq!(cms.writes().len(), 1);
}

#[tokio::test]
async fn a_create_is_sent_once_when_a_warm_connection_closes_on_it() {
    let (cms, gate) = guarded("").await;
    gate.send(get("/articles")).await.assert_status(200);
    gate.send(article("warm-up")).await.assert_status(201);
    cms.commit_next_write_then(Reply::Close);
    gate.send(article("a")).await.assert_problem(503, "outcome_unknown");
    assert_eq!(cms.writes().len(), 2);
}

#[tokio::test]
async fn a_cms_that_deduplicates_gets_the_resend_under_the_first_idempotency_key() {
    let (cms, mut gate) = guarded("destination_deduplicates: true").await;
    cms.fail_next_write(Reply::Close);
    gate.send(article("a")).await.assert_problem(503, "outcome_unknown");
    gate.restart().await;

    gate.send(article("a").idempotency_key("a-new-one")).await.assert_outcome(201, "created");
    gate.send(article("a")).await.assert_outcome(201, "replayed");
    let sent = cms.writes();
    assert_eq!(sent.len(), 2);
    assert_eq!(sent[1].headers.all("idempotency-key"), [sent[0].header("idempotency-key").unwrap()]);
}

#[tokio::test]
async fn a_resend_that_is_refused_or_never_sent_does_not_free_the_key() {
    let (cms, gate) = guarded("destination_deduplicates: true").await;
    cms.commit_next_write_then(Reply::Close);
    gate.send(article("a")).await.assert_problem(503, "outcome_unknown");

    cms.fail_next_write(Reply::status(429));
    gate.send(article("a")).await.assert_status(429);
    cms.go_down().await;
    assert!(gate.send(article("a")).await.status >= 500);
    cms.come_up();

    gate.metric_reaches("oncegate_keys", &[("state", "unknown")], 1.0).await;
    gate.send(article("a")).await.assert_status(201);
    let sent = cms.writes();
    assert!(sent.iter().all(|request| request.header("idempotency-key") == sent[0].header("idempotency-key")));
}

/// The CMS ignores a repeat only if it has the first request's key.
#[tokio::test]
async fn a_resend_has_the_first_idempotency_key_whatever_its_letters() {
    let (cms, gate) = guarded("destination_deduplicates: true").await;
    cms.commit_next_write_then(Reply::Close);
    gate.send(article("a").idempotency_key("größe-1")).await.assert_problem(503, "outcome_unknown");
    gate.retry(article("a")).await;
    let sent = cms.writes();
    assert!(
        sent.len() == 2 && sent.iter().all(|request| request.header("idempotency-key") == Some("größe-1")),
        "{sent:?}"
    );
}
