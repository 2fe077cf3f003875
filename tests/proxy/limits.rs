//! What counts towards the limits besides a body's own bytes, and the limits that are not settings.

use serde_json::json;

use crate::support::{
    ARTICLES, Cms, Connection, Gate, Reply, Request, Server, article, articles_with, compress, get, limited, post,
};

fn text_of(size: usize, alias: &str) -> Request {
    post("/articles").json(json!({ "alias": alias, "text": "x".repeat(size) }))
}

#[tokio::test]
async fn json_is_taken_up_to_a_thousand_levels_deep() {
    let (cms, gate) = limited("").await;
    let nested = |levels: usize| {
        post("/articles").json_text(format!(
            r#"{{"alias":"a","b":{}1{}}}"#,
            r#"{"b":"#.repeat(levels - 1),
            "}".repeat(levels - 1)
        ))
    };
    for levels in [1001, 100_000] {
        gate.send(nested(levels)).await.assert_problem(400, "body_invalid").assert_mentions("deeper than 1000 levels");
    }
    assert!(cms.writes().is_empty());
    gate.send(nested(1000)).await.assert_outcome(201, "created");
}

#[tokio::test]
async fn a_header_is_taken_up_to_64_kib() {
    let (cms, gate) = limited("").await;
    let with_cookie = |size| get("/pages").header("Cookie", &"x".repeat(size));
    let mut connection = Connection::open(gate.address()).await;
    for _ in 0..3 {
        connection.send(with_cookie(65_000)).await.assert_status(200);
    }
    for size in [66_000, 2_000_000] {
        gate.send(with_cookie(size)).await.assert_problem(431, "header_too_large").assert_mentions("64");
    }
    assert_eq!(cms.received().len(), 3);
}

#[tokio::test]
async fn whatever_would_not_fit_in_memory_waits_for_a_retry() {
    let cms = Cms::start();
    let routes = articles_with("stamp: { field: mark, value: '{key}' }");
    let gate = Gate::to(cms.url()).config(routes).and("limits: { body: 50KB, buffered: 100KB }").start().await;
    gate.send(text_of(40_000, "large")).await.assert_status(201);

    // With its stamped copy, this takes nine tenths.
    let work = cms.hold_next_write();
    // A request may hold its memory for a moment after its client has the response, so those that fit retry.
    let mut slow = Box::pin(gate.retry(text_of(45_000, "slow")));
    tokio::select! {
        early = &mut slow => panic!("{early:?}"),
        () = work.reached() => {}
    }
    let unfit = [
        text_of(6000, "stamped"),
        post("/articles").json_text(compress("gzip", br#"{"alias":"compressed"}"#)).header("Content-Encoding", "gzip"),
        article("large"),
        get("/pages").header("Cookie", &"x".repeat(20_000)),
    ];
    for refusal in gate.send_all(unfit.clone()).await {
        refusal.assert_problem(503, "overloaded").assert_mentions("limits.buffered");
    }
    gate.retry(article("small")).await.assert_outcome(201, "created");

    work.release();
    slow.await.assert_outcome(201, "created");
    for request in unfit {
        gate.retry(request).await;
    }
    assert_eq!(cms.records().len(), 5);
}

#[tokio::test]
async fn a_request_that_is_alone_always_fits() {
    let cms = Cms::start();
    let routes = articles_with("stamp: { field: mark, value: '{key}' }");
    let gate = Gate::to(cms.url()).config(routes).and("limits: { body: 50KB, buffered: 1KB }").start().await;
    let form = post("/articles").form(&[("alias", "a"), ("text", &" ".repeat(49_000))]);
    gate.send(form).await.assert_outcome(201, "created");
}

#[tokio::test]
async fn large_answers_take_turns_and_all_arrive_whole() {
    let page = Reply::body(201, "text/plain", vec![b'x'; 6 << 20]);
    let cms = Server::scripted([page]);
    let gate = Gate::to(cms.url()).config(ARTICLES).start().await;
    for answer in gate.send_all((0..12).map(|number| article(&number.to_string()))).await {
        assert_eq!((answer.outcome(), answer.body.len()), (Some("created"), 6 << 20));
    }
}

#[tokio::test]
async fn a_low_soft_limit_on_open_files_is_raised_and_a_low_hard_one_named() {
    let cms = Cms::start();
    let builder = Gate::to(cms.url()).config(ARTICLES).and("limits: { connections: 200 }");
    let gate = builder.clone().after_shell("ulimit -S -n 64").start().await;
    let mut connections = Vec::new();
    for _ in 0..100 {
        let mut connection = Connection::open(gate.address()).await;
        connection.send(get("/pages")).await.assert_status(200);
        connections.push(connection);
    }
    assert!(!gate.log().contains("open files"));

    builder.after_shell("ulimit -n 64").start().await.logged("the limit on open files is below").await;
}
