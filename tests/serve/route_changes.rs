//! A route's name is part of its keys, so a change that would orphan them is stopped.

use crate::support::{ARTICLES, Cms, Gate, article, articles_with, get, guarded};

async fn stopped_with_one_key() -> (Cms, Gate) {
    let (cms, mut gate) = guarded("").await;
    gate.send(article("a")).await.assert_outcome(201, "created");
    gate.stop().await;
    (cms, gate)
}

#[tokio::test]
async fn a_renamed_route_must_say_so_and_then_keeps_its_keys() {
    let (cms, gate) = stopped_with_one_key().await;
    let refusal = gate.twin().config(ARTICLES.replace("name: articles", "name: posts")).start_fails().await;
    refusal.assert_exit(2).assert_mentions("renamed_from: articles").assert_mentions("retired_routes: [articles]");

    let renamed = ARTICLES.replace("name: articles", "name: posts, renamed_from: articles");
    let gate = gate.twin().config(renamed).start().await;
    assert_eq!(gate.send(article("a")).await.assert_outcome(201, "replayed").url(), cms.only_url());
    let metrics = get("/metrics").send(gate.metrics_address()).await;
    metrics.assert_mentions("oncegate_expired_unknown_total{route=\"articles\"} 0");
}

#[tokio::test]
async fn renamed_from_cannot_orphan_the_keys_of_the_present_name() {
    let (_cms, gate) = stopped_with_one_key().await;
    let mistaken = ARTICLES.replace("name: articles", "name: articles, renamed_from: older");
    gate.twin().config(mistaken).start_fails().await.assert_exit(2).assert_mentions("articles");
}

#[tokio::test]
async fn a_retired_route_s_keys_are_left_behind_but_kept() {
    let (cms, gate) = stopped_with_one_key().await;
    let replacement = ARTICLES.replace("name: articles", "name: posts");
    let mut retired = gate.twin().config(replacement).and("retired_routes: [articles]").start().await;
    retired.send(article("a")).await.assert_outcome(201, "created");
    retired.stop().await;

    let gate = gate.twin().and("retired_routes: [posts]").start().await;
    assert_eq!(gate.send(article("a")).await.assert_outcome(201, "replayed").url(), cms.records()[0]["url"]);
}

#[tokio::test]
async fn a_changed_key_template_draws_a_warning() {
    let (_cms, mut gate) = stopped_with_one_key().await;
    let warnings = |gate: &Gate| gate.log_lines().into_iter().filter(|line| line["level"] == "WARN").count();
    gate.restart().await;
    let usual = warnings(&gate);

    gate.rewrite_config(articles_with("alias: '{body.slug}'"));
    gate.restart().await;
    assert_eq!(warnings(&gate), usual + 1);
    gate.logged("{body.slug}").await;
}
