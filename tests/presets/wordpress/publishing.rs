//! What publishers do besides a plain create, and what the gate must leave alone.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::{PAGES, POSTS, Rig, by, direct, stored_posts, upload, xml_struct, xmlrpc};
use crate::presets::{time_from_now, variable};
use crate::support::{Request, WriteFault, post};

fn logged_in(request: Request) -> Request {
    request.header("Authorization", "").header("Cookie", &variable("WP_COOKIE"))
}

async fn never_arrives(rig: &Rig, request: &Request) {
    rig.hop.fail_next_write(WriteFault::BadGateway);
    rig.send(request).await.assert_outcome(502, "unknown");
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn a_flow_of_upload_alt_text_and_post_can_be_run_again() {
    let rig = Rig::start("wordpress").await;
    for outcome in ["created", "replayed"] {
        let file = rig.send(&upload(&rig.word)).await.assert_outcome(201, outcome).json()["id"].clone();
        let describe = by("admin", post(&format!("/wp-json/wp/v2/media/{file}"))).json(json!({ "alt_text": "A file" }));
        rig.send(&describe).await.assert_status(200);
        let content = format!("{} is file {file}", rig.word);
        rig.send(&rig.create(POSTS, json!({ "slug": null, "content": content }))).await.assert_outcome(201, outcome);
    }
    assert_eq!(stored_posts(&rig.word).await.len(), 2);
    rig.send(&upload(&rig.word).body("Other bytes")).await.assert_outcome(201, "created");
    rig.send(&upload(&format!("{}-copy", rig.word))).await.assert_outcome(201, "created");
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn a_hidden_status_a_cookie_login_and_an_ignored_override_are_guarded() {
    let rig = Rig::start("wordpress").await;
    let with_nonce = format!("{POSTS}?_wpnonce={}", variable("WP_NONCE"));
    let requests = [
        rig.create(POSTS, json!({ "slug": "%-a", "status": "embargoed" })),
        logged_in(rig.create(&with_nonce, json!({ "slug": "%-b" }))),
        rig.create(POSTS, json!({ "slug": "%-c" })).header("X-HTTP-Method", "PUT"),
    ];
    for request in &requests {
        rig.send_and_lose_reply(request).await.assert_outcome(201, "recovered");
        rig.send(request).await.assert_outcome(201, "replayed");
    }
    assert_eq!(stored_posts(&rig.word).await.len(), 3);
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn the_same_user_may_resend_with_a_new_password_and_another_may_not() {
    let rig = Rig::start("wordpress").await;
    let create = rig.create(POSTS, json!({}));
    never_arrives(&rig, &create).await;
    let with_password = |password: &str| {
        create
            .clone()
            .header("Authorization", &format!("Basic {}", BASE64_STANDARD.encode(format!("admin:{password}"))))
    };
    rig.send(&by("editor", create.clone())).await.assert_problem(503, "outcome_unknown");
    rig.send(&with_password("wrong")).await.assert_problem(503, "outcome_unknown");
    rig.gate.retry(with_password(&variable("WP_SECOND_PASSWORD"))).await.assert_outcome(201, "created");
    assert_eq!(stored_posts(&rig.word).await.len(), 1);
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn the_site_editor_adds_two_pages_with_one_title() {
    let rig = Rig::start("wordpress").await;
    for path in [format!("{PAGES}?_locale=user"), PAGES.into()] {
        let add = rig.create(&path, json!({ "status": "draft", "content": null }));
        for _ in 0..2 {
            rig.send(&logged_in(add.clone()).header("X-WP-Nonce", &variable("WP_NONCE")))
                .await
                .assert_outcome(201, "created");
        }
    }
    for _ in 0..2 {
        rig.send(&logged_in(upload(&rig.word)).header("X-WP-Nonce", &variable("WP_NONCE"))).await.assert_status(201);
    }
    assert_eq!(stored_posts(&rig.word).await.len(), 6);
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn a_refusal_holds_nothing_and_passes_through_as_it_is() {
    let rig = Rig::start("wordpress").await;
    let create = rig.create(POSTS, json!({}));
    rig.send(&create.clone().header("X-Test-Maintenance", "1")).await.assert_status(503);
    let id = rig.send(&create).await.assert_outcome(201, "created").json()["id"].clone();

    let forbidden = upload(&rig.word).header("Content-Disposition", "attachment; filename=a.php");
    for _ in 0..2 {
        rig.send(&forbidden).await.assert_outcome(500, "not_applied").assert_mentions("rest_upload_sideload_error");
    }
    let comment = by("admin", post("/wp-json/wp/v2/comments")).json(json!({ "post": id, "content": rig.word }));
    rig.send(&comment.clone().header("X-Test-Flood", "1")).await.assert_outcome(400, "not_applied");
    rig.send(&comment).await.assert_outcome(201, "created");

    let tag = by("admin", post("/wp-json/wp/v2/tags")).json(json!({ "name": rig.word }));
    direct(tag.clone()).await.assert_status(201);
    rig.send(&tag).await.assert_outcome(400, "not_applied").assert_mentions("term_exists");

    let call = |password: &str| xmlrpc("wp.newPost", password, &[&xml_struct(&[("post_title", &rig.word)])]);
    rig.send(&call("wrong")).await.assert_outcome(200, "not_applied").assert_mentions("<fault>");
    rig.send(&call(&variable("WP_APP_PASSWORD"))).await.assert_outcome(200, "created");
    rig.send(&call("wrong")).await.assert_outcome(200, "refused").assert_mentions("<fault>");
    assert_eq!(stored_posts(&rig.word).await.len(), 2);
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn two_scheduled_posts_that_differ_only_in_their_date_are_two_posts() {
    let rig = Rig::start("wordpress").await;
    let [first, second, third] = [86_400, 86_460, 172_800]
        .map(|ahead| rig.create(POSTS, json!({ "slug": null, "status": "future", "date": time_from_now(ahead) })));
    never_arrives(&rig, &first).await;
    rig.send(&second).await.assert_outcome(201, "created");
    rig.send_and_lose_reply(&third).await.assert_outcome(201, "recovered");
    rig.gate.retry(first).await.assert_outcome(201, "created");
    assert_eq!(stored_posts(&rig.word).await.len(), 3);
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn an_older_twin_is_not_ours_and_a_rewritten_newer_one_may_be() {
    let rig = Rig::start("wordpress").await;
    let create = rig.create(POSTS, json!({ "slug": null }));
    direct(create.clone()).await.assert_status(201);
    never_arrives(&rig, &create).await;
    rig.gate.retry(create).await.assert_outcome(201, "created");

    let rewritten = rig.create(POSTS, json!({ "slug": null, "status": "draft" })).header("X-Test-Rewrite", "1");
    rig.send_and_lose_reply(&rewritten).await.assert_problem(503, "outcome_unknown");
    rig.send(&rewritten).await.assert_problem(503, "outcome_unknown").assert_mentions("rewritten");
    assert_eq!(stored_posts(&rig.word).await.len(), 3);
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn plugins_endpoints_settings_and_reads_over_xmlrpc_are_never_replayed() {
    let rig = Rig::start("wordpress").await;
    let ping = by("admin", post("/wp-json/wp/v2/ping")).json(json!({ "title": "a", "slug": "a" }));
    assert_ne!(rig.send(&ping).await.assert_status(200).json(), rig.send(&ping).await.assert_status(200).json());
    let keyed = ping.idempotency_key("k");
    assert_eq!(rig.send(&keyed).await.json(), rig.send(&keyed).await.assert_outcome(200, "replayed").json());

    let settings = by("admin", post("/wp-json/wp/v2/settings")).json(json!({ "title": "Test site" }));
    let read = xmlrpc("wp.getPosts", &variable("WP_APP_PASSWORD"), &[]).idempotency_key("k2");
    let readers_comment = post("/wp-comments-post.php").form(&[("comment_post_ID", "1"), ("comment", &rig.word)]);
    for request in [&settings, &settings, &read, &read, &readers_comment] {
        assert_eq!(rig.send(request).await.assert_status(200).outcome(), None);
    }
}
