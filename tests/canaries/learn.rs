//! `learn` writes a configuration that passes the drill, and allows no more than it has proved.

use std::time::Duration;

use serde_json::json;

use super::{Habits, TOKEN, start, story};
use crate::support::{Gate, Hop, Output, Request, eventually_some, post};

/// Returns what the two commands printed.
async fn learn_and_drill(habits: Habits, sample: &Request) -> (Output, Output) {
    let (cms, desk) = start(habits);
    let learnt = desk.learn(sample).await;
    let drilled = desk.drill(&learnt.stdout, sample).await.assert_exit(0);
    assert_eq!(cms.canaries(), Vec::<serde_json::Value>::new());
    (learnt, drilled)
}

#[tokio::test]
async fn what_is_learnt_passes_the_drill_without_a_warning() {
    let (learnt, drilled) = learn_and_drill(Habits { has_trash: true, ..Habits::default() }, &story()).await;
    drilled.assert_mentions("The route stories passed.");
    for setting in [
        r#"alias: "{body.story.handle}""#,
        r#"id: "{response.story.uid}""#,
        r#"get: "/v2/stories?filter[handle]={alias}&status=all""#,
        r#"headline: { html: "{body.story.headline}" }"#,
        r#"reply: { status: 200, json: { result: saved, story: "{found}" } }"#,
        "{ status: 422, fields: { error: invalid } }",
        "gone_if: { story.status: trashed }",
        "on_absent: resend",
    ] {
        assert!(learnt.stdout.contains(setting), "{setting} in {}", learnt.stdout);
    }
}

#[tokio::test]
async fn a_gate_with_what_is_learnt_makes_one_record_of_another_story_whose_answer_is_lost() {
    let (cms, desk) = start(Habits::default());
    let config = desk.learn(&story()).await.stdout;
    let hop = Hop::start(cms.server.address(), 0.0).await;
    let gate = Gate::to(hop.url()).config(config.replace(&desk.url, &hop.url())).start().await;
    for (handle, status) in [("Über uns", "published"), ("plain", "draft")] {
        let other = story().json(json!({ "story": { "headline": handle, "handle": handle, "status": status } }));
        hop.lose_reply_to_next_write();
        let answer =
            eventually_some("a result", async || Some(gate.send(other.clone()).await).filter(|it| it.status == 200))
                .await;
        assert_eq!(Some(&answer.json()["story"]), cms.canaries().last());
    }
    assert_eq!(cms.canaries().len(), 2);
}

#[tokio::test]
async fn without_a_filter_or_an_alias_the_record_is_sought_among_the_newest() {
    let unnamed = story().json(json!({ "story": { "headline": "Spring sale", "status": "published" } }));
    for (ignores_filter, sample) in [(true, story()), (false, unnamed)] {
        let (learnt, drilled) = learn_and_drill(Habits { ignores_filter, ..Habits::default() }, &sample).await;
        assert!(!learnt.assert_mentions("/v2/stories?sort=-id&status=all&page={page}").stdout.contains("{alias}"));
        drilled.assert_mentions("ok     answer lost").assert_mentions("ok     request lost");
    }
}

#[tokio::test]
async fn with_no_query_that_works_the_route_holds_and_a_comment_says_what_to_add() {
    let habits = Habits { ignores_filter: true, ignores_sort: true, ..Habits::default() };
    let (learnt, drilled) = learn_and_drill(habits, &story()).await;
    assert!(!learnt.assert_mentions("# There is no lookup").stdout.contains("resend"));
    drilled.assert_mentions("warn   answer lost: one record, and the client is held");
}

#[tokio::test]
async fn a_wrong_token_that_reads_as_absent_forbids_a_resend_unless_it_can_be_noticed() {
    let habits = Habits { hides_from_strangers: true, ..Habits::default() };
    let (learnt, _) = learn_and_drill(habits, &story()).await;
    learnt.assert_mentions("on_absent: hold").assert_mentions("# There is no recheck");
    let (learnt, drilled) = learn_and_drill(Habits { has_whoami: true, ..habits }, &story()).await;
    learnt.assert_mentions("sees_all: { get: /v2/whoami, field: user.id").assert_mentions("on_absent: resend");
    drilled.assert_mentions("ok     wrong token");
}

#[tokio::test]
async fn a_list_that_lags_is_waited_for() {
    let (_cms, desk) = start(Habits { list_lag: Duration::from_millis(800), ..Habits::default() });
    desk.learn(&story()).await.assert_mentions("filter[handle]={alias}").assert_mentions("shows a new record after");
}

#[tokio::test]
async fn a_refusal_that_writes_is_not_listed_as_writing_nothing() {
    let (_cms, desk) = start(Habits { saves_what_it_refuses: true, ..Habits::default() });
    let learnt = desk.learn(&story()).await.assert_mentions("422 for a wrong type (but WRITTEN)");
    assert!(!learnt.stdout.contains("422,") && !learnt.stdout.contains("422]"), "{}", learnt.stdout);
}

#[tokio::test]
async fn a_refusal_with_the_status_200_is_not_taken_for_a_result() {
    let (cms, desk) = start(Habits { refuses_with_200: true, ..Habits::default() });
    let gate = Gate::to(cms.server.url()).config(desk.learn(&story()).await.stdout).start().await;
    let with = |headline| story().json(json!({ "story": { "headline": headline, "handle": "new" } }));
    assert_eq!(gate.send(with(json!(7))).await.json()["result"], "failed");
    assert_eq!(gate.send(with(json!("Corrected"))).await.json()["result"], "saved");
    assert_eq!(cms.canaries().len(), 1);
}

#[tokio::test]
async fn a_draft_sample_is_never_published() {
    let (cms, desk) = start(Habits::default());
    let fields = json!({ "headline": "Spring sale", "handle": "sale", "status": "draft" });
    let draft =
        post("/v2/stories").header("Authorization", &format!("Bearer {TOKEN}")).json(json!({ "story": fields }));
    desk.drill(&desk.learn(&draft).await.stdout, &draft).await.assert_exit(0);
    let posts = cms.server.writes().into_iter().filter(|write| write.method == "POST");
    assert!(posts.map(|post| post.json()).all(|body| body["story"]["status"] == "draft"));
}

#[tokio::test]
async fn a_story_unlike_the_canaries_is_not_sent_again_on_an_empty_lookup() {
    let (cms, desk) = start(Habits::default());
    let config = desk.learn(&story()).await.stdout.replace("settle: \"4s\"", "settle: 1ms");
    let hop = Hop::start(cms.server.address(), 0.0).await;
    let gate = Gate::to(hop.url()).config(config.replace(&desk.url, &hop.url())).start().await;
    // No list shows a scheduled story, and the CMS cuts the long handle off.
    let long = "long-".repeat(12) + "handle";
    for (handle, status, expected) in [(&*long, "published", "its id"), ("later", "scheduled", "a hold")] {
        let other = story().json(json!({ "story": { "headline": status, "handle": handle, "status": status } }));
        hop.lose_reply_to_next_write();
        gate.send(other.clone()).await;
        tokio::time::sleep(Duration::from_millis(50)).await;
        let retry = gate.send(other).await;
        assert_eq!(retry.status, if expected == "a hold" { 503 } else { 200 }, "{retry:?}");
    }
    assert_eq!(cms.canaries().len(), 2);
}

#[tokio::test]
async fn a_field_that_records_share_is_not_taken_for_the_alias() {
    let (_cms, desk) = start(Habits::default());
    let sample = story().json(json!({ "story": { "headline": "Spring sale", "series": "road-trips" } }));
    desk.learn(&sample).await.assert_mentions(r#"alias: "{header.idempotency-key|fingerprint}""#);
}
