//! SIGHUP swaps routes and secrets without dropping a request.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::support::{ARTICLES, Cms, Connection, Gate, article, articles_with, get, guarded, post};

async fn reload(gate: &Gate, result: &str) {
    let before = gate.metric("oncegate_reloads_total", &[("result", result)]).await;
    gate.signal("HUP").await;
    gate.metric_reaches("oncegate_reloads_total", &[("result", result)], before + 1.0).await;
}

#[tokio::test]
async fn new_routes_take_effect_and_a_request_in_flight_finishes() {
    let (cms, mut gate) = guarded("").await;
    let hold = cms.hold_next_write();
    let first = gate.spawn(article("a"));
    hold.reached().await;

    gate.rewrite_config(articles_with("on_mismatch: reject"));
    reload(&gate, "ok").await;
    hold.release();

    first.await.unwrap().assert_outcome(201, "created");
    gate.send(post("/articles").json_text(r#"{"alias":"a","new":1}"#)).await.assert_problem(422, "payload_mismatch");
    assert_eq!(cms.records().len(), 1);
}

#[tokio::test]
async fn a_bad_file_or_a_lost_route_leaves_the_old_routes_in_force() {
    let (cms, mut gate) = guarded("").await;
    gate.send(article("a")).await.assert_outcome(201, "created");

    for (yaml, cause) in
        [(articles_with("wiat: 1s"), "wiat"), (ARTICLES.replace("name: articles", "name: posts"), "renamed_from")]
    {
        gate.rewrite_config(yaml);
        reload(&gate, "failed").await;
        gate.logged(cause).await;
        gate.send(article("a")).await.assert_outcome(201, "replayed");
    }
    assert_eq!(cms.records().len(), 1);
}

/// A `once` route for POSTs, as an item of a list.
fn route(name: &str, rule: &str) -> String {
    format!("{{ name: {name}, match: {{ method: POST, {rule} }}, once: {{}} }}")
}

fn routes(routes: &[&str]) -> String {
    format!("routes: [{}]", routes.join(", "))
}

/// The routes that the log says have lost requests, each with the route that took them.
fn moves(gate: &Gate) -> Vec<String> {
    let warnings = gate.log_lines().into_iter().filter(|line| line["level"] == "WARN");
    let messages = warnings.map(|line| line["message"].to_string()).filter(|text| text.contains("now takes requests"));
    messages
        .map(|text| text.split('`').map(str::to_owned).collect::<Vec<_>>())
        .map(|parts| format!("{} to {}", parts[3], parts[1]))
        .collect()
}

#[tokio::test]
async fn a_route_in_front_of_an_old_one_is_refused_or_draws_a_warning() {
    let (cms, mut gate) = guarded("").await;
    gate.send(article("a")).await.assert_outcome(201, "created");
    let old = route("articles", "path: /articles");

    gate.rewrite_config(routes(&[&route("all", "path: '/{type}'"), &old]));
    reload(&gate, "failed").await;
    gate.logged("reach `articles`, since `all` matches first").await;
    gate.send(article("a")).await.assert_outcome(201, "replayed");
    assert_eq!(cms.records().len(), 1);

    let (pages, rest) = (route("pages", "path: /pages"), route("rest", "path: '/{*rest}'"));
    gate.rewrite_config(routes(&[&pages, &old, &rest]));
    reload(&gate, "ok").await;
    gate.rewrite_config(routes(&[&route("titled", "path: /articles, has: [body.title]"), &old, &pages, &rest]));
    reload(&gate, "ok").await;
    gate.logged("now takes requests").await;
    assert_eq!(moves(&gate), ["articles to titled"]);
}

#[tokio::test]
async fn swapped_names_draw_a_warning_unless_the_routes_keep_their_keys() {
    let named = |first, second| routes(&[&route(first, "path: /articles"), &route(second, "path: /pages")]);
    let cms = Cms::start();
    let mut gate = Gate::to(cms.url()).config(named("a", "b")).start().await;
    gate.send(article("a")).await.assert_outcome(201, "created");

    gate.rewrite_config(named("b, renamed_from: a", "a, renamed_from: b"));
    reload(&gate, "ok").await;
    gate.send(article("a")).await.assert_outcome(201, "replayed");
    gate.rewrite_config(named("a", "b"));
    reload(&gate, "ok").await;
    gate.rewrite_config(named("b", "a"));
    reload(&gate, "ok").await;
    gate.logged("renamed_from: b").await;
    assert_eq!(moves(&gate), ["a to b", "b to a"]);
}

#[tokio::test]
async fn a_rename_during_the_first_lookup_draws_a_warning() {
    let once = "lookup: { get: '/articles?alias={alias}' }";
    let (cms, mut gate) = guarded(once).await;
    let hold = cms.hold_next_read();
    let first = gate.spawn(article("a"));
    hold.reached().await;

    gate.rewrite_config(articles_with(once).replace("name: articles", "name: posts"));
    reload(&gate, "ok").await;
    gate.logged("renamed_from: articles").await;
    assert_eq!(moves(&gate), ["articles to posts"]);
    hold.release();
    first.await.unwrap().assert_outcome(201, "created");
}

#[tokio::test]
async fn a_restart_and_a_live_check_notice_moved_requests_too() {
    const KEYED: &str = "idempotency_key: { enabled: true }";
    let cms = Cms::start();
    let mut gate = Gate::to(cms.url()).config(KEYED).start().await;
    gate.send(article("a").header("idempotency-key", "k")).await.assert_outcome(201, "created");
    gate.stop().await;

    gate.rewrite_config(format!("{KEYED}\n{ARTICLES}"));
    let checked = gate.run(&["check", "--config", "oncegate.yaml", "--live"]).await;
    checked.assert_exit(0).assert_mentions("`articles` now takes requests that went to the route `idempotency-key`");
    gate.restart().await;
    assert_eq!(moves(&gate), ["idempotency-key to articles"]);
    gate.restart().await;
    assert!(moves(&gate).is_empty());
}

#[tokio::test]
async fn reloads_under_load_drop_no_request() {
    let (cms, gate) = guarded("").await;
    let is_reloading = AtomicBool::new(true);
    let client = async |client: usize| {
        let mut connection = Connection::open(gate.address()).await;
        let mut created = 0;
        while created < 5 || (is_reloading.load(Relaxed) && created < 2000) {
            let request = article(&format!("{client}-{created}"));
            connection.send(request.clone()).await.assert_outcome(201, "created");
            connection.send(request).await.assert_outcome(201, "replayed");
            connection.send(get("/articles?alias=none")).await.assert_status(200);
            created += 1;
        }
        created
    };
    let reloads = async {
        for _ in 0..10 {
            reload(&gate, "ok").await;
        }
        is_reloading.store(false, Relaxed);
    };

    let (created, ()) = tokio::join!(futures_util::future::join_all((0..8).map(client)), reloads);
    assert_eq!(cms.records().len(), created.iter().sum::<usize>());
}
