//! SIGTERM and SIGINT stop new work and finish what is in flight.

use crate::support::{ARTICLES, Cms, Connection, Gate, Reply, Server, article, eventually, get, guarded, post};

async fn begin_draining(gate: &Gate, signal: &str) {
    gate.signal(signal).await;
    eventually("readiness to end", async || get("/readyz").send(gate.metrics_address()).await.status == 503).await;
}

#[tokio::test]
async fn what_is_in_flight_is_answered_and_recorded() {
    for signal in ["TERM", "INT"] {
        let (cms, mut gate) = guarded("").await;
        let holds = [cms.hold_next_write(), cms.hold_next_write()];
        let clients = [gate.spawn(article("a")), gate.spawn(post("/unguarded"))];
        cms.wait_for(2).await;
        begin_draining(&gate, signal).await;
        get("/healthz").send(gate.metrics_address()).await.assert_status(200);
        gate.send(get("/pages")).await.assert_status(200);
        let refusal = gate.send(article("b")).await.assert_status(503).assert_mentions("shutting down");
        assert!(refusal.header("retry-after").is_some());

        holds.iter().for_each(|hold| hold.release());
        for client in clients {
            client.await.unwrap().assert_status(201);
        }
        assert_eq!(gate.exited().await, Some(0));
        gate.restart().await;
        gate.send(article("a")).await.assert_outcome(201, "replayed");
        assert_eq!(cms.records().len(), 2);
    }
}

#[tokio::test]
async fn a_create_whose_client_has_left_is_recorded_too() {
    let (cms, mut gate) = guarded("").await;
    let work = cms.hold_next_write();
    let client = gate.begin(article("a")).await;
    work.reached().await;
    client.reset();
    begin_draining(&gate, "TERM").await;
    work.release();
    assert_eq!(gate.exited().await, Some(0));

    gate.restart().await;
    assert_eq!(gate.send(article("a")).await.assert_outcome(201, "replayed").url(), cms.only_url());
}

#[tokio::test]
async fn idle_connections_do_not_delay_the_exit() {
    let (_cms, mut gate) = guarded("").await;
    let _silent = (Connection::open(gate.address()).await, Connection::open(gate.metrics_address()).await);
    let mut kept_alive = Connection::open(gate.address()).await;
    kept_alive.send(article("a")).await.assert_status(201);
    gate.stop().await;
}

#[tokio::test]
async fn an_open_websocket_does_not_delay_the_exit() {
    let upstream = Server::scripted([Reply::Echo]);
    let mut gate = Gate::to(upstream.url()).config(ARTICLES).start().await;
    let mut socket = Connection::open(gate.address()).await;
    socket.send(get("/live").header("Connection", "Upgrade").header("Upgrade", "websocket")).await.assert_status(101);
    gate.stop().await;
}

#[tokio::test]
async fn a_stream_without_an_end_is_closed() {
    for content_type in ["text/event-stream", "application/x-ndjson"] {
        let head = format!("HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\nTransfer-Encoding: chunked\r\n\r\n");
        let upstream = Server::scripted([Reply::Unfinished(format!("{head}2\r\n1\n\r\n").into())]);
        let retried = "routes: [{ name: feed, match: { method: GET, path: /retried, has: header.accept }, retry: {} }]";
        let mut gate = Gate::to(upstream.url()).config(retried).start().await;
        let mut streams = vec![gate.begin(get("/events")).await];
        if content_type == "text/event-stream" {
            streams.push(gate.begin(get("/retried").header("Accept", content_type)).await);
        }
        for stream in &mut streams {
            assert_eq!(stream.read_bytes(12).await, b"HTTP/1.1 200");
        }
        gate.stop().await;
        for stream in streams {
            assert!(!stream.closed().await.ends_with(b"0\r\n\r\n"), "a stream that was cut off looks whole");
        }
    }
}

#[tokio::test]
async fn an_unguarded_write_that_begins_during_the_drain_is_finished_or_never_sent() {
    let (cms, mut gate) = guarded("").await;
    let [first, late] = [cms.hold_next_write(), cms.hold_next_write()];
    let create = gate.spawn(article("a"));
    first.reached().await;
    begin_draining(&gate, "TERM").await;
    let late_client = gate.spawn(post("/unguarded"));
    late.reached().await;
    first.release();
    create.await.unwrap().assert_outcome(201, "created");

    let mut sent = 2;
    eventually("writes to be refused", async || {
        let is_refused = gate.send(post("/unguarded")).await.status == 503;
        sent += usize::from(!is_refused);
        is_refused
    })
    .await;
    gate.send(get("/pages")).await.assert_status(200);
    late.release();
    late_client.await.unwrap().assert_status(201);
    assert_eq!((gate.exited().await, cms.records().len()), (Some(0), sent));
}

#[tokio::test]
async fn a_guarded_body_that_has_stalled_does_not_delay_the_exit() {
    let cms = Cms::start();
    let mut gate = Gate::to(cms.url()).config(ARTICLES).and("limits: { body_timeout: 10m }").start().await;
    let mut stalled =
        gate.begin(post("/articles").header("Content-Length", "9").header("Expect", "100-continue")).await;
    stalled.response().await.assert_status(100);
    gate.signal("TERM").await;
    stalled.response().await.assert_status(503);
    drop(stalled);
    assert_eq!(gate.exited().await, Some(0));
}

#[tokio::test]
async fn a_second_signal_exits_at_once_and_the_key_in_flight_is_not_sent_again() {
    let cms = Cms::start();
    let mut gate = Gate::to(cms.url()).config(ARTICLES).sled().start().await;
    let work = cms.commit_next_write_then_hold();
    let _client = gate.begin(article("a")).await;
    work.reached().await;
    begin_draining(&gate, "TERM").await;
    gate.signal("INT").await;
    assert_eq!(gate.exited().await, Some(1));
    assert!(gate.log().contains("a second signal"));

    gate.restart().await;
    gate.send(article("a")).await.assert_problem(503, "outcome_unknown");
    assert_eq!(cms.records().len(), 1);
}

#[tokio::test]
async fn a_reader_that_polls_through_a_drain_sees_no_failure_until_the_gate_is_gone() {
    let (cms, mut gate) = guarded("").await;
    let (address, work) = (gate.address(), cms.hold_next_write());
    let create = gate.spawn(article("a"));
    work.reached().await;
    let reader = tokio::spawn(async move {
        let mut served = 0;
        while let Ok(page) = get("/pages").try_send(address).await {
            page.assert_status(200);
            served += 1;
        }
        served
    });
    begin_draining(&gate, "TERM").await;
    let before = cms.reads().len();
    eventually("more reads", async || cms.reads().len() >= before + 50).await;
    assert!(!reader.is_finished());

    work.release();
    create.await.unwrap().assert_outcome(201, "created");
    assert_eq!(gate.exited().await, Some(0));
    assert_eq!(reader.await.unwrap(), cms.reads().len(), "every read that reached the CMS was answered");
}

#[tokio::test]
async fn a_waiter_that_would_have_to_send_during_the_drain_is_told_to_retry() {
    let (cms, mut gate) = guarded("").await;
    let work = cms.hold_next_write();
    let first = gate.spawn(article("a"));
    work.reached().await;
    let mut waiter = gate.begin(article("a")).await;
    gate.send(get("/pages")).await.assert_status(200);
    begin_draining(&gate, "TERM").await;
    work.release_with(Reply::status(429));

    first.await.unwrap().assert_outcome(429, "not_applied");
    assert!(waiter.response().await.assert_problem(503, "overloaded").header("retry-after").is_some());
    assert_eq!((gate.exited().await, cms.writes().len()), (Some(0), 1));
}
