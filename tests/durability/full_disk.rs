//! A full disk stops guarded writes and nothing else, and the gate comes back by itself.

use std::collections::HashMap;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::time::Duration;

use serde_json::json;
use tokio::task::JoinHandle;

use super::disk::Disk;
use super::{assert_remembers, gate_on, sent};
use crate::support::{Cms, Gate, Reply, article, articles_with, eventually, get, noise, post};

#[tokio::test]
#[ignore = "needs root and loop devices"]
async fn a_full_disk_is_refused_cleanly_until_space_is_freed() {
    let (disk, cms) = (Disk::new(64), Cms::start());
    let mut gate = gate_on(&cms, &disk.path("data")).start().await;
    let mut told = HashMap::from([("first".to_owned(), gate.send(article("first")).await.url())]);
    let reader = Reader::start(&gate);
    let work = cms.commit_next_write_then_hold();
    let under_way = gate.spawn(article("under-way"));
    work.reached().await;

    fill(&disk.path("filler"));
    // An answer of this size cannot fit in what is left of a block.
    let padding = noise(130_000);
    work.release_with(Reply::json(201, json!({ "url": cms.records()[1]["url"], "padding": padding })));
    under_way.await.unwrap().assert_problem(503, "outcome_unknown");
    let writes = cms.writes().len();
    gate.send(article("refused")).await.assert_problem(503, "store_unavailable");
    assert_eq!(cms.writes().len(), writes);
    gate.send(get("/pages")).await.assert_status(200);
    gate.logged("No space left on device").await;

    std::fs::remove_file(disk.path("filler")).unwrap();
    for alias in ["refused", "under-way"] {
        told.insert(alias.to_owned(), gate.retry(article(alias)).await.url());
    }
    assert_eq!(cms.writes().len(), writes + 1);
    assert_remembers(&gate, &sent(&cms, 0, &told)).await;

    reader.finish().await;
    gate.kill().await;
    fill(&disk.path("filler"));
    gate.restart().await;
    gate.logged("No space left on device").await;
    gate.send(get("/pages")).await.assert_status(200);
    get("/readyz").send(gate.metrics_address()).await.assert_status(200);
    gate.send(article("first")).await.assert_problem(503, "store_unavailable");
    std::fs::remove_file(disk.path("filler")).unwrap();
    gate.retry(article("first")).await;
    assert_remembers(&gate, &sent(&cms, 0, &told)).await;
}

#[tokio::test]
#[ignore = "needs root and loop devices"]
async fn a_store_stops_short_of_filling_its_volume_and_takes_keys_again_once_they_expire() {
    let (disk, cms) = (Disk::new(96), Cms::start());
    let routes = articles_with("retention: 30s");
    let builder =
        gate_on(&cms, &disk.path("data")).config(routes).and(format!("store: {{ sled: {:?} }}", disk.path("data")));
    let mut gate = builder.start().await;
    let reader = Reader::start(&gate);
    let large = |number: usize| post("/articles").json(json!({ "alias": number, "text": noise(130_000) }));
    let mut created = 0;
    let refusal = loop {
        match gate.send(large(created)).await {
            answer if answer.status == 201 => created += 1,
            answer => break answer,
        }
    };
    refusal.assert_problem(503, "store_unavailable");
    assert_eq!(cms.records().len(), created);
    gate.send(large(created - 1)).await.assert_outcome(201, "replayed");
    let log = gate.log();
    assert!(
        log.find("new keys are refused; grow it").unwrap() < log.find("new keys and webhooks are refused").unwrap()
    );
    get("/console").send(gate.admin_address()).await.assert_mentions("Grow the volume");

    eventually("every key to expire", async || gate.metric("oncegate_keys", &[]).await == 0.0).await;
    gate.retry(large(created)).await.assert_outcome(201, "created");
    assert!(!gate.log().contains("No space left"));
    reader.finish().await;
    gate.restart().await;
    gate.send(large(created)).await.assert_outcome(201, "replayed");
}

/// Polls a page through the gate, and must never see a failure.
struct Reader(JoinHandle<()>);

impl Reader {
    fn start(gate: &Gate) -> Self {
        let address = gate.address();
        Self(tokio::spawn(async move {
            loop {
                get("/pages?alias=none").send(address).await.assert_status(200);
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }))
    }

    async fn finish(self) {
        self.0.abort();
        assert!(self.0.await.unwrap_err().is_cancelled(), "a read failed");
    }
}

/// ext4 reserves more than it needs until the data is written, so one pass leaves room.
fn fill(path: &Path) {
    let mut filler = File::create(path).unwrap();
    for _ in 0..3 {
        let error = std::iter::repeat_with(|| filler.write_all(&[1; 4096])).find_map(Result::err).unwrap();
        assert_eq!(error.kind(), ErrorKind::StorageFull);
        filler.sync_all().unwrap();
    }
}
