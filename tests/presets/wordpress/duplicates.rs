//! Concurrent and repeated writes, in every spelling.

use futures_util::future::join_all;
use serde_json::json;

use super::{PAGES, POSTS, Rig, by, direct, titled, unique_word, upload};
use crate::support::{Request, delete, post};

/// Every way to ask for the post `word`.
fn spellings() -> Vec<(String, Request)> {
    let in_json = [
        ("POST", POSTS),
        ("POST", "/wp-json/wp/v2/posts/"),
        ("POST", "//wp-json/wp/v2/posts//"),
        ("POST", "/wp-json/WP/V2/POSTS"),
        ("POST", "/index.php/wp-json/wp/v2/posts"),
        ("POST", "/%77p-json/wp/v2/posts"),
        ("POST", "/?rest_route=/wp/v2/posts"),
        ("POST", "/about/?rest.route=%2Fwp%2Fv2%2Fposts%2F"),
        ("POST", "/wp-json/wp/v2/pages?rest_route=/wp/v2/posts"),
        ("POST", "/wp-json/wp/v2/posts?_envelope"),
        ("GET", "/wp-json/wp/v2/posts?_method=POST"),
        ("HEAD", "/wp-json/wp/v2/posts?_method=POST"),
        ("PUT", "/wp-json/wp/v2/posts?_method=post"),
    ];
    let body = |word: &str| json!({ "title": word, "slug": word, "status": "publish" });
    let mut all = Vec::new();
    let mut add = |build: &dyn Fn(&str) -> Request| {
        let word = unique_word();
        all.push((word.clone(), by("admin", build(&word))));
    };
    for (method, target) in in_json {
        add(&|word| Request::new(method, target).json(body(word)));
    }
    for method in ["GET", "HEAD", "PUT"] {
        add(&|word| Request::new(method, POSTS).header("X-HTTP-Method-Override", "POST").json(body(word)));
    }
    add(&|word| post(POSTS).json(body(word)).chunked(7));
    add(&|word| post(POSTS).form(&[("title", word), ("slug", word), ("status", "publish")]));
    add(&|word| post(POSTS).multipart("edge", &[("title", word), ("slug", word), ("status", "publish")]));
    add(&|word| post(&format!("{POSTS}?title={word}&slug={word}&status=publish")));
    add(&|word| post(&format!("{POSTS}?slug=beaten-by-the-body")).json(body(word)));
    all
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn without_the_gate_every_spelling_makes_duplicates() {
    for (index, (word, request)) in spellings().into_iter().enumerate() {
        let count = if index == 0 { 16 } else { 2 };
        join_all(vec![request.clone(); count].into_iter().map(direct)).await;
        assert_eq!(titled(POSTS, &word).await.len(), count, "{} {}", request.method, request.target);
    }
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn sixteen_at_once_and_hang_ups_leave_one_post_in_every_spelling() {
    let Rig { gate, hop: _hop, .. } = Rig::start("wordpress").await;
    for (word, request) in spellings() {
        drop(gate.begin(request.clone()).await);
        gate.begin(request.clone()).await.reset();
        let mut answers = gate.send_all(vec![request.clone(); 16]).await;
        answers.push(gate.send(request.clone()).await);

        let posts = titled(POSTS, &word).await;
        assert_eq!(posts.len(), 1, "{} {}", request.method, request.target);
        assert_eq!(posts[0]["slug"], word);
        for answer in answers {
            assert!(matches!(answer.outcome(), Some("created" | "replayed")), "{answer:?}");
            assert!(request.method == "HEAD" || answer.text().contains(&format!("\\/{word}\\/")), "{answer:?}");
        }
    }
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn spellings_share_a_key_and_updates_go_through() {
    let rig = Rig::start("wordpress").await;
    let id = rig.send(&rig.create(POSTS, json!({}))).await.assert_outcome(201, "created").json()["id"].clone();
    rig.send(&rig.create("/?rest_route=/wp/v2/posts", json!({}))).await.assert_outcome(201, "replayed");
    let other = rig.send(&rig.create(POSTS, json!({ "content": "Other" }))).await;
    assert!(other.assert_problem(422, "payload_mismatch").url().contains(&rig.word));

    for (target, content) in [(format!("{POSTS}/{id}"), "Second"), (format!("/?rest_route=/wp/v2/posts/{id}"), "Third")]
    {
        assert_eq!(
            rig.send(&rig.create(&target, json!({ "content": content }))).await.assert_status(200).outcome(),
            None
        );
        let posts = rig.records(POSTS).await;
        assert_eq!((posts.len(), &posts[0]["content"]["raw"]), (1, &json!(content)));
    }
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn type_and_parent_are_part_of_the_key() {
    let rig = Rig::start("wordpress").await;
    rig.send(&rig.create(POSTS, json!({}))).await.assert_outcome(201, "created");
    let parent = rig.send(&rig.create(PAGES, json!({}))).await.assert_outcome(201, "created").json()["id"].clone();
    rig.send(&rig.create(PAGES, json!({ "parent": 0 }))).await.assert_problem(422, "payload_mismatch");

    let child = rig.send_and_lose_reply(&rig.create(PAGES, json!({ "parent": parent }))).await;

    let pages = rig.records(PAGES).await;
    assert_eq!((rig.records(POSTS).await.len(), pages.len()), (1, 2));
    assert_eq!(child.assert_outcome(201, "recovered").json()["link"], pages[1]["link"]);
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn a_post_without_a_slug_is_keyed_by_its_idempotency_key_or_its_content() {
    let rig = Rig::start("wordpress").await;
    let unnamed = |content| rig.create(POSTS, json!({ "slug": null, "content": content }));
    for request in
        [unnamed("One"), unnamed("Two"), unnamed("One").idempotency_key("a"), unnamed("One").idempotency_key("b")]
    {
        rig.send(&request).await.assert_outcome(201, "created");
        rig.send(&request).await.assert_outcome(201, "replayed");
    }
    assert_eq!(rig.records(POSTS).await.len(), 4);
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn a_refused_post_can_be_corrected() {
    let rig = Rig::start("wordpress").await;
    let good = rig.create(POSTS, json!({}));
    for (refused, status) in [
        (good.clone().header("Authorization", "Basic YWRtaW46d3Jvbmc="), 401),
        (by("contributor", good.clone()), 403),
        (rig.create(POSTS, json!({ "status": "nonsense" })), 400),
        (rig.create(POSTS, json!({ "author": 99999 })), 400),
        (rig.create(POSTS, json!({ "sticky": true, "password": "x" })), 400),
        (rig.create(POSTS, json!({ "title": "", "content": "" })), 400),
        (rig.create(&format!("{POSTS}?_envelope"), json!({ "status": "nonsense" })), 200),
    ] {
        rig.send(&refused).await.assert_outcome(status, "not_applied");
    }
    rig.send(&good).await.assert_outcome(201, "created");
    assert_eq!(rig.records(POSTS).await.len(), 1);
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn a_deleted_post_can_be_created_again_and_a_renamed_one_is_not() {
    let rig = Rig::start("wordpress").await;
    for (path, changes) in
        [(POSTS, json!({})), (PAGES, json!({})), (PAGES, json!({ "slug": null, "content": "Unnamed" }))]
    {
        let (create, before) = (rig.create(path, changes), rig.records(path).await.len());
        let mut id = rig.send(&create).await.assert_outcome(201, "created").json()["id"].clone();
        for way in ["", "?force=true"] {
            rig.send(&by("admin", delete(&format!("{path}/{id}{way}")))).await.assert_status(200);
            id = rig.send(&create).await.assert_outcome(201, "created").json()["id"].clone();
        }
        direct(rig.create(&format!("{path}/{id}"), json!({ "slug": "%-renamed", "content": null })))
            .await
            .assert_status(200);
        rig.send(&create).await.assert_outcome(201, "replayed");
        assert_eq!(rig.records(path).await.len(), before + 1);
    }
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn an_upload_repeated_with_one_key_leaves_one_attachment() {
    let rig = Rig::start("wordpress").await;
    let keyed = upload(&rig.word).idempotency_key("upload");
    rig.gate.begin(keyed.clone()).await.reset();
    let answers = rig.gate.send_all(vec![keyed; 8]).await;

    let files = rig.records("/wp-json/wp/v2/media").await;
    assert_eq!(files.len(), 1);
    assert!(answers.iter().all(|answer| answer.json()["source_url"] == files[0]["source_url"]));
    rig.send(&upload(&rig.word)).await.assert_status(201);
    assert_eq!(rig.records("/wp-json/wp/v2/media").await.len(), 2, "without a key, it is another upload");
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn a_batch_repeated_with_one_key_runs_once() {
    let rig = Rig::start("wordpress").await;
    let requests = json!({ "requests": [{ "path": "/wp/v2/posts", "body": { "title": rig.word } }] });
    let batch = by("admin", post("/wp-json/batch/v1")).json(requests).idempotency_key("batch");
    rig.send(&batch).await.assert_outcome(207, "created");
    rig.send(&batch).await.assert_outcome(207, "replayed");
    assert_eq!(rig.records(POSTS).await.len(), 1);
}
