//! The alias is found in any body that a CMS would read, and the CMS gets the client's bytes.

use serde_json::json;

use crate::support::{Connection, Reply, Request, article, compress, guarded, post};

/// One article, in every wrapping.
fn wrappings(alias: &str) -> Vec<Request> {
    let text = json!({ "alias": alias, "title": "Grüße & more" }).to_string();
    let fields = [("alias", alias), ("title", "Grüße & more")];
    let compressed = |(label, coding)| {
        post("/articles").json_text(compress(coding, text.as_bytes())).header("Content-Encoding", label)
    };
    let labelled = |content_type| post("/articles").body(text.clone()).header("Content-Type", content_type);
    let mut requests = vec![
        post("/articles").body(text.clone()),
        post("/articles").json_text(format!("\u{feff}{text}")),
        post("/articles").form(&fields),
        post("/articles").multipart("----edge", &fields),
    ];
    requests.extend(["application/vnd.api+json", "text/plain", "application/x-www-form-urlencoded"].map(labelled));
    requests.extend(
        [("gzip", "gzip"), ("GZip", "gzip"), ("deflate", "deflate"), ("deflate", "bare deflate"), ("br", "br")]
            .map(compressed),
    );
    requests
}

#[tokio::test]
async fn every_wrapping_of_one_article_is_the_same_request() {
    let (cms, gate) = guarded("on_mismatch: reject").await;
    gate.send(wrappings("a").remove(0)).await.assert_outcome(201, "created");
    for request in wrappings("a") {
        gate.send(request.clone()).await.assert_outcome(201, "replayed");
        gate.send(request.chunked(7)).await.assert_outcome(201, "replayed");
    }
    assert_eq!(cms.received().len(), 1);
}

/// Each takes room for the largest body while it is decompressed, and must not hold that while it waits.
#[tokio::test]
async fn many_compressed_bodies_at_once_all_find_room() {
    let (cms, gate) = guarded("").await;
    let packed = |number: usize| {
        let text = json!({ "alias": number, "text": "x".repeat(20_000) }).to_string();
        post("/articles").json_text(compress("gzip", text.as_bytes())).header("Content-Encoding", "gzip")
    };
    for response in gate.send_all((0..50).map(packed)).await {
        response.assert_outcome(201, "created");
    }
    assert_eq!(cms.records().len(), 50);
}

#[tokio::test]
async fn the_cms_gets_each_wrapping_byte_for_byte() {
    let (cms, gate) = guarded("").await;
    for index in 0..wrappings("").len() {
        let request = wrappings(&format!("a{index}")).remove(index);
        request.send(cms.address()).await;
        gate.send(request).await.assert_outcome(201, "created");
        let [.., direct, through_gate] = &cms.writes()[..] else { panic!("two writes") };
        assert_eq!(through_gate.body, direct.body);
        for name in ["content-type", "content-encoding", "content-length"] {
            assert_eq!(through_gate.header(name), direct.header(name));
        }
    }
}

#[tokio::test]
async fn a_mebibyte_in_chunks_with_the_alias_last_arrives_whole() {
    let (cms, gate) = guarded("").await;
    let body = json!({ "content": "0123456789abcdef".repeat(65536), "alias": "a" }).to_string();
    for outcome in ["created", "replayed"] {
        gate.send(post("/articles").json_text(body.clone()).chunked(4093)).await.assert_outcome(201, outcome);
        cms.fail_next_write(Reply::status(500));
    }
    assert!(matches!(&cms.writes()[..], [only] if only.body == body.as_bytes()));
}

#[tokio::test]
async fn oddities_outside_the_key_are_the_cms_s_business() {
    let (cms, gate) = guarded("").await;
    let deep = format!("{}{}", "[".repeat(400), "]".repeat(400));
    let oddities: [&[u8]; 8] = [
        br#""\ud83d""#,
        br#""\u0000""#,
        b"1e999",
        b"[NaN,Infinity,-Infinity]",
        b"-0",
        br#"1,"other":2"#,
        b"\"caf\xe9\"",
        deep.as_bytes(),
    ];
    for (number, oddity) in oddities.into_iter().enumerate() {
        let body = [br#"{"other":"#, oddity, format!(r#","alias":"a{number}"}}"#).as_bytes()].concat();
        for outcome in ["created", "replayed"] {
            gate.send(post("/articles").json_text(body.clone())).await.assert_outcome(201, outcome);
        }
        assert_eq!(cms.writes()[number].body, body);
    }
}

#[tokio::test]
async fn a_client_that_expects_100_continue_gets_it_and_keeps_its_connection() {
    let (cms, gate) = guarded("").await;
    let mut connection = Connection::open(gate.address()).await;
    let unguarded = post("/uploads").body("bytes");
    for (request, outcome) in [(article("a"), Some("created")), (article("a"), Some("replayed")), (unguarded, None)] {
        let request = request.header("Expect", "100-continue");
        connection.write(&request.head_bytes(gate.address())).await;
        connection.response().await.assert_status(100);
        connection.write(&request.body_bytes()).await;
        assert_eq!(connection.response().await.assert_status(201).outcome(), outcome);
    }
    assert_eq!(cms.records().len(), 2);
}
