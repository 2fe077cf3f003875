//! `/batch/v1`, item by item.

use serde_json::{Value, json};

use super::{POSTS, Rig, batch, by, stored_posts};
use crate::support::{Response, post};

fn article(rig: &Rig, name: &str) -> Value {
    json!({ "title": format!("{name} {}", rig.word), "slug": format!("{}-{name}", rig.word) })
}

fn of_items(response: &Response, pointer: &str) -> Vec<Value> {
    let items = response.json()["responses"].as_array().unwrap_or_else(|| panic!("{response:?}")).clone();
    items.iter().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn an_item_has_the_key_that_it_would_have_alone() {
    let rig = Rig::start("wordpress").await;
    let [a, b, c] = ["a", "b", "c"].map(|name| article(&rig, name));
    let alone = rig.send(&by("admin", post(POSTS)).json(a.clone())).await.assert_outcome(201, "created").json();
    let first = rig.send_and_lose_reply(&batch(&[b.clone(), a.clone()])).await.assert_outcome(207, "recovered");
    let second = rig.send(&batch(&[c.clone(), b.clone(), c.clone()])).await.assert_outcome(207, "created");

    let ids: Vec<Value> = stored_posts(&rig.word).await.iter().map(|id| id.parse().unwrap()).collect();
    assert_eq!((ids.len(), &ids[0]), (3, &alone["id"]));
    assert_eq!(of_items(&first, "/body/id"), [ids[1].clone(), ids[0].clone()]);
    assert_eq!(of_items(&second, "/body/id"), [ids[2].clone(), ids[1].clone(), ids[2].clone()]);
    assert_eq!(rig.send(&by("admin", post(POSTS)).json(c)).await.assert_outcome(201, "replayed").json()["id"], ids[2]);
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn a_failed_item_is_no_success_and_can_be_corrected() {
    let rig = Rig::start("wordpress").await;
    let (good, mut bad) = (article(&rig, "good"), article(&rig, "bad"));
    let both = batch(&[good.clone(), bad.clone()]);
    let refused = rig.send(&both.clone().header("Authorization", "Basic YWRtaW46d3Jvbmc=")).await;
    assert!(refused.status == 401 || of_items(&refused, "/status") == [401, 401], "{refused:?}");

    bad["status"] = "nonsense".into();
    let items = [&good, &bad].map(|body| json!({ "path": "/wp/v2/posts", "body": body }));
    let atomic = both.clone().json(json!({ "validation": "require-all-validate", "requests": items }));
    let failed = rig.send(&atomic).await.assert_status(207);
    assert_eq!(
        (&failed.json()["failed"], of_items(&failed, "/status")),
        (&json!("validation"), vec![Value::Null, json!(400)])
    );
    assert_eq!(stored_posts(&rig.word).await.len(), 0);

    assert_eq!(of_items(&rig.send(&batch(&[good.clone(), bad])).await, "/status"), [201, 400]);
    assert_eq!(of_items(&rig.send(&both).await, "/status"), [201, 201]);
    assert_eq!(stored_posts(&rig.word).await.len(), 2);

    // The gate's own refusal of an item stops an atomic batch, and only that item of any other.
    let items = [article(&rig, "new"), json!({ "title": "Other", "slug": good["slug"] })];
    let listed = items.each_ref().map(|body| json!({ "path": "/wp/v2/posts", "body": body }));
    let atomic = both.json(json!({ "validation": "require-all-validate", "requests": listed }));
    assert!(rig.send(&atomic).await.assert_problem(422, "payload_mismatch").json()["message"].is_string());
    assert_eq!(stored_posts(&rig.word).await.len(), 2);
    assert_eq!(of_items(&rig.send(&batch(&items)).await, "/status"), [201, 422]);
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn overlapping_batches_at_once_make_each_post_once() {
    let rig = Rig::start("wordpress").await;
    let articles = ["a", "b", "c", "d"].map(|name| article(&rig, name));
    let rotations = (0..8).map(|start| batch(&[0, 1, 2].map(|step| articles[(start + step * 3) % 4].clone())));
    for response in rig.gate.send_all(rotations).await {
        assert_eq!(of_items(&response, "/status"), [201; 3]);
    }
    assert_eq!(stored_posts(&rig.word).await.len(), 4);
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn an_update_in_a_batch_passes_beside_the_creates() {
    let rig = Rig::start("wordpress").await;
    let id = rig.send(&by("admin", post(POSTS)).json(article(&rig, "a"))).await.json()["id"].clone();
    let update = json!({ "method": "PUT", "path": format!("/wp/v2/posts/{id}"), "body": { "excerpt": "New" } });
    let mixed =
        batch(&[]).json(json!({ "requests": [update, { "path": "/wp/v2/posts", "body": article(&rig, "b") }] }));
    rig.send_and_lose_reply(&mixed).await.assert_problem(503, "outcome_unknown");
    assert_eq!(of_items(&rig.send(&mixed).await, "/status"), [200, 201]);
    assert_eq!(stored_posts(&rig.word).await.len(), 2);
}
