use serde_json::{Value, json};

use super::{Cms, Rig, shared_tests, text_of, variable};
use crate::support::{Browser, Request, Response, WriteFault::*, eventually_some, get, post};

const CMS: Cms = Cms {
    preset: "directus",
    scheme: "Bearer",
    created: 200,
    article: |mut fields, is_draft| {
        fields["status"] = json!(if is_draft { "draft" } else { "published" });
        post("/items/articles").json(fields)
    },
    record: "/data",
    id: "/data/id",
    address: "/items/articles/{}",
    articles: "SELECT id, title FROM articles",
    published: "SELECT id, title FROM articles WHERE status = 'published'",
    uploads: "SELECT id, title FROM directus_files",
};
/// This collection's ids are UUIDs.
const VOTES: &str = "SELECT id, title FROM votes";

shared_tests!(every_cms: the_preset_and_what_is_learnt_pass_the_drill, an_operator_settles_keys_with_lent_credentials,
    a_create_costs_one_lookup_or_two_if_its_slug_is_unsafe,
    a_hundred_creates_through_the_sdk, uploads_through_the_sdk, a_recovered_answer_is_like_the_real_one,
    the_key_is_the_slug_then_the_header_then_an_unanswered_request, an_older_draft_does_not_answer_a_publish,
    a_deleted_article_can_be_made_again, a_refusal_holds_nothing, a_token_that_cannot_see_its_draft_is_held);
shared_tests!(graphql: a_hundred_mutations_through_the_sdk, a_mutation_is_keyed_by_its_arguments_and_answered_by_its_selection,
    errors_are_no_success_and_no_proof, what_cannot_be_taken_apart_is_refused_or_guarded_whole,
    an_operator_settles_mutations_with_lent_credentials);

fn list(rig: &Rig, target: &str, letters: &str, has_slugs: bool) -> Request {
    let item = |name: String| if has_slugs { json!({ "title": name, "slug": name }) } else { json!({ "title": name }) };
    post(target).json(letters.chars().map(|letter| item(format!("{}-{letter}", rig.word))).collect())
}

fn ids_in(response: &Response) -> Vec<String> {
    response.json()["data"].as_array().unwrap().iter().map(|item: &Value| text_of(&item["id"])).collect()
}

#[tokio::test]
#[ignore = "needs the CMS: .ci/headless.sh"]
async fn a_list_goes_item_by_item() {
    for (collection, query) in [("articles", CMS.articles), ("votes", VOTES)] {
        for (fault, fields) in
            [(None, "*"), (None, "id"), (Some(LoseReply), "*"), (Some(LoseTwoReplies), "id"), (Some(BadGateway), "*")]
        {
            let (rig, target) = (Rig::start(&CMS).await, format!("/items/{collection}?fields={fields}"));
            fault.into_iter().for_each(|fault| rig.hop.fail_next_write(fault));
            rig.send(&list(&rig, &target, "ab", true)).await;
            let second = rig.through(LoseReply, &list(&rig, &target, "bc", true)).await;
            let all = rig.send(&list(&rig, &target, "abcd", true)).await.assert_status(200);
            let stored = rig.ids(query).await;
            assert_eq!((ids_in(&second), ids_in(&all)), (stored[1..3].to_vec(), stored), "{collection} {fault:?}");
        }
    }
}

#[tokio::test]
#[ignore = "needs the CMS: .ci/headless.sh"]
async fn equal_items_of_a_list_are_each_made_and_a_refused_list_makes_none() {
    let rig = Rig::start(&CMS).await;
    for target in ["/items/articles", "/items/votes"] {
        assert_eq!(ids_in(&rig.send(&list(&rig, target, "aab", false)).await).len(), 3);
    }
    assert_eq!(ids_in(&rig.through(LoseReply, &list(&rig, "/items/votes", "aab", false)).await).len(), 3);
    let taken = rig.articles().await.remove(0);
    let refused = post("/items/articles").json(json!([{ "title": rig.word, "slug": rig.word }, { "id": taken }]));
    rig.send(&refused).await.assert_status(400).assert_mentions("RECORD_NOT_UNIQUE");
    let twice = json!([{ "title": rig.word, "slug": rig.word }, { "title": "Other", "slug": rig.word }]);
    rig.send(&post("/items/articles").json(twice)).await.assert_status(422);
    assert_eq!((rig.articles().await.len(), rig.ids(VOTES).await.len()), (3, 6));

    for _ in 0..2 {
        rig.send_as("CMS_WRITER_TOKEN", &list(&rig, "/items/articles", "xy", true)).await.assert_status(204);
    }
    assert_eq!(rig.articles().await.len(), 5);
}

#[tokio::test]
#[ignore = "needs the CMS: .ci/headless.sh"]
async fn items_whose_ids_are_uuids_are_recovered_without_a_slug() {
    let rig = Rig::start(&CMS).await;
    let (vote, mut told) = (post("/items/votes").json(json!({ "title": rig.word })), Vec::new());
    for fault in [LoseReply, BadGateway, LoseTwoReplies].repeat(3) {
        told.push(CMS.id_in(&rig.through(fault, &vote).await));
    }
    // This token may not set the id.
    told.push(CMS.id_in(&rig.send_as("CMS_NARROW_TOKEN", &vote).await.assert_outcome(200, "created")));
    told.extend(ids_in(
        &rig.send_as("CMS_NARROW_TOKEN", &post("/items/votes").json(json!([{ "title": rig.word }]))).await,
    ));
    let own_id = uuid_of(&rig.word);
    let with_id = post("/items/votes").json(json!({ "id": own_id, "title": rig.word }));
    assert_eq!(CMS.id_in(&rig.through(LoseReply, &with_id).await), own_id);
    told.push(own_id);
    told.sort();
    assert_eq!(rig.ids(VOTES).await, told);
}

fn uuid_of(word: &str) -> String {
    format!("00000000-0000-4000-8000-{}", &hex::encode(word)[..12])
}

#[tokio::test]
#[ignore = "needs the CMS: .ci/headless.sh"]
async fn a_uuid_stamp_makes_directus_refuse_a_repeat_that_another_gate_sends() {
    let route = "routes: [{ name: votes, match: { method: POST, path: /items/votes }, once: { namespace: null,
                 alias: '{body.code}', stamp: { field: id, value: '{uuid}' } } }]";
    let [first, second] = [Rig::with(&CMS, route).await, Rig::with(&CMS, route).await];
    let vote = post("/items/votes").json(json!({ "title": first.word, "code": first.word }));
    let id = CMS.id_in(&first.send(&vote).await);
    second.send(&vote).await.assert_status(400).assert_mentions("RECORD_NOT_UNIQUE");
    assert_eq!(first.ids(VOTES).await, [id]);
}

#[tokio::test]
#[ignore = "needs the CMS: .ci/headless.sh"]
async fn a_recovered_answer_has_the_fields_that_were_asked_for_and_a_late_400_is_no_refusal() {
    let rig = Rig::with(&CMS, r#"routes: [{ name: directus-items, once: { alias: "{body.code|body.slug}" } }]"#).await;
    let vote = json!({ "title": rig.word, "code": rig.word, "at": "2026-03-01T10:00:00+02:00" });
    let recovered = rig.through(LoseReply, &post("/items/votes?fields=code").json(vote.clone())).await;
    assert_eq!(recovered.json(), json!({ "data": { "code": rig.word } }));
    let repeat = rig.send(&post("/items/votes").json(vote)).await;
    assert_eq!(rig.ids(VOTES).await, [CMS.id_in(&repeat)]);

    let mut create = rig.article(true, true);
    create.target += "?filter[id][_contains]=x";
    for _ in 0..2 {
        rig.send(&create).await.assert_status(200);
    }
    assert_eq!(rig.articles().await.len(), 1);
}

#[tokio::test]
#[ignore = "needs the CMS: .ci/headless.sh"]
async fn an_error_of_a_request_without_a_route_is_in_json_too() {
    let rig = Rig::start(&CMS).await;
    rig.hop.lose_next(20);
    for request in [get("/items/articles"), Request::new("PATCH", "/items/articles/0").json(json!({}))] {
        let failed = rig.send(&request).await.assert_status(503);
        assert_eq!(failed.header("content-type"), Some("application/json"));
        assert!(failed.json()["errors"][0]["message"].is_string());
    }
}

#[tokio::test]
#[ignore = "needs the CMS: .ci/headless.sh"]
async fn the_admin_app_opens_the_item_whose_answer_was_lost() {
    let (rig, browser) = (Rig::start(&CMS).await, Browser::start().await);
    let owner = json!({ "project_owner": "admin@example.com", "project_usage": "personal", "product_updates": false });
    CMS.direct(Request::new("PATCH", "/settings").json(owner)).await.assert_status(200);
    browser.resize(1280, 900).await;
    browser.open(&format!("{}/admin/login?redirect=/content/articles/%2B", rig.gate.url())).await;
    browser.type_into("input[type=email]", "admin@example.com").await;
    browser.type_into("input[type=password]", &format!("{}\n", variable("CMS_PASSWORD"))).await;
    browser.type_into("[data-field=title] input", &rig.word).await;

    rig.hop.lose_reply_to_next_write_to("/items/");
    // Control and S is "Save and Stay".
    browser.type_into("[data-field=title] input", "\u{e009}s").await;
    let opened =
        async || Some(text_of(&browser.evaluate("location.pathname").await)).filter(|path| !path.ends_with(['+', 'B']));
    let path = eventually_some("the item to open", opened).await;
    assert_eq!((rig.hop.replies_lost(), rig.articles().await), (1, vec![path.replace("/admin/content/articles/", "")]));
}

#[tokio::test]
#[ignore = "needs the CMS: .ci/headless.sh"]
async fn one_slug_in_another_language_or_under_another_parent_is_another_item() {
    let (rig, mut told) = (Rig::start(&CMS).await, Vec::new());
    for mut item in [
        json!({ "language": "en", "parent": "a" }),
        json!({ "language": "fr", "parent": "a" }),
        json!({ "language": "fr" }),
    ] {
        (item["title"], item["slug"]) = (json!(rig.word), json!(rig.word));
        told.push(CMS.id_in(&rig.through(LoseReply, &post("/items/votes").json(item)).await));
    }
    told.sort();
    assert_eq!(rig.ids(VOTES).await, told);
}
