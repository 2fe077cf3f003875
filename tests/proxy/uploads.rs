//! An upload that is too large for memory is guarded like any other.

use serde_json::json;

use crate::support::{Cms, Gate, GateBuilder, Reply, Request, Server, articles_with, post};

const BY_CONTENT: &str = "namespace: media, alias: '{fingerprint}'";
const SPOOLING: &str = "limits: { body: 200KiB, upload: 4MiB }";

fn gate_for(cms: &Cms, once: &str) -> GateBuilder {
    Gate::to(cms.url()).config(articles_with(&format!("on_mismatch: reject, {once}")))
}

/// Bytes of every kind, among them what nearly ends a part.
fn file(seed: u64, size: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut bytes = b"\x89PNG".to_vec();
    while bytes.len() < size {
        bytes.extend((0..rng.usize(..500)).map(|_| rng.u8(..)).chain(*b"\r\n--edgex\r\n\r\n"));
    }
    bytes
}

fn form(boundary: &str, files: &[&[u8]]) -> Request {
    let header = |names: &str| format!("--{boundary}\r\nContent-Disposition: form-data; {names}\r\n\r\n").into_bytes();
    let mut body = Vec::new();
    for (number, content) in files.iter().enumerate() {
        body.extend([&header(&format!("name=\"f{number}\"; filename=\"a.png\""))[..], content, b"\r\n"].concat());
    }
    body.extend([header("name=\"alias\""), format!("photo\r\n--{boundary}--\r\n").into()].concat());
    post("/articles").header("Content-Type", &format!("multipart/form-data; boundary={boundary}")).body(body)
}

#[tokio::test]
async fn a_large_form_reaches_the_cms_whole_and_once() {
    let (cms, large, other) = (Cms::start(), file(1, 1 << 20), file(2, 300_000));
    let mut gate = gate_for(&cms, "").and(SPOOLING).start().await;
    let files = [&large[..], b"", b"small", &other];
    gate.send(form("edge", &files)).await.assert_outcome(201, "created");
    gate.send(form("another", &files).chunked(999)).await.assert_outcome(201, "replayed");
    gate.send(form("edge", &[&large[1..], b"", b"small", &other])).await.assert_problem(422, "payload_mismatch");

    // A gate that holds the same form in memory gives it the same fingerprint.
    gate.rewrite_config(articles_with("on_mismatch: reject"));
    gate.restart().await;
    gate.send(form("edge", &files)).await.assert_outcome(201, "replayed");
    assert!(cms.writes().iter().map(|write| &write.body).eq([&form("edge", &files).body_bytes()]));
}

#[tokio::test]
async fn a_large_raw_file_is_keyed_by_its_content() {
    let cms = Cms::start();
    let mut gate = gate_for(&cms, BY_CONTENT).and(SPOOLING).start().await;
    let upload = |seed| post("/articles").header("Content-Type", "image/png").body(file(seed, 1 << 20));
    for (request, outcome) in [(upload(1), "created"), (upload(1).chunked(5000), "replayed"), (upload(2), "created")] {
        gate.send(request).await.assert_outcome(201, outcome);
    }
    gate.rewrite_config(articles_with(BY_CONTENT));
    gate.restart().await;
    gate.send(upload(1)).await.assert_outcome(201, "replayed");
    assert!(cms.writes().iter().map(|write| write.body.clone()).eq([file(1, 1 << 20), file(2, 1 << 20)]));
}

#[tokio::test]
async fn a_large_form_can_be_stamped() {
    let (cms, large) = (Cms::start(), file(1, 1 << 20));
    let gate = gate_for(&cms, "stamp: { field: mark, value: '{key}' }").and(SPOOLING).start().await;
    let created = gate.send(form("edge", &[&large])).await.assert_outcome(201, "created");
    let (sent, got) = (form("edge", &[&large]).body_bytes(), &cms.writes()[0].body);
    let part = format!("--edge\r\nContent-Disposition: form-data; name=\"mark\"\r\n\r\n{}\r\n", created.key());
    let at = memchr::memmem::find(got, part.as_bytes()).unwrap();
    assert!([&got[..at], &got[at + part.len()..]].concat() == sent);
    assert!(at < memchr::memmem::find(got, b"filename").unwrap(), "a CMS may not read what follows the file");
}

#[tokio::test]
async fn what_cannot_be_spooled_is_refused_by_its_limit() {
    let (cms, too_large) = (Cms::start(), file(1, 5 << 20));
    let gate = gate_for(&cms, "").and(SPOOLING).start().await;
    for request in [form("edge", &[&too_large]), form("edge", &[&too_large]).chunked(9000)] {
        gate.send(request).await.assert_problem(413, "body_too_large").assert_mentions("limits.upload");
    }
    let long_field = post("/articles").multipart("edge", &[("alias", "a"), ("text", &"x".repeat(1 << 20))]);
    gate.send(long_field).await.assert_problem(413, "body_too_large").assert_mentions("limits.body");

    let without_room = gate_for(&cms, "").and(SPOOLING).env("TMPDIR", "no-such-directory").start().await;
    without_room.send(form("edge", &[&too_large[..1 << 20]])).await.assert_problem(503, "overloaded");
    without_room.logged("TMPDIR").await;
    assert!(cms.writes().is_empty());
}

/// If the spool took a delimiter for a part of a file, a retry with another boundary would get another key.
#[tokio::test]
async fn a_large_form_has_the_same_parts_as_a_small_one() {
    let part = |names: &str| format!("--edge\r\nContent-Disposition: form-data; {names}\r\n");
    let (photo, large) = (part("name=photo; filename=a.png"), "x".repeat(1 << 20));
    let layouts = [
        // A part may end with its headers.
        format!("{}\r\n{photo}\r\n{large}", part("name=empty; filename=b")),
        format!("{}\r\n{photo}\r\n{large}", part("name=empty")),
        format!("{photo} \r\n{large}"),
        format!("{}\r\n{large}", part("name=photo; filename = a.png")),
    ];
    for (number, layout) in layouts.into_iter().enumerate() {
        let cms = Server::scripted([Reply::json(201, json!({ "url": "/a" }))]);
        let gate = Gate::to(cms.url()).config(articles_with(BY_CONTENT)).and(SPOOLING).start().await;
        let body = format!("{layout}\r\n--edge--\r\n");
        let upload = |boundary| post("/articles").multipart(boundary, &[]).body(body.replace("edge", boundary));
        let (first, retry) = (gate.send(upload("edge")).await, gate.send(upload("another")).await);
        let outcomes = (first.outcome(), retry.outcome(), cms.writes().len());
        assert_eq!(outcomes, (Some("created"), Some("replayed"), 1), "layout {number}");
        assert!(cms.writes()[0].body == body.as_bytes(), "layout {number}");
    }
}
