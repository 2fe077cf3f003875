//! GraphQL on a route of the user's own. The presets' routes are tested against the real systems.

use serde_json::{Value, json};

use crate::support::{Gate, Reply, Request, Server, post};

const ROUTE: &str = "
idempotency_key: { enabled: true }
routes:
  - name: articles
    match: { method: POST, path: /graphql, graphql: createArticle }
    once:
      namespace: null
      alias: '{graphql.args.input.slug}'
      on_mismatch: reject
      not_applied: [4xx, { status: 200, fields: { errors.0.code: INVALID } }]
";
const CREATE: &str = r#"mutation { createArticle(input: { slug: "a" }) { id } }"#;

async fn answering(answer: Value) -> (Server, Gate) {
    let cms = Server::answering(move |_| Reply::json(200, answer.clone()));
    let gate = Gate::to(cms.url()).config(ROUTE).start().await;
    (cms, gate)
}

fn query(text: &str) -> Request {
    post("/graphql").json(json!({ "query": text }))
}

#[tokio::test]
async fn only_the_named_mutation_is_a_repeat_however_it_is_spelled() {
    let (cms, gate) = answering(json!({ "data": { "createArticle": { "id": 1 } } })).await;
    gate.send(query(CREATE)).await.assert_outcome(200, "created");
    let text = "mutation updateArticle($in: In) { createArticle(input: $in) { id } }";
    for repeat in [
        post("/graphql").json(json!({ "query": text, "variables": { "in": { "slug": "a" } } })),
        post("/graphql").header("Content-Type", "application/graphql").body(CREATE),
    ] {
        gate.send(repeat).await.assert_outcome(200, "replayed");
    }
    assert_eq!(cms.writes().len(), 1);

    let update = query(r#"mutation createArticle { updateArticle(input: { slug: "a" }) { id } }"#);
    let read = query(r#"{ createArticle(input: { slug: "a" }) }"#).idempotency_key("k");
    for other in [update, read.clone(), read] {
        assert_eq!(gate.send(other).await.outcome(), None);
    }
    assert_eq!(cms.writes().len(), 4);
}

#[tokio::test]
async fn errors_hold_the_key_unless_the_route_knows_that_they_come_before_the_write() {
    for (answer, outcome, writes) in [
        (json!({ "errors": [{ "code": "OTHER" }] }), "unknown", 1),
        (json!({ "errors": [{ "code": "INVALID", "path": ["createArticle", "author"] }], "data": null }), "unknown", 1),
        (json!({ "errors": [{ "code": "INVALID", "path": ["createArticle"] }], "data": null }), "not_applied", 2),
    ] {
        let (cms, gate) = answering(answer.clone()).await;
        assert_eq!(gate.send(query(CREATE)).await.assert_outcome(200, outcome).json(), answer);
        gate.send(query(CREATE)).await;
        assert_eq!(cms.writes().len(), writes);
        gate.send(query("mutation { updateArticle }").idempotency_key("k")).await.assert_outcome(200, "unknown");
    }
}

#[tokio::test]
async fn what_may_hide_a_create_is_refused_by_name() {
    let (cms, gate) = answering(json!({ "data": { "a": 1 } })).await;
    for (request, cause) in [
        (query(&CREATE.replace("{ id }", "{ id } other")), "2 mutation(s)"),
        (post("/graphql").json(json!([{ "query": CREATE }])), "request of its own"),
        (post("/graphql").json(json!({ "documentId": "abc" })), "persisted"),
        (query(&CREATE[..30]), "at byte"),
        (post("/graphql").form(&[("query", CREATE)]), "not valid JSON"),
    ] {
        let refused = gate.send(request).await.assert_outcome(400, "refused").json();
        assert!(refused["errors"][0]["message"].as_str().unwrap().contains(cause), "{refused}");
    }
    assert!(cms.received().is_empty());
}
