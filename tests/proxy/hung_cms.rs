//! A CMS that hangs holds up only the requests that need it, and is not swamped with lookups.

use std::collections::HashSet;
use std::time::Duration;

use crate::support::{Cms, Gate, Reply, article, articles_with, eventually, limited, post};

const LOOKUP: &str = "audit: false, lookup: { get: '/articles?alias={alias}', timeout: 500ms }";

#[tokio::test]
async fn replays_and_webhooks_go_on_while_creates_fill_every_place() {
    let cms = Cms::start();
    let routes = "routes:
      - { name: articles, match: { method: POST, path: /articles }, once: {} }
      - { name: hooks, match: { method: POST, path: /hooks }, webhook: { sender: token, secrets: made-up } }";
    let gate = Gate::to(cms.url()).config(routes).and("limits: { in_flight: 4 }").start().await;
    gate.send(article("old")).await.assert_outcome(201, "created");
    let holds: Vec<_> = (0..4).map(|_| cms.hold_next_write()).collect();
    let _creates: Vec<_> = (0..4).map(|number| gate.spawn(article(&format!("a{number}")))).collect();
    holds[3].reached().await;

    gate.send(article("new")).await.assert_problem(503, "overloaded");
    gate.send(article("old")).await.assert_outcome(201, "replayed");
    gate.send(post("/hooks").bearer("made-up").json_text("{}")).await.assert_status(202);
}

#[tokio::test]
async fn a_waiter_whose_client_has_left_gives_up_its_place() {
    let (cms, gate) = limited("waiters: 1").await;
    let work = cms.hold_next_write();
    let first = gate.spawn(article("a"));
    work.reached().await;
    drop(gate.begin(article("a")).await);
    gate.metric_reaches("oncegate_errors_total", &[("code", "in_progress")], 1.0).await;
    assert!(gate.logged("in_progress").await["ms"].as_f64() < Some(25_000.0), "it stayed for all of `wait`");
    work.release();
    first.await.unwrap().assert_outcome(201, "created");
}

#[tokio::test]
async fn lookups_are_bounded_and_back_off_until_the_cms_answers_again() {
    let cms = Cms::start();
    let gate = Gate::to(cms.url()).config(articles_with(LOOKUP)).and("limits: { lookups: 8 }").start().await;
    cms.answer_reads_with(Some(Reply::Hang));
    for round in 0..3 {
        for refusal in gate.send_all((0..100).map(|number| article(&format!("a{round}-{number}")))).await {
            refusal.assert_problem(503, "lookup_unavailable");
        }
    }
    assert!(cms.reads().len() < 50, "{} of 300 lookups went to the hung CMS", cms.reads().len());

    cms.answer_reads_with(None);
    gate.retry(article("back")).await.assert_outcome(201, "created");
    for response in gate.send_all((0..20).map(|number| article(&format!("b{number}")))).await {
        response.assert_outcome(201, "created");
    }
}

#[tokio::test]
async fn lookups_share_connections_and_writes_do_not() {
    let cms = Cms::start();
    let gate = Gate::to(cms.url()).config(articles_with(LOOKUP)).start().await;
    let connections =
        |requests: Vec<crate::support::Received>| requests.iter().map(|it| it.connection).collect::<HashSet<_>>();
    let mut number = 0;
    eventually("two lookups on one connection", async || {
        number += 1;
        gate.retry(article(&format!("a{number}"))).await;
        connections(cms.reads()).len() < cms.reads().len()
    })
    .await;
    assert_eq!(connections(cms.writes()).len(), number);

    // The pooled connection is closed under the gate.
    cms.go_down().await;
    cms.come_up();
    tokio::time::sleep(Duration::from_millis(10)).await;
    gate.send(article("later")).await.assert_outcome(201, "created");
}
