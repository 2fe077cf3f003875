//! `explain`, `check --live`, `schema` and `completions`: the commands that look before anything runs.

use serde_json::json;

use crate::support::{Cms, Gate, Reply, articles_with, guarded, oncegate, post, run};

const LOOKUP: &str = r#"lookup: { get: "/articles?alias={alias}", match: { alias: "{alias}" } }"#;
const BODY: &str = r#"{"namespace": "news", "alias": "a&b"}"#;

#[tokio::test]
async fn explain_gives_the_key_that_the_gate_uses_and_hides_credentials() {
    let (cms, gate) = guarded(LOOKUP).await;
    std::fs::write(gate.path("body.json"), BODY).unwrap();
    let arguments = ["explain", "--config", "oncegate.yaml", "POST", "/articles", "--body", "body.json"];

    let facts =
        gate.run(&[&arguments[..], &["-H", "X-Api-Key: hunter2", "--json"]].concat()).await.assert_exit(0).json();
    assert!(cms.received().is_empty());
    assert_eq!(facts["key"], gate.send(post("/articles").json_text(BODY)).await.key());
    assert_eq!((&facts["route"], &facts["namespace"]), (&json!("articles"), &json!("news")));
    assert_eq!(facts["caller_from"], json!(["header.x-api-key"]));
    assert_eq!(facts["lookup"], "GET /articles?alias=a%26b");
    assert!(!facts.to_string().contains("hunter2"));
    gate.run(&arguments).await.assert_exit(0).assert_mentions("no credential counted");
}

#[tokio::test]
async fn explain_shows_what_verify_compares_and_what_it_skips() {
    let verify = "{ title: '{body.title}', tags.*: '{body.data.tags.*}', meta: { members: '{body.data}' } }";
    let config = articles_with(&format!("lookup: {{ get: '/articles?alias={{alias}}', verify: {verify} }}"));
    let body = r#"{"alias": "a", "data": {"title": "Hello", "tags": [1, 2]}}"#;
    let arguments = ["explain", "--config", "oncegate.yaml", "POST", "/articles", "--body", "body.json", "--json"];
    let facts = Gate::to("http://cms").config(config).file("body.json", body).run(&arguments).await.json();
    assert_eq!(facts["match"], json!(["alias is `a`, from {alias}"]));
    let expected = [
        "meta.title is absent or `Hello`, from {body.data}",
        "tags.* includes `1` and `2`, from {body.data.tags.*}",
        "title is skipped, since the request lacks {body.title}",
    ];
    assert_eq!(facts["verify"], json!(expected));
}

#[tokio::test]
async fn explain_says_why_a_request_is_not_guarded_or_is_refused() {
    let explain = async |method, path| {
        run(&mut oncegate(&["explain", "--upstream", "http://cms", "--path", "/articles", method, path]))
            .await
            .assert_exit(0)
    };
    explain("PUT", "/articles").await.assert_mentions("unguarded").assert_mentions("articles: the method is not POST");
    explain("POST", "/articles/7").await.assert_mentions("articles: the path is not /articles");
    explain("POST", "/articles").await.assert_mentions("key_missing");
}

#[tokio::test]
async fn a_live_check_tries_the_lookup_and_writes_nothing() {
    let cms = Cms::start();
    let check = async |more: &[&str]| {
        let arguments = [&["check", "--config", "oncegate.yaml", "--live"], more].concat();
        Gate::to(cms.url()).config(articles_with(LOOKUP)).run(&arguments).await
    };
    check(&[]).await.assert_exit(0).assert_mentions("ok     lookup of articles");

    cms.accept_tokens(&["right"]);
    check(&[]).await.assert_exit(0).assert_mentions("open   lookup of articles");
    check(&["-H", "Authorization: Bearer right"]).await.assert_exit(0).assert_mentions("ok     lookup of articles");
    check(&["-H", "Authorization: Bearer wrong"]).await.assert_exit(1).assert_mentions("401");

    cms.answer_reads_with(Some(Reply::json(200, json!([{ "alias": "the filter is ignored" }]))));
    check(&[]).await.assert_exit(1).assert_mentions("none matches");

    assert!(cms.writes().is_empty());
    cms.go_down().await;
    check(&[]).await.assert_exit(1).assert_mentions("FAILED CMS");
}

#[tokio::test]
async fn a_live_check_does_not_fail_a_route_for_a_value_that_it_made_up() {
    let cms = Cms::start();
    let check = async |get: &str| {
        let config = articles_with(&LOOKUP.replace("/articles?", get));
        Gate::to(cms.url())
            .config(config)
            .run(&["check", "--config", "oncegate.yaml", "--live", "-H", "X-Key: 1"])
            .await
    };
    for status in [400, 403, 404, 500] {
        cms.answer_reads_with(Some(Reply::json(status, json!({ "error": "no such locale" }))));
        let checked = check("/articles?locale={query.locale}&").await.assert_exit(0);
        checked.assert_mentions("has made-up values").assert_mentions("oncegate drill");
    }
    check("/articles?").await.assert_exit(1);
}

#[tokio::test]
async fn a_live_check_works_beside_a_running_gate() {
    let (_cms, gate) = guarded(LOOKUP).await;
    gate.run(&["check", "--config", "oncegate.yaml", "--live"]).await.assert_exit(0);
}

#[tokio::test]
async fn the_schema_and_completions_describe_the_binary() {
    let schema = run(&mut oncegate(&["schema"])).await.assert_exit(0).json();
    assert_eq!((&schema["required"], &schema["additionalProperties"]), (&json!(["upstream"]), &json!(false)));
    for shell in ["bash", "zsh", "fish"] {
        run(&mut oncegate(&["completions", shell])).await.assert_exit(0).assert_mentions("idempotency-key");
    }
}
