//! The CMS commits, its answer is lost, and the caller gets the real URL anyway.

use serde_json::json;

use super::{OWN_CREDENTIALS, gate_for, looking_up, lose_after_commit};
use crate::support::{Cms, Gate, Reply, article, guarded};

#[tokio::test]
async fn the_request_that_lost_its_answer_is_given_the_real_url() {
    let (cms, gate) = looking_up("", "").await;
    let cut_off = Reply::json(201, json!({ "url": "/wrong" })).cut_off();
    for (number, fault) in
        [Reply::Close, Reply::Reset, cut_off, Reply::status(500), Reply::status(504)].into_iter().enumerate()
    {
        cms.commit_next_write_then(fault);
        let request = article(&format!("a{number}"));
        let recovered = gate.send(request.clone()).await.assert_outcome(201, "recovered");
        assert_eq!(recovered.json(), json!({ "url": cms.records()[number]["url"] }));

        let lookups = cms.reads().len();
        for _ in 0..5 {
            assert_eq!(gate.send(request.clone()).await.assert_outcome(201, "replayed").body, recovered.body);
        }
        assert_eq!((cms.writes().len(), cms.reads().len()), (number + 1, lookups));
    }
}

#[tokio::test]
async fn a_cms_that_commits_and_hangs_is_asked_after_the_time_out() {
    let cms = Cms::start();
    let gate = gate_for(&cms, "", "").and("upstream: { url: '${UPSTREAM}', timeout: 3s }").start().await;
    cms.commit_next_write_then(Reply::Hang);
    assert_eq!(gate.send(article("a")).await.assert_outcome(201, "recovered").url(), cms.only_url());
}

#[tokio::test]
async fn a_retry_recovers_a_key_that_was_in_flight_at_kill_9() {
    let (cms, mut gate) = looking_up("on_absent: resend, settle: 0s", "").await;
    crash_after_commit(&cms, &mut gate).await;
    assert_eq!(gate.send(article("a")).await.assert_outcome(201, "recovered").url(), cms.only_url());

    gate.restart().await;
    assert_eq!(gate.send(article("a")).await.assert_outcome(201, "replayed").url(), cms.only_url());
}

#[tokio::test]
async fn with_its_own_credentials_the_gate_recovers_after_kill_9_with_no_retry() {
    let (cms, mut gate) = looking_up(OWN_CREDENTIALS, "").await;
    crash_after_commit(&cms, &mut gate).await;
    gate.metric_reaches("oncegate_keys", &[("state", "done")], 1.0).await;
    assert_eq!(cms.reads().last().unwrap().bearer(), Some("admin"));
    assert_eq!(gate.send(article("a")).await.assert_status(201).url(), cms.only_url());
}

#[tokio::test]
async fn background_recovery_keeps_trying_until_the_cms_can_tell() {
    let (cms, gate) = looking_up(OWN_CREDENTIALS, "").await;
    lose_after_commit(&cms, &gate, article("a")).await;
    gate.metric_reaches("oncegate_keys", &[("state", "done")], 1.0).await;
    assert_eq!(cms.writes().len(), 1);
}

async fn crash_after_commit(cms: &Cms, gate: &mut Gate) {
    let answer = cms.commit_next_write_then_hold();
    let _client = gate.begin(article("a")).await;
    answer.reached().await;
    gate.restart().await;
}

#[tokio::test]
async fn an_alias_reaches_the_lookup_as_text() {
    let (cms, gate) = looking_up("", "").await;
    let aliases =
        ["a&id=1", "100%", "%41", "a/../b", "a#b", "a,b", "a+b c", "a?b", "статья-記事", "{alias}", "a\r\nX: \"y\""];
    for (number, alias) in aliases.into_iter().enumerate() {
        cms.commit_next_write_then(Reply::Close);
        let recovered = gate.send(article(alias)).await.assert_outcome(201, "recovered");
        assert_eq!(recovered.url(), cms.records()[number]["url"]);
        let mut asked = cms.reads().last().unwrap().query_pairs();
        asked.retain(|(name, _)| name != "_");
        assert_eq!(asked, [("alias".to_owned(), alias.to_owned())]);
    }
}

#[tokio::test]
async fn an_alias_in_the_lookup_s_path_stays_one_segment() {
    let (cms, gate) = guarded("lookup: { get: '/by-alias/{alias}', match: { alias: '{alias}' } }").await;
    gate.send(article("../a b?c#d%")).await.assert_outcome(201, "created");
    assert_eq!(cms.reads()[0].target, "/by-alias/..%2Fa%20b%3Fc%23d%25");
}

/// The CMS stores what it was sent. Were the lookup to ask for another spelling, it would find nothing and resend.
#[tokio::test]
async fn an_alias_that_the_key_normalises_is_never_created_twice() {
    let (cms, gate) = looking_up("on_absent: resend, settle: 0s", "fold_case: true").await;
    for (number, alias) in ["Mixed-Case", "cafe\u{301}", " padded "].into_iter().enumerate() {
        lose_after_commit(&cms, &gate, article(alias)).await;
        gate.send(article(alias)).await;
        assert_eq!(cms.records().len(), number + 1, "{alias:?}");
    }
}

#[tokio::test]
async fn the_lookup_goes_to_the_site_of_the_first_request() {
    let (cms, gate) = looking_up("", "namespace: blog").await;
    lose_after_commit(&cms, &gate, article("a").header("Host", "one.test")).await;
    gate.send(article("a").header("Host", "two.test")).await.assert_outcome(201, "recovered");
    for lookup in cms.reads() {
        assert_eq!([lookup.headers.all("host"), lookup.headers.all("x-forwarded-host")], [["one.test"]; 2]);
    }
}

#[tokio::test]
async fn the_reply_can_be_the_url_the_record_or_the_body_around_it() {
    let record = json!({ "alias": "a", "permalink": "/a" });
    let body = json!({ "data": { "items": [{ "alias": "a-2", "permalink": "/a-2" }, record] } });
    for (reply, expected) in [
        ("url", json!({ "url": "/a" })),
        ("record", record.clone()),
        ("body", json!({ "data": { "items": [record] } })),
    ] {
        let (cms, gate) =
            looking_up(&format!("records: data.items, url: '{{found.permalink}}', reply: {reply}"), "").await;
        lose_after_commit(&cms, &gate, article("a")).await;
        cms.answer_reads_with(Some(Reply::json(200, body.clone())));
        for outcome in ["recovered", "replayed"] {
            assert_eq!(gate.send(article("a")).await.assert_outcome(201, outcome).json(), expected);
        }
    }
}
