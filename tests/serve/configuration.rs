//! Mistakes in a configuration are found before anything is served, and each is named.

use crate::support::{
    ARTICLES, Cms, Gate, GateBuilder, Output, Reply, article, articles_with, eventually_some, oncegate, run,
};

/// `check` never connects.
fn configured(yaml: impl AsRef<str>) -> GateBuilder {
    Gate::to("http://127.0.0.1:8000").config(yaml).sled()
}

async fn check(builder: GateBuilder) -> Output {
    builder.run(&["check", "--config", "oncegate.yaml"]).await
}

#[tokio::test]
async fn all_problems_are_reported_together_with_file_line_and_value() {
    let builder = configured(
        "
        limits: { body: lots }
        routes:
          - name: articles
            match: { method: POST, path: /articles }
            once:
              wiat: 5s
              retention: 30
              alias: '{boddy.slug}'",
    );
    for output in [check(builder.clone()).await, builder.start_fails().await] {
        let expected = [
            "oncegate.yaml:1",
            "lots",
            "oncegate.yaml:6",
            "wiat",
            "wait",
            "oncegate.yaml:7",
            "oncegate.yaml:8",
            "boddy",
        ];
        expected.into_iter().fold(output.assert_exit(2), Output::assert_mentions);
    }
}

#[tokio::test]
async fn each_mistake_is_named() {
    let beside_route = |yaml: &str| format!("{ARTICLES}\n{yaml}");
    let lookup = "get: '/articles?alias={alias}', match: { alias: '{alias}' }";
    let route = ARTICLES.trim_start_matches("routes: [").trim_end_matches(']');
    for (yaml, named) in [
        (beside_route("upstream: {}"), "url"),
        (beside_route("upstream: { url: 'ftp://localhost' }"), "ftp"),
        (beside_route("upstream: { url: 'https://localhost', ca_file: missing.pem }"), "missing.pem"),
        (beside_route("upstream: { url: '${NEVER_SET}' }"), "NEVER_SET"),
        (beside_route("upstream: { url: '${file:missing.txt}' }"), "missing.txt"),
        (beside_route("listen: somewhere"), "somewhere"),
        (beside_route("threads: 0"), "threads"),
        (beside_route("limits: { body: 1000 }"), "1000"),
        (beside_route("store: { sled: a, postgres: 'postgres://localhost' }"), "postgres"),
        (beside_route("admin: { listen: '0.0.0.0:8442' }"), "token"),
        (beside_route("routes: []"), "routes"),
        (beside_route("preset: wordpres"), "wordpress"),
        (format!("routes: [{route}, {route}]"), "articles"),
        (ARTICLES.replace("/articles", "articles"), "path"),
        (ARTICLES.replace(", once: {}", ""), "once"),
        (ARTICLES.replace("once: {}", "once: {}, retry: {}"), "retry"),
        (ARTICLES.replace("once: {}", "retry: { attempts: 0 }"), "attempts"),
        (articles_with("alias: slug"), "alias"),
        (articles_with("alias: '{path.id}'"), "path.id"),
        (articles_with("alias: '{response.url}'"), "response"),
        (articles_with("alias: '{header.authorization}'"), "authorization"),
        (articles_with(&format!("lookup: {{ {lookup}, also_absent: ['/?c={{header.cookie}}'] }}")), "would store it"),
        (articles_with(&format!("lookup: {{ {lookup}, verify: {{ by: '{{header.cookie}}' }} }}")), "would store it"),
        (articles_with(&format!("lookup: {{ {lookup}, total_header: 'X-Total:' }}")), "total_header"),
        (beside_route("idempotency_key: { enabled: true, caller_headers: ['Authorization:'] }"), "caller_headers"),
        (beside_route("idempotency_key: { enabled: true, created: [] }"), "created"),
        (beside_route("store: { postgres: 'postgres://localhost', lease: 500ms }"), "at least 1s"),
        (articles_with("created: [2xxx]"), "2xxx"),
        (articles_with("retention: 0s"), "retention"),
        (articles_with("alias: '{header.x-alias}', lookup: { get: /articles }"), "match"),
        (articles_with(&format!("lookup: {{ {lookup}, stable_alias: '[' }}")), "stable_alias"),
        (articles_with(&format!("on_mismatch: reject, lookup: {{ {lookup} }}")), "verify"),
        (articles_with(&format!("confirm: {{ title: '{{body.title}}' }}, lookup: {{ {lookup} }}")), "verify"),
        (articles_with(&format!("lookup: {{ {lookup}, absent_status: [4xx] }}")), "401"),
        (articles_with("recheck: { get: '/articles/{id}', gone_status: [404, 503] }"), "503"),
        ("routes: [".to_owned(), "oncegate.yaml"),
    ] {
        let output = check(configured(&yaml)).await;
        assert!(output.code == Some(2) && output.stderr.contains(named), "{yaml}\nshould name {named}: {output:?}");
    }
}

#[tokio::test]
async fn variables_and_files_expand_inside_values_and_stay_text() {
    let cms = Cms::start();
    let headers = "headers: { authorization: 'Bearer ${file:token}', x-api-key: '${API_KEY}' }";
    let lookup = format!("lookup: {{ get: '/articles?alias={{alias}}', match: {{ alias: '{{alias}}' }}, {headers} }}");
    let awkward = "a'b\" #c: {alias} ${HOME}";
    let builder = Gate::to(cms.url()).config(articles_with(&lookup)).file("token", "admin\n");
    check(builder.clone().env("API_KEY", "")).await.assert_exit(2).assert_mentions("API_KEY");

    let gate = builder.env("API_KEY", awkward).start().await;
    cms.fail_next_write(Reply::Close);
    gate.send(article("a")).await.assert_status(503);
    let own = eventually_some("the gate's own lookup", async || {
        cms.reads().into_iter().find(|lookup| lookup.bearer() == Some("admin"))
    });
    assert_eq!(own.await.header("x-api-key"), Some(awkward));
}

#[tokio::test]
async fn an_error_does_not_print_what_a_variable_holds() {
    let builder =
        configured(ARTICLES).and("upstream: { url: '${SECRET}', timeout: '${SECRET}' }").env("SECRET", "hush");
    let output = check(builder).await.assert_exit(2);
    assert!(!output.stderr.contains("hush"), "{output:?}");
}

#[tokio::test]
async fn what_init_prints_passes_check() {
    let printed = run(&mut oncegate(&["init"])).await.assert_exit(0).stdout;
    assert!(printed.lines().any(|line| line.starts_with('#')));
    configured("").file("printed.yaml", printed).run(&["check", "--config", "printed.yaml"]).await.assert_exit(0);
}

#[tokio::test]
async fn a_file_saved_on_windows_is_read() {
    let saved = format!("\u{feff}upstream:\r\n  url: http://127.0.0.1:8000\r\n{ARTICLES}\r\n");
    configured("").file("saved.yaml", saved).run(&["check", "--config", "saved.yaml"]).await.assert_exit(0);
}
