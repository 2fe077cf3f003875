//! Where WordPress has the post and the lookup cannot show it whole: never a success, and never a second post.

use serde_json::json;

use super::{PAGES, POSTS, Rig, by, direct, dying, new_term, upload};
use crate::support::Request;

async fn assert_held(rig: &Rig, request: &Request) {
    for _ in 0..2 {
        rig.send(request).await.assert_problem(503, "outcome_unknown");
    }
}

/// Requests whose post does not get the slug that they ask for.
pub fn with_unreliable_slugs(rig: &Rig) -> Vec<Request> {
    vec![
        rig.create(POSTS, json!({ "slug": null })),
        rig.create(POSTS, json!({ "slug": null, "status": "draft" })),
        rig.create(POSTS, json!({ "slug": null })).idempotency_key("key"),
        rig.create(POSTS, json!({ "slug": "%-café" })),
        rig.create(POSTS, json!({ "slug": "%/b" })),
        rig.create(POSTS, json!({ "slug": "%–dash" })),
        rig.create(POSTS, json!({ "slug": fastrand::u32(1..).to_string() })),
        rig.create(POSTS, json!({ "slug": "feed" })),
        by("contributor", rig.create(POSTS, json!({ "slug": "%-pending", "status": "pending" }))),
    ]
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn wordpress_can_publish_a_post_and_still_answer_400() {
    let rig = Rig::start("wordpress").await;
    for (earlier, slug) in [json!("%"), json!(null)].into_iter().enumerate() {
        let create = rig.create(POSTS, json!({ "slug": slug, "meta": { "rating": "excellent" } }));
        rig.send(&create).await.assert_outcome(400, "unknown");
        assert_held(&rig, &create).await;

        let posts = rig.records(POSTS).await;
        assert_eq!((posts.len(), &posts[earlier]["status"]), (earlier + 1, &json!("publish")));
    }
    assert_held(&rig, &rig.create(POSTS, json!({ "meta": { "rating": 5 } }))).await;
    assert_eq!(rig.records(POSTS).await.len(), 2);
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn a_half_saved_post_is_no_success_until_it_is_completed() {
    let rig = Rig::start("wordpress").await;
    let parts = [
        ("tags", json!([new_term("tags").await])),
        ("categories", json!([new_term("categories").await])),
        ("meta", json!({ "rating": 4 })),
    ];
    for (earlier, (field, value)) in parts.into_iter().enumerate() {
        let changes = json!({ "slug": format!("%-{field}"), field: value });
        let create = rig.create(POSTS, changes.clone());
        rig.send(&dying("after-insert", &create)).await.assert_outcome(500, "unknown");
        rig.send(&create).await.assert_problem(503, "outcome_unknown").assert_mentions(field);

        let id = &rig.records(POSTS).await[earlier]["id"];
        rig.send(&rig.create(&format!("{POSTS}/{id}"), changes)).await.assert_status(200);
        rig.send(&create).await.assert_outcome(201, "recovered");
    }
    assert_eq!(rig.records(POSTS).await.len(), 3);
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn a_post_that_gets_another_slug_or_none_is_found_by_its_content() {
    let rig = Rig::start("wordpress").await;
    let mut requests = with_unreliable_slugs(&rig);
    requests.push(rig.create(POSTS, json!({ "slug": format!("%-{}", "é".repeat(220)) })));
    for (earlier, request) in requests.iter().enumerate() {
        let recovered = rig.send_and_lose_reply(request).await.assert_outcome(201, "recovered").json();
        let posts = rig.records(POSTS).await;
        assert_eq!((posts.len(), &posts[earlier]["id"]), (earlier + 1, &recovered["id"]));
    }
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn a_slug_that_something_unseen_owns_is_never_resent() {
    let rig = Rig::start("wordpress").await;
    direct(rig.create(POSTS, json!({ "title": "The administrator's", "content": "Other" }))).await.assert_status(201);
    direct(upload(&format!("{}-file", rig.word))).await.assert_status(201);

    let behind_a_hidden_post = by("author", rig.create(POSTS, json!({})));
    let behind_an_attachment = rig.create(PAGES, json!({ "slug": "%-file" }));
    for (path, request) in [(POSTS, behind_a_hidden_post), (PAGES, behind_an_attachment)] {
        let (status, outcome) = if path == POSTS { (201, "recovered") } else { (503, "unknown") };
        rig.send_and_lose_reply(&request).await.assert_outcome(status, outcome);
        rig.send(&request).await.assert_status(status);
        let records = rig.records(path).await;
        assert_eq!(records.len(), 1);
        assert!(records[0]["slug"].as_str().unwrap().ends_with("-2"));
    }
}
