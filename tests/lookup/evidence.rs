//! What looks like proof that a write did nothing, and is none.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::{gate_for, looking_up, lose_after_commit, lose_before_commit};
use crate::support::{Cms, Gate, Quirks, Reply, article, delete, eventually, guarded};

const RESEND: &str = "on_absent: resend, settle: 200ms";
const SETTLE: Duration = Duration::from_millis(200);

/// Repeats the request for well over `settle`, and expects every repeat to be held.
async fn assert_stays_unknown(gate: &Gate, alias: &str) {
    for _ in 0..4 {
        gate.send(article(alias)).await.assert_problem(503, "outcome_unknown");
        sleep(SETTLE).await;
    }
}

#[tokio::test]
async fn settle_starts_at_the_first_empty_lookup_after_a_stall() {
    let cms = Cms::start();
    let gate = gate_for(&cms, "on_absent: resend, settle: 2s, before_create: false", "")
        .and("upstream: { url: '${UPSTREAM}', timeout: 300ms }");
    let gate = gate.start().await;
    let queued_write = cms.hold_next_write();
    cms.answer_reads_with(Some(Reply::Hang));
    for _ in 0..8 {
        gate.send(article("a")).await.assert_problem(503, "outcome_unknown");
    }
    // The CMS wakes up, and gets to a lookup before it gets to the write.
    cms.answer_reads_with(None);
    gate.send(article("a")).await.assert_problem(503, "outcome_unknown");
    queued_write.release();
    assert_eq!(gate.retry(article("a")).await.assert_outcome(201, "recovered").url(), cms.only_url());
}

#[tokio::test]
async fn a_stall_after_an_empty_lookup_starts_settle_again() {
    let cms = Cms::start();
    let gate = gate_for(&cms, "on_absent: resend, settle: 2s, before_create: false", "")
        .and("upstream: { url: '${UPSTREAM}', timeout: 300ms }");
    let gate = gate.start().await;
    let queued_write = cms.hold_next_write();
    gate.send(article("a")).await.assert_problem(503, "outcome_unknown");
    gate.send(article("a")).await.assert_problem(503, "outcome_unknown");
    cms.answer_reads_with(Some(Reply::Hang));
    for _ in 0..8 {
        gate.send(article("a")).await.assert_problem(503, "outcome_unknown");
    }
    cms.answer_reads_with(None);
    gate.send(article("a")).await.assert_problem(503, "outcome_unknown");
    queued_write.release();
    assert_eq!(gate.retry(article("a")).await.assert_outcome(201, "recovered").url(), cms.only_url());
}

/// Keeps the first answer to each GET for ever. `name` gives what a GET is kept under.
fn put_cache_before(cms: &Cms, name: fn(&str) -> &str, admits: Option<(&'static str, &'static str)>) {
    let mut kept: HashMap<String, Reply> = HashMap::new();
    cms.rewrite_answers(move |request, fresh| match kept.get(name(&request.target)) {
        _ if !request.is_read() => fresh,
        Some(hit) => admits.iter().fold(hit.clone(), |hit, (name, value)| hit.header(name, value)),
        None => kept.entry(name(&request.target).to_owned()).or_insert(fresh).clone(),
    });
}

#[tokio::test]
async fn a_cache_that_does_not_admit_to_it_is_passed_by() {
    let (cms, gate) = looking_up(RESEND, "").await;
    put_cache_before(&cms, |target| target, None);
    cms.commit_next_write_then(Reply::Close);
    assert_eq!(gate.retry(article("a")).await.assert_outcome(201, "recovered").url(), cms.only_url());
}

#[tokio::test]
async fn an_answer_that_admits_to_a_cache_proves_nothing() {
    for admission in [("Age", "3"), ("X-Cache", "HIT"), ("CF-Cache-Status", "HIT"), ("X-Cache", "HIT from zürich")] {
        let (cms, gate) = looking_up(RESEND, "").await;
        put_cache_before(&cms, |target| target.split("&_=").next().unwrap(), Some(admission));
        cms.commit_next_write_then(Reply::Close);
        assert_stays_unknown(&gate, "a").await;
        assert_eq!(cms.records().len(), 1);
    }
}

#[tokio::test]
async fn a_cms_that_takes_the_cache_buster_for_a_filter_is_asked_without_it() {
    let (cms, gate) = looking_up(RESEND, "").await;
    cms.set_quirks(Quirks { filters_by_any_parameter: true, ..Quirks::default() });
    lose_after_commit(&cms, &gate, article("a")).await;
    assert_eq!(gate.retry(article("a")).await.assert_outcome(201, "recovered").url(), cms.only_url());
}

#[tokio::test]
async fn what_the_cms_called_a_success_is_never_sent_again() {
    let (cms, gate) = looking_up(RESEND, "url: '{response.url}'").await;
    cms.hide_records(true);
    cms.commit_next_write_then(Reply::json(200, json!({ "queued": true })));
    gate.send(article("a")).await.assert_outcome(200, "unknown");
    assert_stays_unknown(&gate, "a").await;
    cms.hide_records(false);
    assert_eq!(gate.send(article("a")).await.assert_outcome(201, "recovered").url(), cms.only_url());
}

#[tokio::test]
async fn a_login_page_is_no_success() {
    let (cms, gate) = looking_up(RESEND, "").await;
    cms.fail_next_write(Reply::body(200, "text/html", "<html>Please sign in</html>"));
    assert_eq!(gate.send(article("a")).await.outcome(), Some("unknown"));
    assert_eq!(gate.retry(article("a")).await.assert_outcome(201, "created").url(), cms.only_url());
}

#[tokio::test]
async fn deleting_something_else_does_not_shorten_the_wait_for_a_recheck() {
    let (cms, gate) = looking_up("", "recheck: { get: '/articles/{id}', after: 1h }").await;
    cms.hide_records(true);
    gate.send(article("a")).await.assert_outcome(201, "created");
    for other in ["/comments/99", "/comments/1", "/articles/99"] {
        cms.fail_next_write(Reply::status(204));
        gate.send(delete(other)).await.assert_status(204);
        gate.send(article("a")).await.assert_outcome(201, "replayed");
    }
    assert_eq!(cms.records().len(), 1);
}

#[tokio::test]
async fn a_php_notice_before_the_json_hides_no_record() {
    let (cms, gate) = looking_up(RESEND, "").await;
    cms.rewrite_answers(|_, answer| {
        let mut answer = answer.into_response();
        let notice =
            "<br />\n<b>Notice</b>: Undefined index [0] in <b>{theme}/functions.php</b> on line <b>7</b><br />\n";
        answer.body.splice(..0, notice.bytes());
        Reply::Answer(answer)
    });
    cms.insert(json!({ "alias": "old" }));
    assert_eq!(gate.send(article("old")).await.assert_outcome(201, "recovered").url(), cms.only_url());
    cms.commit_next_write_then(Reply::Close);
    gate.send(article("new")).await.assert_outcome(201, "recovered");
    assert_eq!(cms.records().len(), 2);
}

#[tokio::test]
async fn json_that_is_cut_off_by_a_close_is_no_result() {
    let cut = || {
        Reply::Raw(
            b"HTTP/1.1 201 Created\r\nContent-Type: application/json\r\n\r\n{\"id\":1,\"author\":{\"id\":7}".into(),
        )
    };
    let (cms, gate) = guarded("").await;
    cms.commit_next_write_then(cut());
    gate.send(article("a")).await.assert_problem(503, "outcome_unknown");

    let (cms, gate) = looking_up(RESEND, "").await;
    cms.commit_next_write_then(cut());
    assert_eq!(gate.send(article("a")).await.assert_outcome(201, "recovered").url(), cms.only_url());
}

#[tokio::test]
async fn the_upstream_s_settle_is_the_default_for_every_lookup() {
    let cms = Cms::start();
    let by_setting = gate_for(&cms, "on_absent: resend", "").and("upstream: { url: '${UPSTREAM}', settle: 50ms }");
    let by_flag = gate_for(&cms, "on_absent: resend", "").flags(&["--settle", "50ms"]);
    for (alias, gate) in [("a", by_setting.start().await), ("b", by_flag.start().await)] {
        lose_before_commit(&cms, &gate, article(alias)).await;
        let mut repeats = 0;
        eventually("the resend", async || {
            repeats += 1;
            gate.send(article(alias)).await.status == 201
        })
        .await;
        assert!(repeats < 30, "the default of 60 s was in force");
    }
    let explain = ["explain", "--preset", "ghost", "--upstream", "http://127.0.0.1:1", "--settle", "7m", "POST"];
    let gate = Gate::to(cms.url()).file("post.json", r#"{"posts":[{"slug":"a","title":"A"}]}"#);
    let explained = gate.run(&[&explain[..], &["/ghost/api/admin/posts/", "--body", "post.json"]].concat()).await;
    explained.assert_exit(0).assert_mentions("7m");
}
