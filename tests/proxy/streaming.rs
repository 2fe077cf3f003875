//! What no route matches is streamed through, and sent once.

use crate::support::{ARTICLES, Cms, Connection, Gate, Reply, Request, Server, get, guarded, post};

#[tokio::test]
async fn an_upload_far_over_the_limit_and_its_answer_pass_untouched() {
    let upstream = Server::answering(|request| Reply::body(200, "image/png", request.body.clone()));
    let gate = Gate::to(upstream.url()).config(ARTICLES).and("limits: { body: 1KiB }").start().await;
    let mut block = vec![0; 99_991];
    fastrand::fill(&mut block);
    let upload = post("/media").body(block.repeat(200));
    for request in [upload.clone(), upload.clone().chunked(70_000)] {
        assert!(gate.send(request).await.assert_status(200).body == upload.body_bytes());
    }
}

#[tokio::test]
async fn a_websocket_carries_bytes_both_ways() {
    let upstream = Server::scripted([Reply::Echo]);
    let gate = Gate::to(upstream.url()).config(ARTICLES).start().await;
    let mut socket = Connection::open(gate.address()).await;
    let upgrade = get("/live").header("Connection", "keep-alive, Upgrade").header("Upgrade", "websocket");
    let accepted = socket.send(upgrade.header("Sec-WebSocket-Key", "a2V5")).await.assert_status(101);
    assert_eq!(accepted.header("upgrade"), Some("websocket"));
    assert_eq!(accepted.header("connection").map(str::to_lowercase).as_deref(), Some("upgrade"));
    assert_eq!(upstream.received()[0].header("upgrade"), Some("websocket"));
    for frame in [&b"\x81\x05hello"[..], b"\x82\x03\r\n\0"] {
        socket.write(frame).await;
        assert_eq!(socket.read_bytes(frame.len()).await, frame);
    }
}

/// It guards against a race, so it takes many tries.
#[tokio::test(flavor = "multi_thread")]
async fn a_websocket_that_is_accepted_at_once_stays_open() {
    let upstream = Server::answering(|_| Reply::Echo);
    let gate = Gate::to(upstream.url()).config(ARTICLES).and("threads: 4").start().await;
    for _ in 0..500 {
        let mut socket = Connection::open(gate.address()).await;
        socket
            .send(get("/live").header("Connection", "Upgrade").header("Upgrade", "websocket"))
            .await
            .assert_status(101);
        socket.write(b"x").await;
        assert_eq!(socket.read_bytes(1).await, b"x");
    }
}

#[tokio::test]
async fn a_refused_upgrade_is_an_ordinary_answer() {
    let upstream = Server::scripted([Reply::body(403, "text/plain", "no")]);
    let gate = Gate::to(upstream.url()).config(ARTICLES).start().await;
    for _ in 0..3 {
        let upgrade = get("/live").header("Connection", "Upgrade").header("Upgrade", "websocket");
        gate.send(upgrade).await.assert_status(403).assert_mentions("no");
    }
    assert!(gate.log_lines().iter().all(|line| line["level"] != "ERROR"));
}

#[tokio::test]
async fn a_write_is_sent_once_when_a_warm_connection_closes_on_it() {
    let (cms, gate) = guarded("").await;
    for (method, count) in ["POST", "PUT", "PATCH", "DELETE"].into_iter().zip(1..) {
        let mut connection = Connection::open(gate.address()).await;
        connection.send(get("/pages")).await.assert_status(200);
        cms.commit_next_write_then(Reply::Close);
        connection.send(Request::new(method, "/pages").body("{}")).await.assert_status(502);
        assert_eq!(cms.writes().len(), count, "{method}");
    }
}

#[tokio::test]
async fn a_get_that_overrides_its_method_is_a_write_and_is_sent_once() {
    let upstream =
        Server::answering(|request| if request.target == "/warm" { Reply::status(200) } else { Reply::Close });
    let gate = Gate::to(upstream.url()).config(ARTICLES).start().await;
    let mut connection = Connection::open(gate.address()).await;
    connection.send(get("/warm")).await.assert_status(200);
    connection.send(get("/pages?_method=POST")).await.assert_status(502);
    assert_eq!(upstream.received().len(), 2);
}

#[tokio::test]
async fn targets_statuses_and_cookies_pass_as_they_are() {
    let upstream = Server::scripted([Reply::body(418, "text/plain", "tea")
        .header("Set-Cookie", "a=1")
        .header("Set-Cookie", "b=2")]);
    let gate = Gate::to(upstream.url()).config(ARTICLES).start().await;
    let mut connection = Connection::open(gate.address()).await;
    for (method, target) in
        [("GET", "//A/../b%2f?x=%zz&y"), ("HEAD", "/"), ("PROPFIND", "/dav"), ("OPTIONS", "*"), ("GET", "/caf\u{e9}")]
    {
        let response =
            connection.send(Request::new(method, target).header("Accept-Encoding", "gzip")).await.assert_status(418);
        assert_eq!(response.headers.all("set-cookie"), ["a=1", "b=2"]);
        assert_eq!((response.text().as_str(), response.outcome()), (if method == "HEAD" { "" } else { "tea" }, None));
        let seen = upstream.received().pop().unwrap();
        assert_eq!(
            (seen.method.as_str(), seen.target.as_str(), seen.header("accept-encoding")),
            (method, target, Some("gzip"))
        );
    }
}

#[tokio::test]
async fn a_cut_off_answer_does_not_look_whole() {
    let upstream = Server::scripted([Reply::body(200, "text/plain", "x".repeat(9000))
        .header("Transfer-Encoding", "chunked")
        .cut_off()]);
    let gate = Gate::to(upstream.url()).config(ARTICLES).start().await;
    let outcome = get("/page").try_send(gate.address()).await;
    assert!(outcome.as_ref().map_or(true, |response| response.status == 502), "{outcome:?}");
}

#[tokio::test]
async fn an_http_1_0_client_without_a_host_is_served() {
    let (_cms, gate) = guarded("").await;
    let create = "POST /articles HTTP/1.0\r\nContent-Length: 13\r\n\r\n{\"alias\":\"a\"}";
    for (request, status) in [("GET /pages HTTP/1.0\r\n\r\n", " 200 "), (create, " 201 ")] {
        let mut connection = Connection::open(gate.address()).await;
        connection.write(request.as_bytes()).await;
        let response = String::from_utf8(connection.closed().await).unwrap();
        assert!(response.lines().next().unwrap().contains(status), "{response}");
    }
}

#[tokio::test]
async fn the_gate_s_own_endpoints_are_not_on_the_proxy_port() {
    let cms = Cms::start();
    let gate = Gate::to(cms.url()).config(ARTICLES).start().await;
    for path in ["/metrics", "/healthz", "/readyz", "/api/keys"] {
        assert_eq!(gate.send(get(path)).await.text(), "[]");
    }
    assert_eq!(cms.reads().len(), 4);
}
