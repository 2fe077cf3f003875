use serde_json::json;

use super::{Cms, Rig, shared_tests};
use crate::presets::members;
use crate::support::{WriteFault::*, post};

const CMS: Cms = Cms {
    preset: "strapi",
    scheme: "Bearer",
    created: 201,
    article: |fields, is_draft| {
        post(if is_draft { "/api/articles?status=draft" } else { "/api/articles" }).json(json!({ "data": fields }))
    },
    record: "/data",
    id: "/data/documentId",
    address: "/api/articles/{}",
    articles: "SELECT DISTINCT document_id, title FROM articles",
    published: "SELECT document_id, title FROM articles WHERE published_at NOT NULL",
    uploads: "SELECT id, name FROM files",
};
const ENTRIES: &str = "SELECT document_id, title FROM poll_entries";

shared_tests!(every_cms: the_preset_and_what_is_learnt_pass_the_drill, an_operator_settles_keys_with_lent_credentials,
    a_create_costs_one_lookup_or_two_if_its_slug_is_unsafe,
    a_hundred_creates_through_the_sdk, uploads_through_the_sdk, a_recovered_answer_is_like_the_real_one,
    the_key_is_the_slug_then_the_header_then_an_unanswered_request, an_older_draft_does_not_answer_a_publish,
    a_deleted_article_can_be_made_again, a_refusal_holds_nothing, a_token_that_cannot_see_its_draft_is_held);
shared_tests!(graphql: a_hundred_mutations_through_the_sdk, a_mutation_is_keyed_by_its_arguments_and_answered_by_its_selection,
    errors_are_no_success_and_no_proof, what_cannot_be_taken_apart_is_refused_or_guarded_whole,
    an_operator_settles_mutations_with_lent_credentials);

#[tokio::test]
#[ignore = "needs the CMS: .ci/headless.sh"]
async fn one_slug_in_two_locales_is_two_entries() {
    for fault in [LoseReply, BadGateway] {
        let rig = Rig::start(&CMS).await;
        let mut french = rig.article(true, false);
        rig.send(&french).await.assert_outcome(201, "created");
        french.target += "?locale=fr";
        assert_eq!(rig.through(fault, &french).await.json()["data"]["locale"], "fr");
        assert_eq!(rig.articles().await.len(), 2);
    }
}

#[tokio::test]
#[ignore = "needs the CMS: .ci/headless.sh"]
async fn another_field_can_be_the_key_and_a_recovered_answer_is_populated() {
    let rig =
        Rig::with(&CMS, r#"routes: [{ name: strapi-entries, once: { alias: "{body.data.code|body.data.slug}" } }]"#)
            .await;
    let article = CMS.id_in(&rig.through(LoseReply, &rig.article(true, false)).await);
    let data = json!({ "title": rig.word, "code": rig.word, "at": "2026-03-01T10:00:00+02:00", "article": article });
    let create = |query: &str| post(&format!("/api/poll-entries{query}")).json(json!({ "data": data }));

    let entry =
        rig.through(LoseReply, &create("?fields[0]=code&populate[article][fields][0]=slug")).await.json()["data"]
            .take();
    assert_eq!(members(&entry), ["article", "code", "documentId", "id"].map(String::from).into());
    assert_eq!(entry["article"]["slug"], rig.word);
    assert_eq!(rig.send(&create("")).await.assert_status(201).json()["data"]["title"], rig.word);
    assert_eq!(rig.ids(ENTRIES).await, [entry["documentId"].as_str().unwrap()]);
}

#[tokio::test]
#[ignore = "needs the CMS: .ci/headless.sh"]
async fn a_mutation_of_a_type_with_two_words_is_recovered() {
    let rig = Rig::start(&CMS).await;
    let query = format!(r#"mutation {{ createPollEntry(data: {{ title: "{}" }}) {{ documentId }} }}"#, rig.word);
    let recovered = rig.through(LoseReply, &post("/graphql").json(json!({ "query": query }))).await.json();
    assert_eq!(rig.ids(ENTRIES).await, [recovered["data"]["createPollEntry"]["documentId"].as_str().unwrap()]);
}
