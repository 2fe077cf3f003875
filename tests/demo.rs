//! `oncegate demo` shows the duplicates, then the single article, and lends its CMS for practice.

use std::{net::SocketAddr, process::Stdio};

use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::support::{article, delete, get, oncegate, run, within_patience};

#[tokio::test]
async fn the_scenes_show_duplicates_without_the_gate_and_none_with_it() {
    let folder = tempfile::tempdir().unwrap();
    let output = run(oncegate(&["demo", "--exit"]).env("TMPDIR", folder.path())).await.assert_exit(0);
    output
        .assert_mentions("/blog/spring-sale /blog/spring-sale-2")
        .assert_mentions("The CMS has 1 article: /blog/summer-sale\n")
        .assert_mentions("201 /blog/autumn-sale (recovered)\n   The CMS has 1 article");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0, "the demo's store is removed");
}

#[tokio::test]
async fn it_stays_up_at_the_address_that_it_prints() {
    let folder = tempfile::tempdir().unwrap();
    let mut demo = oncegate(&["demo"]).env("TMPDIR", folder.path()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines();
    let address = loop {
        let line = within_patience("a curl command", lines.next_line()).await.unwrap().unwrap();
        if let Some((_, rest)) = line.split_once("curl -i http://") {
            break rest.split('/').next().unwrap().parse().unwrap();
        }
    };
    article("hello").send(address).await.assert_outcome(201, "created");
    assert_eq!(article("hello").send(address).await.assert_outcome(201, "replayed").url(), "/blog/hello");
}

async fn practice_cms() -> (Child, SocketAddr) {
    let mut cms = oncegate(&["demo", "--cms", "127.0.0.1:0"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(cms.stdout.take().unwrap()).lines();
    let line = within_patience("the CMS's address", lines.next_line()).await.unwrap().unwrap();
    assert!(line.contains("Ctrl-C"), "{line}");
    let address = line.split('/').nth(2).unwrap().parse().unwrap();
    (cms, address)
}

#[tokio::test]
async fn the_practice_cms_alone_makes_duplicates_and_never_reuses_an_id() {
    let (mut cms, address) = practice_cms().await;
    article("hello").send(address).await.assert_status(201);
    let second = article("hello").send(address).await.assert_status(201).json();
    assert_eq!((&second["id"], &second["url"]), (&json!(2), &json!("/blog/hello-2")));
    assert_eq!(get("/articles/2").send(address).await.assert_status(200).json(), second);

    delete("/articles/2").send(address).await.assert_status(200);
    for request in [get("/articles/2"), delete("/articles/2"), get("/articles/hello")] {
        assert!(request.send(address).await.assert_status(404).json()["error"].is_string());
    }
    assert_eq!(article("other").send(address).await.json()["id"], 3);

    let taken = run(&mut oncegate(&["demo", "--cms", &address.to_string()])).await;
    taken.assert_exit(1).assert_mentions(&format!("cannot listen on {address}"));
    run(Command::new("sh").args(["-c", &format!("kill -INT {}", cms.id().unwrap())])).await.assert_exit(0);
    assert!(within_patience("the CMS to end", cms.wait()).await.unwrap().success());
}

#[tokio::test]
async fn a_learned_configuration_passes_the_drill_on_the_practice_cms() {
    let (_cms, address) = practice_cms().await;
    let folder = tempfile::tempdir().unwrap();
    let url = format!("http://{address}/articles");
    let with_sample = async |arguments: &[&str]| {
        let mut command = oncegate(arguments);
        command.args(["--yes", "curl", &url, "--json", r#"{"alias":"hello","title":"Hello"}"#]);
        run(command.current_dir(&folder).env("TMPDIR", folder.path())).await.assert_exit(0)
    };
    let learned = with_sample(&["learn"]).await.assert_mentions("on_absent: resend").assert_mentions("recheck:");
    std::fs::write(folder.path().join("gate.yaml"), learned.stdout).unwrap();

    let report = with_sample(&["drill", "--config", "gate.yaml", "--json"]).await.json();
    let scenes = report["scenes"].as_array().unwrap();
    assert!(scenes.iter().all(|scene| scene["result"] == "passed" || scene["result"] == "skipped"), "{report:#}");
    for name in ["answer lost", "request lost", "delete, create"] {
        assert!(scenes.iter().any(|scene| scene["scene"] == name && scene["result"] == "passed"), "{report:#}");
    }
    assert_eq!(get("/articles").send(address).await.json(), json!([]), "every canary is deleted");
}
