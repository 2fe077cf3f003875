use serde_json::json;

use super::{Cms, Rig, shared_tests};
use crate::presets::members;
use crate::support::{WriteFault::*, post};

const CMS: Cms = Cms {
    preset: "payload",
    scheme: "users API-Key",
    created: 201,
    article: |mut fields, is_draft| {
        fields["_status"] = json!(if is_draft { "draft" } else { "published" });
        post(&format!("/api/articles?draft={is_draft}")).json(fields)
    },
    record: "/doc",
    id: "/doc/id",
    address: "/api/articles/{}",
    articles: "SELECT _parent_id, title FROM articles_locales",
    published: "SELECT a.id, title FROM articles a JOIN articles_locales ON _parent_id = a.id WHERE _status = 'published'",
    uploads: "SELECT id, title FROM media",
};

shared_tests!(every_cms: the_preset_and_what_is_learnt_pass_the_drill, an_operator_settles_keys_with_lent_credentials,
    a_create_costs_one_lookup_or_two_if_its_slug_is_unsafe,
    a_hundred_creates_through_the_sdk, uploads_through_the_sdk, a_recovered_answer_is_like_the_real_one,
    the_key_is_the_slug_then_the_header_then_an_unanswered_request, an_older_draft_does_not_answer_a_publish,
    a_deleted_article_can_be_made_again, a_refusal_holds_nothing, a_token_that_cannot_see_its_draft_is_held);

#[tokio::test]
#[ignore = "needs the CMS: .ci/headless.sh"]
async fn one_slug_in_two_locales_is_two_documents() {
    for fault in [LoseReply, BadGateway] {
        let rig = Rig::start(&CMS).await;
        let mut french = rig.article(true, false);
        let english = CMS.id_in(&rig.send(&french).await);
        french.target += "&locale=fr";
        let french = CMS.id_in(&rig.through(fault, &french).await);
        assert_eq!(rig.articles().await, [english, french]);
    }
}

#[tokio::test]
#[ignore = "needs the CMS: .ci/headless.sh"]
async fn another_field_can_be_the_key_and_a_recovered_answer_has_its_depth() {
    let rig =
        Rig::with(&CMS, r#"routes: [{ name: payload-documents, once: { alias: "{body.code|body.slug}" } }]"#).await;
    let article = rig.send(&rig.article(true, false)).await.json()["doc"]["id"].take();
    let vote = json!({ "title": rig.word, "code": rig.word, "at": "2026-03-01", "article": article });
    let create = |query: &str| post(&format!("/api/votes{query}")).json(vote.clone());

    let shallow = rig.through(LoseReply, &create("?depth=0&select[article]=true")).await.json()["doc"].take();
    assert_eq!((members(&shallow).len(), &shallow["article"]), (2, &article));
    assert_eq!(rig.send(&create("?depth=1")).await.assert_status(201).json()["doc"]["article"]["slug"], rig.word);
    assert_eq!(rig.ids("SELECT id, title FROM votes").await, [shallow["id"].to_string()]);
}

#[tokio::test]
#[ignore = "needs the CMS: .ci/headless.sh"]
async fn a_read_by_post_is_never_replayed() {
    for header in ["X-Payload-HTTP-Method-Override", "X-HTTP-Method-Override"] {
        let rig = Rig::start(&CMS).await;
        let read = post("/api/articles")
            .header(header, "GET")
            .idempotency_key("k")
            .form(&[("where[title][equals]", &rig.word)]);
        for count in 0..2 {
            let response = rig.send(&read).await;
            assert_eq!((response.outcome(), &response.json()["totalDocs"]), (None, &json!(count)));
            rig.send(&rig.article(false, false)).await.assert_status(201);
        }
    }
}

#[tokio::test]
#[ignore = "needs the CMS: .ci/headless.sh"]
async fn an_endpoint_that_is_no_collection_passes() {
    let rig = Rig::start(&CMS).await;
    for request in
        [post("/api/hook"), post("/api/hook").body("<event/>"), post("/api/hook").json(json!({ "slug": "a" }))]
    {
        assert_eq!(rig.send(&request).await.assert_status(404).assert_mentions("Route not found").outcome(), None);
    }
}

#[tokio::test]
#[ignore = "needs the CMS: .ci/headless.sh"]
async fn a_collection_without_timestamps_is_held_after_a_lost_answer() {
    let rig = Rig::start(&CMS).await;
    let line = post("/api/logs").json(json!({ "title": rig.word }));
    rig.send(&line).await.assert_outcome(201, "created");
    rig.hop.lose_reply_to_next_write();
    for _ in 0..3 {
        rig.send(&line).await.assert_outcome(503, "unknown");
    }
    assert_eq!(rig.ids("SELECT id, title FROM logs").await.len(), 2);
}
