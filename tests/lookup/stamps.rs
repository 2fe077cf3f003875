//! A stamp puts the key into the record, so that a lookup finds it under any name.

use serde_json::json;

use super::{lose_after_commit, lose_before_commit};
use crate::support::{Cms, Gate, Reply, Server, article, articles_with, compress, guarded, post};

async fn stamping() -> (Cms, Gate) {
    guarded(
        "stamp: { field: externalId, value: '{key}' },
         lookup: { get: '/articles?externalId={key}', match: { externalId: '{key}' }, settle: 0s }",
    )
    .await
}

#[tokio::test]
async fn the_stamp_is_the_only_change_to_the_body() {
    let (cms, gate) = stamping().await;
    let members = r#""alias": "a", "price": 1.50, "big": 123456789012345678901234567890, "text": "\u00e9""#;
    let created = gate.send(post("/articles").json_text(format!("{{{members}}}")).chunked(9)).await;
    let sent = cms.writes().remove(0);
    assert_eq!(sent.json()["externalId"], created.key());
    assert!(String::from_utf8(sent.body).unwrap().contains(members));
}

#[tokio::test]
async fn a_stamped_record_is_found_after_a_rename() {
    let (cms, gate) = stamping().await;
    let compressed = compress("gzip", br#"{"alias":"compressed"}"#);
    let requests = [
        article("json"),
        post("/articles").form(&[("alias", "form")]),
        post("/articles").json_text(compressed).header("Content-Encoding", "gzip"),
        post("/articles").json(json!({ "alias": "null", "externalId": null })),
        post("/articles").json(json!({})).idempotency_key("stand-in"),
    ];
    for (request, id) in requests.into_iter().zip(1..) {
        lose_after_commit(&cms, &gate, request.clone()).await;
        cms.edit(id, "alias", json!("renamed"));
        assert_eq!(
            gate.send(request).await.assert_outcome(201, "recovered").url(),
            format!("https://cms.test/articles/{id}")
        );
    }
    assert_eq!(cms.writes().len(), 5);
}

#[tokio::test]
async fn a_multipart_form_gains_a_part() {
    let (cms, gate) = stamping().await;
    let created = gate.send(post("/articles").multipart("edge", &[("alias", "a")])).await;
    let expected = post("/").multipart("edge", &[("alias", "a"), ("externalId", created.key())]);
    assert_eq!(String::from_utf8_lossy(&cms.writes()[0].body), String::from_utf8_lossy(&expected.body_bytes()));
}

#[tokio::test]
async fn a_route_that_stamps_resends_by_default() {
    let (cms, gate) = stamping().await;
    let request = post("/articles").json(json!({ "title": "No alias" })).idempotency_key("stand-in");
    lose_before_commit(&cms, &gate, request.clone()).await;
    let created = gate.send(request).await.assert_outcome(201, "created");
    assert_eq!((created.url(), &cms.records()[0]["externalId"]), (cms.only_url(), &json!(created.key())));
}

#[tokio::test]
async fn the_client_s_own_value_is_kept_and_no_lookup_for_the_stamp_leads_to_a_resend() {
    let (cms, gate) = stamping().await;
    let request = post("/articles").json(json!({ "alias": "a", "externalId": "mine" }));
    lose_after_commit(&cms, &gate, request.clone()).await;
    gate.send(request).await;
    assert!(matches!(&cms.records()[..], [only] if only["externalId"] == "mine"), "{:?}", cms.records());
}

#[tokio::test]
async fn append_adds_to_a_text_field() {
    let (cms, gate) = guarded("stamp: { field: content, append: '<!-- \"{key}\" -->' }").await;
    cms.fail_next_write(Reply::status(429));
    let request = post("/articles").json(json!({ "alias": "a", "content": "Text" }));
    gate.send(request.clone()).await.assert_status(429);
    let created = gate.send(request).await.assert_outcome(201, "created");
    assert_eq!(cms.records()[0]["content"], format!("Text<!-- \"{}\" -->", created.key()));
}

#[tokio::test]
async fn a_stamp_spoils_no_part_of_a_form() {
    let cms = Server::scripted([Reply::json(201, json!({ "url": "/a" }))]);
    let config = articles_with("stamp: { field: content, append: '<!-- {key} -->' }");
    let gate = Gate::to(cms.url()).config(config).start().await;
    let in_utf16 = "Content-Type: text/plain; charset=utf-16le\r\n\r\nH\0i\0\r\n";
    // The first part ends with its headers.
    for (alias, (content, expected)) in [("\r\n", "\r\n<!-- KEY -->\r\n"), (in_utf16, in_utf16)].into_iter().enumerate()
    {
        let part = |name: &str| format!("--edge\r\nContent-Disposition: form-data; name={name}\r\n");
        let body = |content| format!("{}{content}{}\r\n{alias}\r\n--edge--\r\n", part("content"), part("alias"));
        let created = gate.send(post("/articles").multipart("edge", &[]).body(body(content))).await;
        assert_eq!(String::from_utf8_lossy(&cms.writes()[alias].body), body(expected).replace("KEY", created.key()));
    }
}

#[tokio::test]
async fn a_lookup_for_a_stamp_that_was_not_sent_leads_to_no_resend() {
    let by_search = "get: '/articles?search={key}', match: { content: '{body.content}' }";
    let among_newest = "newest: { get: '/articles?page={page}', match: { content: { contains: '{key}' } } }";
    for lookup in [among_newest, by_search] {
        let cms =
            Server::answering(|request| if request.is_read() { Reply::json(200, json!([])) } else { Reply::Close });
        let once = format!(
            "stamp: {{ field: content, append: '<!-- {{key}} -->' }}, lookup: {{ {lookup}, on_absent: resend, settle: 0s }}"
        );
        let gate = Gate::to(cms.url()).config(articles_with(&once)).start().await;
        // A number has no end to append to.
        let request = post("/articles").json(json!({ "alias": "a", "content": 7 }));
        for _ in 0..3 {
            gate.send(request.clone()).await.assert_problem(503, "outcome_unknown");
        }
        assert_eq!(cms.writes().len(), 1, "{lookup}");
    }
}
