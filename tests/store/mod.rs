//! The store as an operator meets it: backups, moves, damage, and files written by earlier releases.

mod backups;
mod damage;
mod moves;
mod releases;

use crate::support::{Cms, Gate, Output, Reply, article};

/// Leaves `done` as Ann's, and `lost` unknown although the CMS has it.
async fn fill(cms: &Cms, gate: &Gate) {
    gate.send(article("done").bearer("ann")).await.assert_outcome(201, "created");
    cms.commit_next_write_then(Reply::Close);
    gate.send(article("lost").bearer("ann")).await.assert_problem(503, "outcome_unknown");
}

async fn assert_filled(cms: &Cms, gate: &Gate) {
    let writes = cms.writes().len();
    let replay = gate.send(article("done").bearer("ann")).await.assert_outcome(201, "replayed");
    assert_eq!((replay.url().as_str(), replay.header("etag")), ("https://cms.test/articles/1", Some("\"v1\"")));
    gate.send(article("done").bearer("bob")).await.assert_problem(409, "other_caller");
    gate.send(article("lost").bearer("ann")).await.assert_problem(503, "outcome_unknown");
    assert_eq!(cms.writes().len(), writes);
}

/// `oncegate store ...`, through the admin API.
async fn through(gate: &Gate, arguments: &[&str]) -> Output {
    gate.run(&[&["store"], arguments, &["--admin", &gate.admin_address().to_string()]].concat()).await
}

/// `oncegate store ...`, on the store that the gate's configuration names.
async fn directly(gate: &Gate, arguments: &[&str]) -> Output {
    gate.run(&[&["store"], arguments, &["--config", "oncegate.yaml"]].concat()).await
}
