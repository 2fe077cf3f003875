//! What holds for every headless CMS.

use std::process::Stdio;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::process::Command;

use super::{Cms, Rig, text_of, variable};
use crate::presets::members;
use crate::support::{Request, Response, WriteFault::*, delete, eventually};

const CLIENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tools/sdk-client.mjs");

/// The SDK makes `count` records while a third of the writes fail. Each must be there once, under the id that it was told.
pub async fn publish_through_faults(cms: &'static Cms, how: &str, count: usize) -> Rig {
    let rig = Rig::start(cms).await;
    rig.hop.fail_every_third_write(&[LoseReply, BadGateway, LoseTwoReplies]);
    let mut client = Command::new(variable("CMS_NODE"));
    client.args([
        "--input-type=module",
        "-",
        cms.preset,
        &rig.gate.url(),
        &variable("CMS_TOKEN"),
        &rig.word,
        &count.to_string(),
        how,
    ]);
    client.current_dir(variable("CMS_MODULES")).stdin(Stdio::from(std::fs::File::open(CLIENT).unwrap()));
    let output = client
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap()
        .wait_with_output()
        .await
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let mut lines: Vec<Value> =
        output.stdout.split_inclusive(|&byte| byte == b'\n').map(|it| serde_json::from_slice(it).unwrap()).collect();
    lines.sort_by_key(|line| text_of(&line["sent"]));
    assert!(lines.len() == count && lines.iter().all(|line| line["title"] == line["sent"]), "{lines:?}");
    let told: Vec<_> = lines.iter().map(|line| (text_of(&line["id"]), text_of(&line["title"]))).collect();
    assert_eq!(rig.rows(if how == "upload" { cms.uploads } else { cms.articles }).await, told);
    assert!(rig.hop.faulted_writes() >= count / 3);

    // Wagtail's client is given the hop's own empty 502.
    let errors: Vec<_> = lines.iter().flat_map(|line| line["errors"].as_array().unwrap()).map(text_of).collect();
    let is_readable = |message: &String| message.contains("CMS") || (cms.preset == "wagtail" && message.is_empty());
    assert!(!errors.is_empty() && errors.iter().all(is_readable), "{errors:#?}");
    println!("{} {how}: {count} records, {} faults, {} errors", cms.preset, rig.hop.faulted_writes(), errors.len());
    rig
}

pub async fn a_hundred_creates_through_the_sdk(cms: &'static Cms) {
    let rig = publish_through_faults(cms, "rest", 100).await;
    assert_eq!(rig.ids(cms.published).await.len(), 50);
}

pub async fn uploads_through_the_sdk(cms: &'static Cms) {
    publish_through_faults(cms, "upload", 18).await;
}

pub async fn a_recovered_answer_is_like_the_real_one(cms: &'static Cms) {
    for (has_slug, is_draft) in [(true, true), (true, false), (false, true), (false, false)] {
        let [usual, rig] = [Rig::start(cms).await, Rig::start(cms).await];
        let real = usual.send(&usual.article(has_slug, is_draft)).await.assert_outcome(cms.created, "created").json();
        let recovered =
            rig.through(LoseReply, &rig.article(has_slug, is_draft)).await.assert_outcome(cms.created, "recovered");
        for part in ["", cms.record] {
            assert_eq!(members(recovered.json().pointer(part).unwrap()), members(real.pointer(part).unwrap()));
        }
        assert_eq!(rig.articles().await, [cms.id_in(&recovered)]);
    }
}

pub async fn the_key_is_the_slug_then_the_header_then_an_unanswered_request(cms: &'static Cms) {
    let rig = Rig::start(cms).await;
    let (named, nameless) = (rig.article(true, true), rig.article(false, true));
    for request in [named, nameless.clone().idempotency_key("k")] {
        let id = cms.id_in(&rig.send(&request).await.assert_outcome(cms.created, "created"));
        assert_eq!(cms.id_in(&rig.send(&request).await.assert_outcome(cms.created, "replayed")), id);
    }
    assert_eq!(rig.articles().await.len(), 2);

    let mut told = rig.articles().await;
    for response in join_all([(); 5].map(|()| rig.send(&nameless))).await {
        told.push(cms.id_in(&response.assert_outcome(cms.created, "created")));
    }
    for fault in [LoseReply, LoseTwoReplies, BadGateway] {
        told.push(cms.id_in(&rig.through(fault, &nameless).await));
    }
    rig.hop.fail_next_write(Delay(std::time::Duration::from_millis(500)));
    let impatient = rig.gate.begin(cms.by("CMS_TOKEN", nameless.clone())).await;
    eventually("the write to reach the hop", async || !rig.hop.awaits_write()).await;
    drop(impatient);
    told.push(cms.id_in(&rig.send(&nameless).await.assert_outcome(cms.created, "replayed")));

    let mut stored = rig.articles().await;
    [&mut told, &mut stored].into_iter().for_each(|ids| ids.sort());
    assert_eq!((stored.len(), stored), (11, told));
}

pub async fn an_older_draft_does_not_answer_a_publish(cms: &'static Cms) {
    let rig = Rig::start(cms).await;
    let draft = cms.id_in(&cms.direct(rig.article(true, true)).await);
    let response = rig.send(&rig.article(true, false)).await;
    if cms.preset == "strapi" {
        assert_eq!(rig.ids(cms.published).await, [cms.id_in(&response.assert_outcome(201, "created"))]);
        return;
    }
    assert_eq!(response.assert_status(422).json()["code"], "alias_taken");
    assert_eq!(cms.id_in(&rig.send(&rig.article(true, true)).await.assert_outcome(cms.created, "recovered")), draft);
    assert_eq!(rig.articles().await, [draft]);
}

pub async fn a_deleted_article_can_be_made_again(cms: &'static Cms) {
    let rig = Rig::start(cms).await;
    let id = cms.id_in(&rig.send(&rig.article(true, true)).await);
    assert!(rig.send(&delete(&cms.address.replace("{}", &id))).await.status < 300);
    let again = rig.send(&rig.article(true, true)).await.assert_outcome(cms.created, "created");
    assert_eq!(rig.articles().await, [cms.id_in(&again)]);
}

pub async fn a_refusal_holds_nothing(cms: &'static Cms) {
    let rig = Rig::start(cms).await;
    let refused = rig.send_as("CMS_URL", &rig.article(true, true)).await;
    assert!(refused.outcome() == Some("not_applied") && [401, 403].contains(&refused.status), "{refused:?}");
    rig.send(&rig.article(true, true)).await.assert_outcome(cms.created, "created");
    let other = (cms.article)(json!({ "title": rig.word, "slug": rig.word, "body": "Other" }), true);
    assert_eq!(rig.send(&other).await.assert_status(422).json()["code"], "payload_mismatch");
}

pub async fn a_token_that_cannot_see_its_draft_is_held(cms: &'static Cms) {
    let tokens =
        if cms.preset == "strapi" { &["CMS_WRITER_TOKEN"][..] } else { &["CMS_WRITER_TOKEN", "CMS_NARROW_TOKEN"] };
    for (token, has_slug) in tokens.iter().flat_map(|token| [(token, true), (token, false)]) {
        let rig = Rig::start(cms).await;
        rig.hop.lose_reply_to_next_write();
        for _ in 0..4 {
            let held = rig.send_as(token, &rig.article(has_slug, true)).await.assert_outcome(503, "unknown");
            assert_eq!(held.header("content-type"), Some("application/json"));
        }
        assert_eq!(rig.articles().await.len(), 1, "{token}");
    }
}

pub async fn the_preset_and_what_is_learnt_pass_the_drill(cms: &'static Cms) {
    let rig = Rig::start(cms).await;
    for is_draft in [false, true] {
        let sample = || cms.by("CMS_TOKEN", rig.article(true, is_draft));
        crate::canaries::Desk::new(&super::variable("CMS_URL")).prove_preset_and_learn(cms.preset, sample).await;
    }
    assert!(rig.articles().await.is_empty());
}

pub async fn an_operator_settles_keys_with_lent_credentials(cms: &'static Cms) {
    settle_as_operator(cms, |rig| rig.article(true, false), |response| cms.id_in(response)).await;
}

/// Of three unknown keys, one is adopted by its id, one is found, and one is released. Each ends as one article.
pub async fn settle_as_operator(
    cms: &'static Cms,
    create: impl Fn(&Rig) -> Request,
    id_in: impl Fn(&Response) -> String,
) {
    let lent = format!("Authorization: {} {}", cms.scheme, variable("CMS_TOKEN"));
    for (fault, is_adopted) in [(LoseReply, true), (LoseReply, false), (BadGateway, false)] {
        let rig = Rig::start(cms).await;
        let key = rig.hop.in_outage(fault, rig.send(&create(&rig))).await.key().to_owned();
        let (admin, saved) = (rig.gate.admin_address().to_string(), rig.articles().await);
        let action =
            if is_adopted { vec!["adopt", &key, "--id", &saved[0]] } else { vec!["release", "--all", "--yes"] };
        let told = rig.gate.run(&[&["keys"], &action[..], &["-H", &lent, "--admin", &admin]].concat()).await;
        match (is_adopted, fault) {
            (true, _) => told.assert_mentions("Adopted"),
            (false, LoseReply) => told.assert_mentions(&rig.word).assert_mentions("1 key found"),
            (false, _) => told.assert_mentions("1 key released"),
        };
        let id = id_in(&rig.send(&create(&rig)).await);
        assert_eq!(rig.articles().await, [id], "{fault:?}");
    }
}

/// The slug that the CMS may rewrite needs both the lookup by slug and the highest id.
pub async fn a_create_costs_one_lookup_or_two_if_its_slug_is_unsafe(cms: &'static Cms) {
    let mut lookups = Vec::new();
    for suffix in [Some("-safe"), None, Some("_Unsafe")] {
        let rig = Rig::start(cms).await;
        let mut fields = json!({ "title": rig.word, "body": "Text" });
        if let Some(suffix) = suffix {
            fields["slug"] = format!("{}{suffix}", rig.word).into();
        }
        rig.send(&(cms.article)(fields, false)).await.assert_outcome(cms.created, "created");
        lookups.push(rig.hop.reads_before_first_write());
    }
    // The preset for Wagtail takes no slug for unsafe.
    assert_eq!(lookups, if cms.preset == "wagtail" { [1, 1, 1] } else { [1, 1, 2] });
}
