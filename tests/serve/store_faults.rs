//! A request that needs no store never depends on the store.

use std::fs;
use std::time::Duration;

use tokio::process::Command;

use crate::support::{ARTICLES, Cms, Gate, article, articles_with, get, run};

async fn stopped_gate_with_a_key(config: &str) -> (Cms, Gate) {
    let cms = Cms::start();
    let mut gate = Gate::to(cms.url()).config(config).sled().start().await;
    gate.send(article("old")).await.assert_outcome(201, "created");
    gate.stop().await;
    (cms, gate)
}

/// Makes the next check of the store last until the returned function is called: it reads a pipe in place of a file.
async fn slow_down_check(gate: &Gate) -> impl FnOnce() + use<> {
    let witness = gate.store().sled_path().join("witness");
    let content = fs::read(&witness).unwrap();
    fs::remove_file(&witness).unwrap();
    run(Command::new("mkfifo").arg(&witness)).await.assert_exit(0);
    move || fs::write(witness, content).unwrap()
}

async fn assert_serves_the_site(gate: &Gate) {
    gate.send(get("/pages")).await.assert_status(200);
    get("/readyz").send(gate.metrics_address()).await.assert_status(200);
}

#[tokio::test]
async fn while_the_store_is_checked_the_site_is_served_and_guarded_requests_wait() {
    let (cms, first) = stopped_gate_with_a_key(ARTICLES).await;
    let finish_check = slow_down_check(&first).await;
    let gate = first.twin().without_waiting_for_the_store().start().await;
    let waiting = [gate.spawn(article("old")), gate.spawn(article("new"))];
    assert_serves_the_site(&gate).await;
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert!(waiting.iter().all(|request| !request.is_finished()));

    finish_check();
    for (request, outcome) in waiting.into_iter().zip(["replayed", "created"]) {
        request.await.unwrap().assert_outcome(201, outcome);
    }
    assert_eq!(cms.records().len(), 2);
}

#[tokio::test]
async fn a_check_that_outlasts_wait_refuses_and_does_not_delay_the_exit() {
    let (_cms, first) = stopped_gate_with_a_key(&articles_with("wait: 100ms")).await;
    let _never_finished = slow_down_check(&first).await;
    let mut gate = first.twin().without_waiting_for_the_store().start().await;
    gate.send(article("old")).await.assert_problem(503, "store_unavailable");
    gate.stop().await;
}

#[tokio::test]
async fn a_mistake_that_shows_only_after_a_long_check_still_ends_the_gate() {
    let (_cms, first) = stopped_gate_with_a_key(ARTICLES).await;
    let finish_check = slow_down_check(&first).await;
    let renamed = first.twin().config(ARTICLES.replace("name: articles", "name: posts"));
    let mut gate = renamed.without_waiting_for_the_store().start().await;
    finish_check();
    assert_eq!(gate.exited().await, Some(2));
    assert!(gate.log().contains("renamed_from: articles"));
}

#[tokio::test]
async fn with_a_damaged_store_the_site_is_served_and_the_remedy_is_shown() {
    let (cms, mut gate) = stopped_gate_with_a_key(ARTICLES).await;
    fs::write(gate.store().sled_path().join("sled/db"), "").unwrap();
    gate.restart().await;
    assert_serves_the_site(&gate).await;
    gate.send(article("old")).await.assert_problem(503, "store_unavailable");
    assert_eq!(cms.writes().len(), 1);

    gate.logged("--salvage").await;
    get("/console").send(gate.admin_address()).await.assert_mentions("--salvage");
    assert_eq!(
        (gate.metric("oncegate_store_damaged", &[]).await, gate.metric("oncegate_store_up", &[]).await),
        (1.0, 0.0)
    );
    gate.signal("HUP").await;
    gate.metric_reaches("oncegate_reloads_total", &[("result", "ok")], 1.0).await;
    gate.stop().await;
}

#[tokio::test]
async fn a_directory_that_is_deleted_under_the_gate_stops_writes_and_its_keys_can_be_saved() {
    let cms = Cms::start();
    let mut gate = Gate::to(cms.url()).config(ARTICLES).sled().start().await;
    gate.send(article("old")).await.assert_outcome(201, "created");
    fs::remove_dir_all(gate.store().sled_path()).unwrap();

    gate.send(article("new")).await.assert_problem(503, "store_unavailable");
    gate.send(article("old")).await.assert_outcome(201, "replayed");
    assert_serves_the_site(&gate).await;
    gate.logged("deleted or replaced").await;
    assert_eq!(gate.metric("oncegate_store_damaged", &[]).await, 1.0);

    gate.run(&["store", "export", "saved", "--admin", &gate.admin_address().to_string()]).await.assert_exit(0);
    gate.stop().await;
    gate.run(&["store", "import", "saved", "--config", "oncegate.yaml"]).await.assert_exit(0);
    gate.restart().await;
    assert_eq!(gate.send(article("old")).await.assert_outcome(201, "replayed").url(), cms.only_url());
}

#[tokio::test]
async fn an_answer_that_could_not_be_stored_is_reported_at_the_exit() {
    let cms = Cms::start();
    let mut gate = Gate::to(cms.url()).config(ARTICLES).sled().start().await;
    let answer = cms.commit_next_write_then_hold();
    let create = gate.spawn(article("a"));
    answer.reached().await;
    fs::remove_dir_all(gate.store().sled_path()).unwrap();
    answer.release();
    create.await.unwrap().assert_problem(503, "outcome_unknown");
    gate.stop().await;
    assert_eq!(gate.logged("could not be stored").await["url"], cms.only_url());
}
