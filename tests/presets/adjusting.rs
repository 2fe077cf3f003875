//! Changing a preset without copying it, and the settings that the presets brought with them.

use serde_json::json;

use crate::support::{Cms, Gate, Reply, Server, article, guarded, post};

#[tokio::test]
async fn a_route_without_match_adjusts_the_presets_and_keeps_the_rest() {
    let cms = Cms::start();
    let config = "{ name: blogent, once: { alias: '{body.article.alias}' } }";
    let gate = Gate::to(cms.url()).config(format!("preset: blogent\npreset_path: /articles\nroutes: [{config}]"));
    let gate = gate.start().await;
    let nested = post("/articles").json(json!({ "alias": "ignored", "article": { "alias": "a" } }));

    gate.send(nested.clone()).await.assert_outcome(201, "created");
    gate.send(nested).await.assert_outcome(201, "replayed");
    gate.send(article("b")).await.assert_status(500).assert_mentions("body.article.alias");
    assert_eq!(cms.records().len(), 1);
}

#[tokio::test]
async fn an_error_in_an_adjustment_is_shown_at_its_own_line() {
    let config = "preset: wordpress\nroutes:\n- name: wordpress-posts\n  once:\n    lookup: { settle: 5 }";
    let checked = Gate::to("http://127.0.0.1:1").config(config).run(&["check", "--config", "oncegate.yaml"]).await;
    checked.assert_exit(2).assert_mentions("oncegate.yaml:5: routes[0].once.lookup.settle");
}

#[tokio::test]
async fn captures_can_be_restricted_or_kept_out_of_the_key() {
    let cms = Server::scripted([Reply::json(201, json!({}))]);
    let rule = "{ method: POST, path: '/{_}/{kind}', captures: { kind: 'posts|pages' } }";
    let gate = Gate::to(cms.url()).config(format!("routes: [{{ name: a, match: {rule}, once: {{}} }}]")).start().await;

    let expected = [
        ("/v1/posts", Some("created")),
        ("/v2/POSTS", Some("replayed")),
        ("/v1/pages", Some("created")),
        ("/v1/carts", None),
    ];
    for (path, outcome) in expected {
        assert_eq!(gate.send(post(path).json(json!({ "alias": "a" }))).await.outcome(), outcome, "{path}");
    }
    assert_eq!(cms.writes().len(), 3);
}

#[tokio::test]
async fn a_check_can_have_alternatives_and_a_condition() {
    let verify =
        "{ status: { equals: '{body.status}', or: [live] }, note: { equals: '{body.note}', if: '{query.strict}' } }";
    let lookup =
        format!("lookup: {{ get: '/articles?alias={{alias}}', match: {{ alias: '{{alias}}' }}, verify: {verify} }}");
    let (cms, gate) = guarded(&lookup).await;

    for (alias, stored, query, status) in
        [("a", "draft", "", 201), ("b", "live", "", 201), ("c", "hidden", "", 422), ("d", "draft", "?strict=1", 422)]
    {
        cms.insert(json!({ "alias": alias, "status": stored, "note": "theirs" }));
        let body = json!({ "alias": alias, "status": "draft", "note": "ours" });
        gate.send(post(&format!("/articles{query}")).json(body)).await.assert_status(status);
    }
    assert!(cms.writes().is_empty());
}
