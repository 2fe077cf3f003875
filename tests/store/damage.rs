use std::fs;

use super::{assert_filled, fill, through};
use crate::support::{ARTICLES, Cms, Gate, article};

#[tokio::test]
async fn a_store_that_lost_its_last_writes_is_refused_and_the_rest_can_be_salvaged() {
    let cms = Cms::start();
    let mut gate = Gate::to(cms.url()).config(ARTICLES).sled().start().await;
    fill(&cms, &gate).await;
    let (data, log) = (gate.store().sled_path(), gate.store().sled_path().join("sled/db"));
    let length = log.metadata().unwrap().len();
    gate.send(article("last")).await.assert_outcome(201, "created");
    gate.kill().await;
    fs::File::options().write(true).open(log).unwrap().set_len(length + 100).unwrap();

    let data = data.to_str().unwrap();
    // The salvage runs while a gate on the damaged store serves the site.
    gate.restart().await;
    gate.logged("--salvage").await;
    gate.run(&["store", "verify", "--data", data]).await.assert_exit(1).assert_mentions("is damaged");
    let new = gate.twin().sled().start().await;
    let salvage = gate.run(&["store", "export", "--salvage", "--data", data, new.path("rest").to_str().unwrap()]).await;
    salvage.assert_exit(0).assert_mentions("2 keys").assert_mentions("may lack keys");
    through(&new, &["import", "rest"]).await.assert_exit(0);
    assert_filled(&cms, &new).await;
    gate.restart().await;
    gate.logged("is damaged").await;
}
