use serde_json::{Value, json};

use super::{Cms, Rig, shared_tests, variable};
use crate::support::{Request, WriteFault::*, post};

const CMS: Cms = Cms {
    preset: "wagtail",
    scheme: "Bearer",
    created: 201,
    article: |fields, is_draft| page(fields, &variable("CMS_PARENT_ID"), is_draft),
    record: "/meta",
    id: "/id",
    address: "/api/v3/pages/{}/",
    articles: "SELECT id, title FROM wagtailcore_page",
    published: "SELECT id, title FROM wagtailcore_page WHERE live",
    uploads: "SELECT id, title FROM wagtailimages_image",
};

fn page(mut fields: Value, parent: &str, is_draft: bool) -> Request {
    let action = (!is_draft).then_some("publish");
    fields["meta"] =
        json!({ "type": variable("CMS_PAGE_TYPE"), "parent_id": parent.parse::<u64>().unwrap(), "action": action });
    post("/api/v3/pages/").json(fields)
}

shared_tests!(every_cms: the_preset_and_what_is_learnt_pass_the_drill, an_operator_settles_keys_with_lent_credentials,
    a_create_costs_one_lookup_or_two_if_its_slug_is_unsafe,
    a_hundred_creates_through_the_sdk, uploads_through_the_sdk, a_recovered_answer_is_like_the_real_one,
    an_older_draft_does_not_answer_a_publish,
    a_deleted_article_can_be_made_again, a_refusal_holds_nothing);

#[tokio::test]
#[ignore = "needs the CMS: .ci/headless.sh"]
async fn one_slug_under_two_parents_is_two_pages() {
    let rig = Rig::start(&CMS).await;
    let parent = CMS.id_in(&rig.send(&rig.article(true, false)).await);
    let child = rig.through(LoseReply, &page(json!({ "title": rig.word, "slug": rig.word }), &parent, false)).await;
    assert_eq!(rig.articles().await, [parent, CMS.id_in(&child)]);
}

#[tokio::test]
#[ignore = "needs the CMS: .ci/headless.sh"]
async fn a_page_that_is_not_valid_can_be_corrected() {
    let rig = Rig::start(&CMS).await;
    for fields in [json!({ "slug": rig.word }), json!({ "title": rig.word, "slug": "not a slug" })] {
        rig.send(&(CMS.article)(fields, true)).await.assert_outcome(422, "not_applied");
    }
    rig.send(&rig.article(true, true)).await.assert_outcome(201, "created");
}

#[tokio::test]
#[ignore = "needs the CMS: .ci/headless.sh"]
async fn a_document_is_recovered() {
    let rig = Rig::start(&CMS).await;
    let recovered = rig
        .through(
            LoseReply,
            &crate::presets::with_file(post("/api/v3/documents/"), &[("title", &rig.word)], "a.txt", "text/plain", "A"),
        )
        .await;
    assert_eq!(rig.ids("SELECT id, title FROM wagtaildocs_document").await, [CMS.id_in(&recovered)]);
}

/// Wagtail makes a slug of the title, and refuses a second page that has it.
#[tokio::test]
#[ignore = "needs the CMS: .ci/headless.sh"]
async fn without_a_slug_only_the_header_makes_a_repeat_of_an_answered_request() {
    let rig = Rig::start(&CMS).await;
    let keyed = rig.article(false, false).idempotency_key("k");
    let id = CMS.id_in(&rig.through(LoseReply, &keyed).await);
    assert_eq!(CMS.id_in(&rig.send(&keyed).await.assert_outcome(201, "replayed")), id);
    rig.send(&rig.article(false, false)).await.assert_outcome(422, "not_applied");
    assert_eq!(rig.articles().await, [id]);
}

#[tokio::test]
#[ignore = "needs the CMS: .ci/headless.sh"]
async fn an_upload_into_a_collection_is_recovered_but_never_resent() {
    let rig = Rig::start(&CMS).await;
    let fields = [("title", &*rig.word), ("collection_id", "1")];
    let upload = |name| crate::presets::with_file(post("/api/v3/documents/"), &fields, name, "text/plain", "A");
    rig.through(LoseReply, &upload("first.txt")).await.assert_outcome(201, "recovered");
    rig.hop.fail_next_write(BadGateway);
    for _ in 0..3 {
        assert_eq!(rig.send(&upload("second.txt")).await.outcome(), Some("unknown"));
    }
    assert_eq!(rig.ids("SELECT id, title FROM wagtaildocs_document").await.len(), 1);
}
