//! The metrics port and the admin port bound their clients too.

use crate::support::{ARTICLES, Cms, Connection, Gate, article, get, limited, post};

#[tokio::test]
async fn a_request_that_never_finishes_is_closed() {
    let (_cms, gate) = limited("header_timeout: 1s, idle_timeout: 1s, body_timeout: 1s").await;
    let mut connections = Vec::new();
    for address in [gate.metrics_address(), gate.admin_address()] {
        let [silent, mut stalled, mut used] =
            [Connection::open(address).await, Connection::open(address).await, Connection::open(address).await];
        stalled.write(b"GET /healthz HTTP/1.1\r\nHost: a").await;
        used.send(get("/healthz")).await;
        connections.extend([silent, stalled, used]);
    }
    let mut bodiless = Connection::open(gate.admin_address()).await;
    bodiless.start(&post("/api/store/import").header("Content-Length", "100")).await;
    connections.push(bodiless);
    for connection in connections {
        connection.closed().await;
    }
}

#[tokio::test]
async fn a_flood_of_unfinished_requests_leaves_files_for_the_site_and_room_for_probes() {
    let cms = Cms::start();
    let limits = "limits: { header_timeout: 10m, idle_timeout: 10m, body_timeout: 10m }";
    let gate = Gate::to(cms.url()).config(ARTICLES).and(limits).after_shell("ulimit -n 200").start().await;
    let unfinished = [
        (gate.metrics_address(), "GET /metrics HTTP/1.1\r\nHost: a"),
        (gate.admin_address(), "POST /api/store/import HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"),
    ];
    let mut flood = Vec::new();
    for (address, request) in unfinished.repeat(200) {
        let mut connection = Connection::open(address).await;
        connection.write(request.as_bytes()).await;
        flood.push(connection);
    }
    get("/healthz").send(gate.metrics_address()).await.assert_status(200);
    get("/api/keys").send(gate.admin_address()).await.assert_status(200);
    gate.send(article("a")).await.assert_outcome(201, "created");
}
