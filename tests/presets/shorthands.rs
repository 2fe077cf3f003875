//! `for_each`, `extends`, lists of paths, `param` and derived defaults.

use serde_json::{Value, json};

use crate::support::{Cms, Gate, GateBuilder, Reply, article, guarded, post};

fn file(config: &str) -> GateBuilder {
    Gate::to("http://127.0.0.1:1").config(config)
}

async fn explain(config: &str, target: &str) -> Value {
    file(config).run(&["explain", "--config", "oncegate.yaml", "--json", "POST", target]).await.assert_exit(0).json()
}

/// Asserts that `check` reports exactly these errors, in this order.
async fn assert_errors(config: &str, expected: &[&str]) {
    let report = file(config).run(&["check", "--config", "oncegate.yaml"]).await.assert_exit(2).stderr;
    let errors: Vec<_> = report.lines().filter_map(|line| line.strip_prefix("  oncegate.yaml:")).collect();
    assert_eq!(errors.len(), expected.len(), "{report}");
    for (error, expected) in errors.iter().zip(expected) {
        assert!(error.starts_with(expected), "expected {expected:?} in:\n{report}");
    }
}

#[tokio::test]
async fn a_repeated_route_guards_each_item_under_every_path() {
    let cms = Cms::start();
    let config = "
        routes:
          - name: ${each}
            for_each: [articles, events]
            match: { method: POST, path: ['/${each}', '/v1/${each}'] }
            once: { alias: '{param.alias}', on_mismatch: reject, ignore: [param.alias] }";
    let gate = Gate::to(cms.url()).config(config).start().await;

    gate.send(post("/articles").json(json!({ "alias": "a" }))).await.assert_outcome(201, "created");
    gate.send(post("/v1/articles?alias=a").json(json!({}))).await.assert_outcome(201, "replayed");
    assert_eq!(cms.records().len(), 1);
    assert_eq!(explain(config, "/v1/events?alias=a").await["route"], "events");
    assert_eq!(explain(config, "/v2/events").await["skipped"][1], "events: the path is not /events or /v1/events");
}

#[tokio::test]
async fn a_later_path_is_tried_when_a_capture_of_an_earlier_one_is_not_allowed() {
    let rule = "{ method: POST, path: ['/{id}/x', '/{name}/x'], captures: { id: '[0-9]+' } }";
    let config = format!("routes: [{{ name: a, match: {rule}, once: {{ alias: '{{query.a}}' }} }}]");
    assert_eq!(explain(&config, "/7/x?a=1").await["captures"], json!(["id = 7"]));
    assert_eq!(explain(&config, "/seven/x?a=1").await["captures"], json!(["name = seven"]));
}

#[tokio::test]
async fn items_can_be_maps_and_an_escaped_placeholder_stays() {
    let config = "
        routes:
          - for_each: [{ name: a, paths: [/a, /aa], within: null }, { name: b, paths: /b, within: 'x$${{each}}' }]
            routes:
              - name: ${each.name}
                match: { method: POST, path: '${each.paths}', query: { '${each.name}': '$${each}' } }
                once: { alias: '{query.slug}', namespace: '${each.within}' }";
    let (a, b) = (explain(config, "/aa?slug=s&a=${each}").await, explain(config, "/b?slug=s&b=${each}").await);
    assert_eq!((&a["route"], &a["namespace_from"]), (&json!("a"), &Value::Null));
    assert_eq!((&b["route"], &b["namespace"]), (&json!("b"), &json!("x${each}")));
}

#[tokio::test]
async fn a_presets_repeated_route_is_adjusted_or_replaced_alone() {
    let adjusted = "preset: wordpress\nroutes: [{ name: wordpress-posts, once: { namespace: x, fold_case: false } }]";
    assert_eq!(explain(adjusted, "/wp-json/wp/v2/posts?slug=a").await["namespace"], "x");
    for untouched in ["/wp-json/wp/v2/pages?slug=A", "/wp-json/wp/v2/posts"] {
        assert_eq!(explain(adjusted, untouched).await, explain("preset: wordpress", untouched).await);
    }

    let replaced =
        "preset: wordpress\nroutes: [{ name: wordpress-posts, match: { method: POST, path: /x }, once: {} }]";
    assert_eq!(explain(replaced, "/wp-json/wp/v2/posts?slug=a").await["route"], "wordpress-posts-unnamed");
    assert_eq!(explain(replaced, "/wp-json/wp/v2/pages?slug=a").await["route"], "wordpress-pages");
}

#[tokio::test]
async fn a_route_can_extend_a_presets_without_sharing_its_keys() {
    let config = "
        preset: wordpress
        routes:
          - { name: wordpress-posts, renamed_from: old }
          - { name: books, extends: wordpress-posts, match: [{ method: POST, path: '/{site}/books' }] }";
    let book = explain(config, "/a/books?slug=s").await;
    let post = explain(config, "/a/wp-json/wp/v2/posts?slug=s").await;
    assert_eq!((&book["route"], &post["route"]), (&json!("books"), &json!("wordpress-posts")));
    assert_eq!(book["lookup"], post["lookup"]);
    assert_ne!(book["key"], post["key"]);
}

#[tokio::test]
async fn an_error_in_a_repeated_or_inherited_setting_is_reported_once_at_its_line() {
    let config = "
        routes:
          - name: ${each}
            for_each: [a, b, c]
            match: { method: POST, path: ['/${each}', 'v1/${each}'] }
            once:
              wait: 5
              alias: '{path.${each}}'
              id: '{response.${each.field}}'
          - name: ${each}-too
            for_each: [a, b, c]
            extends: ${each}
            once: { retention: soon }";
    let expected = [
        "4: routes[0].match.path[1] = `v1/a`: start the path with `/`",
        "6: routes[0].once.wait = `5`",
        "7: routes[0].once.alias = `{path.a}`: add `{a}` to the route's path",
        "8: routes[0].once.id = `{response.${each.field}}`: an item of `for_each` has no `field`",
        "12: routes[1].once.retention = `soon`",
    ];
    assert_errors(config, &expected).await;
}

#[tokio::test]
async fn a_misused_shorthand_is_refused_by_name() {
    let config = "
        routes:
          - { name: a, for_each: [], match: { method: POST, path: /a }, once: {} }
          - { name: b, extends: below }
          - { name: below, match: { method: POST, path: '/${each}' }, once: {} }
          - { name: same, for_each: [x, y, z], match: { method: POST, path: /d }, once: {} }
          - { routes: [] }
          - { for_each: [x], once: {}, routes: [{ for_each: [y] }] }
          - { name: 'g-${each}', for_each: [{ a: b }], match: { method: POST, path: /g }, once: {} }
          - { extends: below }
          - { name: i, match: { method: POST, path: /i }, once: { alias: '{header.a}', lookup: { get: /i } } }";
    let expected = [
        "2: routes[0].for_each: list at least one item",
        "3: routes[1].extends = `below`: name a route above this one",
        "4: routes[2].match.path = `/${each}`: `${each}` needs a `for_each`",
        "5: routes[3].name = `same`: another route has or had this name",
        "6: routes[4].routes: `routes` inside a route goes only with `for_each`",
        "7: routes[5].once: beside `routes` there is only `for_each`",
        "7: routes[5].routes[0].for_each: `for_each` cannot be nested",
        "8: routes[6].name = `g-${each}`: `${each}` stands inside text",
        "9: routes[7]: `name` is required",
        "10: routes[8].once.lookup: give `match`",
    ];
    assert_errors(config, &expected).await;
}

#[tokio::test]
async fn a_lookup_without_match_goes_by_the_alias_or_the_stamp() {
    for stamp in ["null", "{ field: mark, value: '{key}' }", "{ field: title, append: ' {key}' }"] {
        let (cms, gate) = guarded(&format!("stamp: {stamp}, lookup: {{ get: /articles, before_create: false }}")).await;
        // The lookup lists every resource, so only `match` tells them apart. A stamp must not go by the alias.
        let alias = if stamp == "null" { "other" } else { "a" };
        cms.insert(json!({ "alias": alias, "title": "Hello", "mark": "theirs" }));
        cms.commit_next_write_then(Reply::Close);
        let recovered = gate.send(article("a")).await.assert_outcome(201, "recovered");
        assert_eq!((cms.records().len(), &cms.records()[1]["url"]), (2, &json!(recovered.url())), "{stamp}");
    }
}
