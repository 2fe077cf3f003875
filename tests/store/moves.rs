//! A store with something of everything, taken across engines and across releases.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::{assert_filled, directly, fill, through};
use crate::support::{Cms, Gate, GateBuilder, Reply, Request, Server, Store, post};
use crate::webhooks::{drained, hooks, publish};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

fn gate(cms: &Cms, handler: &Server) -> GateBuilder {
    let hooks = hooks("", &format!("url: '{}', settle: 1s", handler.url()));
    Gate::to(cms.url()).config(hooks + "  - { name: articles, match: { method: POST, path: /articles }, once: {} }")
}

/// Uncompressed, its answer is longer than one of sled's values.
fn long_article() -> Request {
    post("/articles").json(json!({ "alias": "long", "text": "x".repeat(33_000) }))
}

/// A stopped gate on sled, with two events that wait for their handler.
async fn original(cms: &Cms) -> Gate {
    original_on(cms, &Store::sled()).await
}

async fn original_on(cms: &Cms, store: &Store) -> Gate {
    let handler = Server::scripted([Reply::status(503)]);
    let mut gate = gate(cms, &handler).store(store).start().await;
    fill(cms, &gate).await;
    gate.send(long_article()).await.assert_outcome(201, "created");
    gate.send(publish("home", 7)).await.assert_status(202);
    gate.send(publish("home", 8)).await.assert_status(202);
    gate.stop().await;
    gate
}

async fn assert_serves_the_original(cms: &Cms, handler: &Server, gate: &Gate) {
    assert_filled(cms, gate).await;
    assert_eq!(gate.send(long_article()).await.assert_outcome(201, "replayed").json()["id"], 3);
    let revisions: Vec<_> =
        handler.wait_for(2).await.iter().map(|request| request.json()["revision"].clone()).collect();
    assert_eq!(revisions, [7, 8]);
}

/// The lines between the header and the end.
fn items(export: &str) -> Vec<serde_json::Value> {
    let lines = export.lines().skip(1).filter(|line| !line.starts_with("{\"check\"") && !line.starts_with("{\"end\""));
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn from_sled_to_postgres_and_back_nothing_changes() {
    let database = Store::fresh().await;
    move_there_and_back("--postgres", &database.postgres_url().expect("ONCEGATE_TEST_POSTGRES is set"), database).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn from_sled_to_redis_and_back_nothing_changes() {
    let database = Store::fresh().await;
    move_there_and_back("--redis", &database.redis_url().expect("ONCEGATE_TEST_REDIS is set"), database).await;
}

async fn move_there_and_back(flag: &str, url: &str, database: Store) {
    let (cms, handler) = (Cms::start(), Server::scripted([Reply::status(200)]));
    let (original, last) = (original(&cms).await, Store::sled());
    let data = last.sled_path();
    let first = directly(&original, &["export"]).await.assert_exit(0).assert_mentions("2 queued").stdout;
    let mut export = first.clone();
    for place in [[flag, url], ["--data", data.to_str().unwrap()]] {
        fs::write(original.path("moving"), export).unwrap();
        original.run(&["store", "import", "moving", place[0], place[1]]).await.assert_exit(0);
        export = original.run(&["store", "export", place[0], place[1]]).await.assert_exit(0).stdout;
        assert!(items(&export) == items(&first));
    }
    for (store, handler) in [(database, handler), (last, Server::scripted([Reply::status(200)]))] {
        let gate = gate(&cms, &handler).store(&store).start().await;
        assert_serves_the_original(&cms, &handler, &gate).await;
        gate.send(publish("home", 8)).await.assert_status(200).assert_mentions("duplicate");
        gate.send(publish("home", 6)).await.assert_status(200).assert_mentions("stale");
    }
}

#[tokio::test]
async fn a_sled_store_of_format_1_opens_whole() {
    assert_opens_whole("store-format-1", &["witness", "sled/conf", "sled/db"]).await;
}

/// Its gate was killed, so the long article and the events are in the journal alone.
#[tokio::test]
async fn a_sled_store_of_format_2_opens_whole() {
    assert_opens_whole("store-format-2", &["witness", "journal", "sled/conf", "sled/db"]).await;
}

#[tokio::test]
async fn a_sled_store_with_compressed_keys_opens_whole() {
    assert_opens_whole("store-compressed-keys", &["witness", "sled/conf", "sled/db"]).await;
}

#[tokio::test]
#[ignore = "needs a folder to write: see tests/fixtures/README.md"]
async fn make_fixture_of_a_sled_format() {
    let folder = std::env::var("ONCEGATE_TEST_NEW_FIXTURES").expect("ONCEGATE_TEST_NEW_FIXTURES names a folder");
    let store = Store::sled();
    original_on(&Cms::start(), &store).await;
    fs::create_dir_all(format!("{folder}/data/sled")).unwrap();
    for file in ["witness", "sled/conf", "sled/db"] {
        fs::copy(store.sled_path().join(file), format!("{folder}/data/{file}")).unwrap();
    }
}

async fn assert_opens_whole(fixture: &str, files: &[&str]) {
    let (cms, handler, store) = (Cms::start(), Server::scripted([Reply::status(200)]), Store::sled());
    fs::create_dir_all(store.sled_path().join("sled")).unwrap();
    for file in files {
        fs::copy(Path::new(FIXTURES).join(fixture).join("data").join(file), store.sled_path().join(file)).unwrap();
    }
    let builder = gate(&cms, &handler).store(&store);
    let totals = builder.clone().run(&["store", "verify", "--json", "-c", "oncegate.yaml"]).await.assert_exit(0).json();
    let mut expected = fixture_totals();
    // The gate that wrote this one also noted its table of routes.
    expected["notes"] = if fixture == "store-compressed-keys" { 2 } else { 1 }.into();
    assert_eq!(totals, expected);
    assert_serves_the_original(&cms, &handler, &builder.start().await).await;
}

#[tokio::test]
async fn an_export_of_format_1_imports_whole() {
    let (cms, handler) = (Cms::start(), Server::scripted([Reply::status(200)]));
    let (gate, export) = (gate(&cms, &handler).start().await, format!("{FIXTURES}/store-format-1/export.jsonl"));
    assert_eq!(gate.run(&["store", "verify", "--json", &export]).await.assert_exit(0).json(), fixture_totals());
    through(&gate, &["import", &export]).await.assert_exit(0);
    assert_serves_the_original(&cms, &handler, &gate).await;
}

#[tokio::test]
async fn an_import_into_a_gate_with_events_of_its_own_delivers_every_event_once() {
    let (cms, handler) = (Cms::start(), Server::scripted([Reply::status(200)]));
    let (original, gate) = (original(&cms).await, gate(&cms, &handler).start().await);
    for revision in [1, 2] {
        gate.send(publish("own", revision)).await.assert_status(202);
    }
    handler.wait_for(2).await;
    let export = gate.path("export");
    directly(&original, &["export", export.to_str().unwrap()]).await.assert_exit(0);
    through(&gate, &["import", "export"]).await.assert_exit(0);
    drained(&gate).await;
    assert_eq!(through(&gate, &["import", "export", "--json"]).await.assert_exit(0).json()["added"], 0);
    gate.send(publish("home", 8)).await.assert_status(200).assert_mentions("duplicate");
    gate.send(publish("home", 9)).await.assert_status(202);
    let revisions: Vec<_> = handler.wait_for(5).await.iter().map(|event| event.json()["revision"].clone()).collect();
    assert_eq!(revisions, [1, 2, 7, 8, 9]);
}

fn fixture_totals() -> serde_json::Value {
    json!({ "keys": 3, "in_flight": 0, "unknown": 1, "events": 2, "queued": 2, "dead": 0, "receipts": 6, "marks": 1, "notes": 1 })
}
