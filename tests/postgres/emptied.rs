//! A database that is emptied under a running gate stops guarded writes. One that the gates have emptied does not.

use super::gates;
use crate::support::{ARTICLES, Cms, article, articles_with, eventually, get};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn guarded_writes_stop_until_a_restart() {
    for wipe in [
        "TRUNCATE oncegate_keys",
        "DELETE FROM oncegate_keys",
        "TRUNCATE oncegate_keys, oncegate_store, oncegate_gates, oncegate_notes, oncegate_counts",
        "DROP SCHEMA public CASCADE; CREATE SCHEMA public",
    ] {
        let cms = Cms::start();
        let [mut gate] = gates(&cms, ARTICLES).await;
        gate.send(article("a")).await.assert_outcome(201, "created");
        gate.store().sql().await.batch_execute(wipe).await.unwrap();

        gate.send(article("a")).await.assert_problem(503, "store_unavailable");
        gate.metric_reaches("oncegate_store_damaged", &[], 1.0).await;
        gate.logged("was emptied").await;
        gate.send(article("a")).await.assert_problem(503, "store_unavailable");
        gate.send(get("/pages")).await.assert_status(200);
        assert_eq!(cms.records().len(), 1, "{wipe}");

        gate.restart().await;
        gate.send(article("b")).await.assert_outcome(201, "created");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn another_gate_may_release_the_last_key_and_the_last_key_may_expire() {
    let cms = Cms::start();
    let [one, other] = gates(&cms, ARTICLES).await;
    one.send(article("a")).await.assert_outcome(201, "created");
    other.run(&["keys", "release", "a", "--admin", &other.admin_address().to_string()]).await.assert_exit(0);
    one.send(article("a")).await.assert_outcome(201, "created");

    let [gate] = gates(&cms, &articles_with("retention: 1s")).await;
    gate.send(article("a")).await.assert_outcome(201, "created");
    eventually("expiry", async || gate.metric("oncegate_keys", &[]).await == 0.0).await;
    gate.send(article("a")).await.assert_outcome(201, "created");
}
