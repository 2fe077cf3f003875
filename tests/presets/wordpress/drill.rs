//! `drill` and `learn` on the real WordPress.

use serde_json::json;

use super::{POSTS, Rig, variable};
use crate::canaries::Desk;

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn both_presets_and_what_is_learnt_pass_the_drill() {
    let (rig, desk) = (Rig::start("wordpress").await, Desk::new(&variable("WP_URL")));
    desk.prove_preset_and_learn("wordpress", || rig.create(POSTS, json!({}))).await;
    desk.prove_preset_and_learn("wordpress", || rig.create(POSTS, json!({ "slug": null, "status": "draft" }))).await;
    desk.drill("preset: wordpress-marker", &rig.create(POSTS, json!({}))).await.assert_exit(0);
    assert!(rig.records(POSTS).await.is_empty());
}
