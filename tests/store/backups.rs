use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::{assert_filled, directly, fill, through};
use crate::support::{ARTICLES, Cms, Gate, article, get, post, run};

async fn gate_to(cms: &Cms) -> Gate {
    Gate::to(cms.url()).config(ARTICLES).start().await
}

/// The export of a filled gate.
async fn backup(cms: &Cms) -> String {
    let gate = gate_to(cms).await;
    fill(cms, &gate).await;
    through(&gate, &["export"]).await.assert_exit(0).assert_mentions("2 keys (0 in flight, 1 unknown)").stdout
}

#[tokio::test]
async fn a_running_gate_is_backed_up_and_another_restored_without_a_restart() {
    let cms = Cms::start();
    let export = backup(&cms).await;
    assert!(!export.contains("Bearer"));
    let gate = gate_to(&cms).await;
    fs::write(gate.path("backup"), export).unwrap();
    through(&gate, &["import", "backup"]).await.assert_exit(0).assert_mentions(": 2; there already");
    assert_filled(&cms, &gate).await;
    assert_eq!(through(&gate, &["import", "backup", "--json"]).await.assert_exit(0).json()["added"], 0);
    assert_eq!(through(&gate, &["verify", "--json"]).await.assert_exit(0).json()["keys"], 2);
}

#[tokio::test]
async fn the_store_of_a_stopped_gate_is_opened_directly() {
    let cms = Cms::start();
    let (mut old, mut new) = (gate_to(&cms).await, gate_to(&cms).await);
    fill(&cms, &old).await;
    old.stop().await;
    new.stop().await;
    let file = new.path("backup");
    directly(&old, &["verify"]).await.assert_exit(0).assert_mentions("2 keys");
    directly(&old, &["export", file.to_str().unwrap()]).await.assert_exit(0);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    new.run(&["store", "verify", "backup"]).await.assert_exit(0).assert_mentions("2 keys");
    run(new.command(&["store", "import", "-c", "oncegate.yaml"]).stdin(File::open(file).unwrap())).await.assert_exit(0);
    new.restart().await;
    assert_filled(&cms, &new).await;
}

#[tokio::test]
async fn a_key_in_flight_during_the_backup_is_unknown_after_the_restore() {
    let cms = Cms::start();
    let (old, new, hold) = (gate_to(&cms).await, gate_to(&cms).await, cms.commit_next_write_then_hold());
    let _client = old.begin(article("hello")).await;
    hold.reached().await;
    through(&old, &["export", new.path("backup").to_str().unwrap()])
        .await
        .assert_exit(0)
        .assert_mentions("1 in flight");
    through(&new, &["import", "backup"]).await.assert_exit(0);
    new.send(article("hello")).await.assert_problem(503, "outcome_unknown");
    assert_eq!(cms.writes().len(), 1);
}

#[tokio::test]
async fn an_export_of_many_parts_is_whole_or_noticed() {
    let cms = Cms::start();
    let (old, new) = (gate_to(&cms).await, gate_to(&cms).await);
    let long = |number| post("/articles").json(json!({ "alias": number, "text": "x".repeat(100_000) }));
    old.send_all((0..25).map(long)).await;
    let export = through(&old, &["export"]).await.assert_exit(0).stdout;
    fs::write(new.path("whole"), &export).unwrap();
    fs::write(new.path("cut"), &export[..export.len() - 200_000]).unwrap();
    fs::write(new.path("edited"), export.replacen("\"status\":201", "\"status\":200", 1)).unwrap();
    for (file, flaw) in
        [("cut", "cut off"), ("edited", "damaged or edited"), ("oncegate.yaml", "not an oncegate export")]
    {
        new.run(&["store", "verify", file]).await.assert_exit(1).assert_mentions(flaw);
        through(&new, &["import", file])
            .await
            .assert_exit(1)
            .assert_mentions(flaw)
            .assert_mentions("Nothing was imported");
        let body = fs::read(new.path(file)).unwrap();
        post("/api/store/import").body(body).send(new.admin_address()).await.assert_status(400).assert_mentions(flaw);
    }
    assert_eq!(through(&new, &["verify", "--json"]).await.json()["keys"], 0);

    let mut piped = new.command(&["store", "import", "--admin", &new.admin_address().to_string()]);
    run(piped.stdin(File::open(new.path("cut")).unwrap())).await.assert_exit(1).assert_mentions("run the import again");
    through(&new, &["import", "whole"]).await.assert_exit(0);
    for replay in new.send_all((0..25).map(long)).await {
        assert_eq!(replay.assert_outcome(201, "replayed").json()["text"].as_str().unwrap().len(), 100_000);
    }
}

#[tokio::test]
async fn an_import_into_a_used_store_replaces_nothing_and_says_so() {
    let cms = Cms::start();
    let gate = gate_to(&cms).await;
    fs::write(gate.path("backup"), backup(&cms).await).unwrap();
    let own = gate.send(article("done").bearer("bob")).await.assert_outcome(201, "created");
    through(&gate, &["import", "backup"]).await.assert_exit(1).assert_mentions("--caller-secret");
    let import = through(&gate, &["import", "backup", "--caller-secret", "store"]).await;
    import.assert_exit(1).assert_mentions(": 1; there already").assert_mentions(own.key());
    assert_eq!(gate.send(article("done").bearer("bob")).await.assert_outcome(201, "replayed").url(), own.url());
    gate.send(article("lost")).await.assert_problem(503, "outcome_unknown");
}

#[tokio::test]
async fn a_wrong_place_is_named_and_never_taken_for_an_empty_store() {
    let cms = Cms::start();
    let admin = "admin: { listen: '127.0.0.1:0', token: made-up-admin-token }";
    let gate = Gate::to(cms.url()).config(ARTICLES).and(admin).sled().start().await;
    fs::write(gate.path("backup"), "the last good one").unwrap();
    gate.run(&["store", "export", "backup", "--data", "typo"]).await.assert_exit(2).assert_mentions("no store in typo");
    assert!(!gate.path("typo").exists());
    let data = gate.store().sled_path();
    gate.run(&["store", "export", "backup", "--data", data.to_str().unwrap()])
        .await
        .assert_exit(1)
        .assert_mentions("--admin");
    through(&gate, &["export", "backup"]).await.assert_exit(1).assert_mentions("token");
    get("/api/store/export").send(gate.admin_address()).await.assert_status(401);
    assert_eq!(fs::read_to_string(gate.path("backup")).unwrap(), "the last good one");

    // With the store locked, the file leads to the gate.
    let mut export = gate.command(&["store", "export", "backup", "--config", "oncegate.yaml"]);
    run(export.env("ONCEGATE_ADMIN_LISTEN", gate.admin_address().to_string()))
        .await
        .assert_exit(0)
        .assert_mentions("the gate at");
}

#[tokio::test]
async fn an_export_through_a_link_replaces_its_target_only_when_whole() {
    let cms = Cms::start();
    let gate =
        Gate::to(cms.url()).config(ARTICLES).and("admin: { listen: '127.0.0.1:0', token: made-up }").start().await;
    fs::write(gate.path("monday"), "the last good one").unwrap();
    symlink("monday", gate.path("latest")).unwrap();
    through(&gate, &["export", "latest"]).await.assert_exit(1).assert_mentions("token");
    assert_eq!(fs::read_to_string(gate.path("monday")).unwrap(), "the last good one");

    through(&gate, &["export", "latest", "--token", "made-up"]).await.assert_exit(0);
    assert!(gate.path("latest").is_symlink());
    gate.run(&["store", "verify", "monday"]).await.assert_exit(0);
    let piped = through(&gate, &["export", "/dev/stdout", "--token", "made-up"]).await.assert_exit(0);
    assert!(piped.stdout.contains("oncegate_export"));
}

#[tokio::test]
async fn an_import_reads_a_named_pipe() {
    let cms = Cms::start();
    let (export, gate) = (backup(&cms).await, gate_to(&cms).await);
    let pipe = gate.path("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    std::thread::spawn(move || fs::write(pipe, export));
    through(&gate, &["import", "pipe"]).await.assert_exit(0);
    assert_filled(&cms, &gate).await;
}

#[tokio::test]
async fn old_exports_are_removed_only_after_a_good_one() {
    let cms = Cms::start();
    let gate = Gate::to(cms.url()).config(ARTICLES).file("notes.jsonl", "{}").start().await;
    let names = ["c.jsonl", "b.jsonl", "a.jsonl", "notes.jsonl", "cut.jsonl"];
    for name in &names[..3] {
        through(&gate, &["export", name]).await.assert_exit(0);
    }
    std::fs::write(gate.path("cut.jsonl"), "{").unwrap();
    gate.run(&["store", "verify", "cut.jsonl", "--keep", "1"]).await.assert_exit(1);
    gate.run(&["store", "verify", "a.jsonl", "--keep", "2"]).await.assert_exit(0);
    assert_eq!(names.map(|name| gate.path(name).exists()), [false, true, true, true, true]);
}
