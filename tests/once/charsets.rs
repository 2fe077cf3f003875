//! Text is read in the charset that it declares, and JSON inside a form is read like any other.

use serde_json::json;

use crate::support::{Gate, Reply, Request, article, guarded, post};

fn labelled(content_type: &str, body: &[u8]) -> Request {
    post("/articles").header("Content-Type", content_type).body(body)
}

#[tokio::test]
async fn one_alias_in_any_declared_charset_is_one_key() {
    let (cms, gate) = guarded("on_mismatch: reject").await;
    let utf16: Vec<u8> = "\u{feff}{\"alias\":\"café\"}".encode_utf16().flat_map(u16::to_be_bytes).collect();
    let part = b"--b\r\nContent-Disposition: form-data; name=alias\r\nContent-Type: text/plain; charset=ISO-8859-1\r\n\r\ncaf\xE9\r\n--b--";
    let latin = labelled("application/json; charset=ISO-8859-1", b"{\"alias\":\"caf\xE9\"}");
    gate.send(latin.clone()).await.assert_outcome(201, "created");
    for request in [
        post("/articles").json(json!({ "alias": "café" })),
        labelled("application/json; charset=\"UTF-16\"", &utf16),
        labelled("application/x-www-form-urlencoded; charset=windows-1252", b"alias=caf%E9"),
        labelled("multipart/form-data; boundary=b", part),
    ] {
        gate.send(request).await.assert_outcome(201, "replayed");
    }
    assert_eq!(cms.writes().iter().map(|write| write.body.clone()).collect::<Vec<_>>(), [latin.body_bytes()]);
    gate.send(labelled("application/json", &utf16)).await.assert_problem(400, "body_invalid").assert_mentions("UTF-16");
}

#[tokio::test]
async fn an_empty_lookup_proves_nothing_if_the_cms_may_have_read_the_body_as_utf_8() {
    let (cms, gate) = guarded("lookup: { get: '/articles?alias={alias}', on_absent: resend, settle: 0s }").await;
    let mislabelled = labelled("application/json; charset=ISO-8859-1", r#"{"alias":"café"}"#.as_bytes());
    cms.commit_next_write_then(Reply::Close);
    for _ in 0..3 {
        gate.send(mislabelled.clone()).await.assert_problem(503, "outcome_unknown").assert_mentions("charset");
    }
    assert_eq!(cms.records().len(), 1);
}

#[tokio::test]
async fn a_form_field_that_holds_json_can_be_read_into() {
    let (cms, gate) = guarded("alias: '{body.data.slug}'").await;
    let (first, second) = ([("data", r#"{"slug":"a"}"#)], [("data", r#"{"slug":"b"}"#)]);
    gate.send(post("/articles").multipart("edge", &first)).await.assert_outcome(201, "created");
    gate.send(post("/articles").form(&first)).await.assert_outcome(201, "replayed");
    gate.send(post("/articles").json(json!({ "data": { "slug": "a" } }))).await.assert_outcome(201, "replayed");
    gate.send(post("/articles").multipart("edge", &second)).await.assert_outcome(201, "created");
    gate.send(article("a")).await.assert_problem(400, "key_missing");
    assert_eq!(cms.records().len(), 2);
}

#[tokio::test]
async fn a_configuration_in_utf_16_is_refused_by_that_name() {
    for text in ["\u{feff}routes: []", "routes: []"] {
        let bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let checked =
            Gate::to("http://127.0.0.1:1").file("wide.yaml", bytes).run(&["check", "--config", "wide.yaml"]).await;
        checked.assert_exit(2).assert_mentions("it is UTF-16");
    }
}
