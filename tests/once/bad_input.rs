//! Bad input gets an error that names the cause, and nothing reaches the CMS.

use serde_json::json;

use crate::support::{Cms, Connection, Gate, Request, article, compress, eventually, guarded, limited, post};

/// The gate has sent nothing, holds no claim on the alias `a`, and still works.
async fn assert_unharmed(cms: &Cms, gate: &Gate) {
    assert!(cms.received().is_empty(), "{:?}", cms.received());
    gate.send(article("a")).await.assert_outcome(201, "created");
}

#[tokio::test]
async fn a_body_that_cannot_be_read_is_invalid() {
    let (cms, gate) = guarded("").await;
    let json = |text: &[u8]| post("/articles").json_text(text);
    let gzip = compress("gzip", br#"{"alias":"a"}"#);
    for request in [
        json(br#"{"alias":"a""#),
        json(br#"{"alias":"a",}"#),
        json(br#"{"alias":"a"}{"alias":"b"}"#),
        json(b"{'alias':'a'}"),
        json(br#"{"alias":"a",NaN:1}"#),
        json(br#"{"alias":"a","x":1NaN}"#),
        json(b"{\"alias\":\"\xff\"}"),
        json(br#"{"alias":"\ud83d"}"#),
        json(format!(r#"{{"alias":"a","x":{}"#, "[".repeat(200_000)).as_bytes()),
        json(format!(r#"{{"alias":"a","x":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000)).as_bytes()),
        json(&gzip[..gzip.len() / 2]).header("Content-Encoding", "gzip"),
        article("a").header("Content-Encoding", "gzip"),
        article("a").header("Content-Encoding", "compress"),
        post("/articles").multipart("edge", &[("alias", "a")]).header("Content-Type", "multipart/form-data"),
        post("/articles").multipart("edge", &[]).body("--edge\r\nContent-Disposition: form-data; name=alias\r\n\r\na"),
    ] {
        assert_eq!(gate.send(request).await.assert_problem(400, "body_invalid").outcome(), Some("refused"));
    }
    assert_unharmed(&cms, &gate).await;
}

#[tokio::test]
async fn a_body_over_the_limit_is_refused_however_it_comes() {
    let (cms, gate) = limited("body: 64KiB").await;
    let body = json!({ "alias": "a", "content": "x".repeat(1 << 20) }).to_string();
    let bomb =
        |coding| post("/articles").json_text(compress(coding, body.as_bytes())).header("Content-Encoding", coding);
    let plain = post("/articles").json_text(body.clone());
    for request in [plain.clone(), plain.chunked(8192), bomb("gzip"), bomb("deflate"), bomb("br")] {
        gate.send(request).await.assert_problem(413, "body_too_large").assert_mentions("limits.body");
    }
    assert_unharmed(&cms, &gate).await;
}

#[tokio::test]
async fn the_limit_is_exact() {
    let (_cms, gate) = limited("body: 1KiB").await;
    let padded = |size: usize| post("/articles").json_text(format!("{:size$}", r#"{"alias":"a"}"#));
    for chunk in [std::convert::identity, |request: Request| request.chunked(100)] {
        gate.send(chunk(padded(1025))).await.assert_status(413);
        gate.send(chunk(padded(1024))).await.assert_status(201);
    }
}

#[tokio::test]
async fn an_announced_oversize_is_refused_before_the_body_is_asked_for() {
    let (cms, gate) = guarded("").await;
    let announced = post("/articles").header("Content-Length", "99999999999").header("Expect", "100-continue");
    gate.send(announced).await.assert_problem(413, "body_too_large");
    assert_unharmed(&cms, &gate).await;
}

#[tokio::test]
async fn a_stalled_or_dripping_body_times_out() {
    let (cms, gate) = limited("body_timeout: 1s").await;
    let stalled = gate.spawn(article("a").header("Content-Length", "1000"));

    let mut dripping = gate.begin(article("a").header("Content-Length", "100000")).await;
    let drip = async || gate.metric("oncegate_requests_total", &[("outcome", "refused")]).await == 2.0;
    eventually("both time-outs", async || {
        dripping.write(b" ").await;
        drip().await
    })
    .await;

    stalled.await.unwrap().assert_problem(408, "body_timeout").assert_mentions("limits.body_timeout");
    assert_unharmed(&cms, &gate).await;
}

#[tokio::test]
async fn a_body_that_the_client_abandons_is_not_forwarded() {
    let (cms, gate) = guarded("").await;
    // Each is a whole form so far, so only the framing tells that more was to come.
    for framing in ["Content-Length: 100\r\n\r\nalias=a", "Transfer-Encoding: chunked\r\n\r\n7\r\nalias=a\r\n"] {
        let mut connection = Connection::open(gate.address()).await;
        let head = "POST /articles HTTP/1.1\r\nHost: a\r\nContent-Type: application/x-www-form-urlencoded\r\n";
        connection.write(format!("{head}{framing}").as_bytes()).await;
        connection.finish_sending().await;
        connection.closed().await;
    }
    assert_unharmed(&cms, &gate).await;
}

#[tokio::test]
async fn the_rest_of_a_refused_body_is_never_read_as_a_request() {
    let (cms, gate) = limited("body: 1KiB").await;
    let inner = "POST /unguarded HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n".repeat(100);
    let mut connection = gate.begin(post("/articles").body(inner)).await;
    connection.response().await.assert_status(413);
    connection.finish_sending().await;
    connection.closed().await;
    assert_unharmed(&cms, &gate).await;
}

/// Read as no host, the second site's write would get the first site's answer.
#[tokio::test]
async fn a_host_that_is_not_ascii_is_refused() {
    let (cms, gate) = guarded("").await;
    for host in ["bücher.test", "möbel.test"] {
        gate.send(article("a").header("Host", host)).await.assert_problem(400, "key_invalid").assert_mentions("Host");
    }
    assert_unharmed(&cms, &gate).await;
}
