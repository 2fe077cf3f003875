//! Reconciling and releasing many keys: what is selected, and what is left out.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::{
    LOOKUP, admin, keys, lose_answer,
    outage::{unknown_keys, wait_out_settle},
    state_of,
};
use crate::support::{ARTICLES, Cms, Gate, Output, Reply, article, articles_with, get, guarded, post};

/// The CMS saves nothing, and the gate cannot tell.
async fn lose_request(cms: &Cms, gate: &Gate, alias: &str) -> String {
    cms.fail_next_write(Reply::status(502));
    gate.send(article(alias)).await.assert_outcome(502, "unknown").key().to_owned()
}

async fn without_lookup(settle: &str) -> (Cms, Gate) {
    let cms = Cms::start();
    let gate = Gate::to(cms.url()).config(ARTICLES).env("ONCEGATE_SETTLE", settle).start().await;
    (cms, gate)
}

/// Runs `oncegate keys ...`, and gives `answers` once `meanwhile` has run at the first question.
async fn answering(gate: &Gate, arguments: &[&str], meanwhile: impl AsyncFnOnce(), answers: &str) -> Output {
    let address = gate.admin_address().to_string();
    let mut command = gate.command(&[&["keys"], arguments, &["--admin", &address]].concat());
    let errors = gate.path("stderr");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(std::fs::File::create(&errors).unwrap());
    let mut child = command.spawn().unwrap();
    let stderr = || std::fs::read_to_string(&errors).unwrap();
    crate::support::eventually("the question", async || stderr().contains("[y/N]")).await;
    meanwhile().await;
    child.stdin.take().unwrap().write_all(answers.as_bytes()).await.unwrap();
    let output = child.wait_with_output().await.unwrap();
    Output { code: output.status.code(), stdout: String::from_utf8(output.stdout).unwrap(), stderr: stderr() }
}

async fn release_all(gate: &Gate, flags: &[&str]) -> Value {
    keys(gate, &[&["release", "--all", "--yes", "--json"], flags].concat()).await.assert_exit(0).json()["counts"].take()
}

#[tokio::test]
async fn a_key_within_settle_is_left_out_even_by_force() {
    let (cms, gate) = without_lookup("1h").await;
    let key = lose_request(&cms, &gate, "hello").await;
    let told = keys(&gate, &["release", "--all", "--yes", "--force"]).await.assert_exit(0);
    told.assert_mentions("1 key left out. The key is still within `settle`").assert_mentions(&key);
    assert_eq!(state_of(&gate, &key).await, "unknown");
}

#[tokio::test]
async fn a_write_that_the_cms_finishes_after_the_first_empty_lookup_is_found_and_not_released() {
    let (cms, gate) = guarded(&LOOKUP.replace("1ms", "2s, before_create: false")).await;
    cms.answer_reads_with(Some(Reply::status(500)));
    lose_request(&cms, &gate, "queued").await;
    wait_out_settle(&gate, 2000).await;
    cms.answer_reads_with(None);

    // The CMS has just come back, and still has the write in its queue.
    let lookup = cms.hold_next_read();
    let finish_write = async {
        lookup.reached().await;
        // A lookup that finds nothing is repeated without its cache buster.
        let repeat = cms.hold_next_read();
        lookup.release();
        repeat.reached().await;
        cms.insert(json!({ "alias": "queued" }));
        repeat.release();
    };
    let (told, ()) = tokio::join!(keys(&gate, &["release", "--all", "--yes"]), finish_write);
    told.assert_exit(0).assert_mentions("Asking again in").assert_mentions("1 key found in the CMS");
    assert_eq!(gate.send(article("queued")).await.assert_status(201).url(), cms.only_url());
}

#[tokio::test]
async fn a_record_that_may_be_the_write_is_never_released_and_a_doubt_only_by_force() {
    let lookup = LOOKUP.replace("settle", r#"verify: { title: "{body.title}" }, stable_alias: "[a-z]+", settle"#);
    let (cms, gate) = guarded(&lookup).await;
    let (partial, renamed) = (lose_request(&cms, &gate, "partial").await, lose_request(&cms, &gate, "Re Named").await);
    lose_request(&cms, &gate, "absent").await;
    cms.insert(json!({ "alias": "partial", "title": "Hel" }));
    wait_out_settle(&gate, 1).await;

    let told = keys(&gate, &["release", "--all", "--yes"]).await.assert_exit(0).assert_mentions("1 key released.");
    told.assert_mentions("a record that may be this write").assert_mentions("under another name");
    // What the lookup showed still counts when the next one gets no answer.
    cms.answer_reads_with(Some(Reply::status(401)));
    assert_eq!(release_all(&gate, &["--force", "-H", "Authorization: Bearer typo"]).await, json!({ "left_out": 2 }));
    let forced = keys(&gate, &["release", "--all", "--yes", "--force"]).await.assert_mentions("1 key left out");
    forced.assert_mentions("1 key released. No lookup has proved the record absent.");
    assert_eq!(state_of(&gate, &partial).await, "unknown");
    admin(&gate, get(&format!("/api/keys/{renamed}"))).await.assert_status(404);
}

#[tokio::test]
async fn only_unknown_keys_that_fit_the_filters_are_taken() {
    let (cms, gate) = without_lookup("1ms").await;
    let done = gate.send(article("sale-done")).await.key().to_owned();
    let (sale, news) = (lose_request(&cms, &gate, "sale-lost").await, lose_request(&cms, &gate, "news").await);
    wait_out_settle(&gate, 1).await;

    assert_eq!(release_all(&gate, &["--proven"]).await, json!({ "left_out": 2 }));
    for filter in [["--route", "pages"], ["--until", "1h"], ["--contains", "nothing"]] {
        assert_eq!(release_all(&gate, &filter).await, json!({}));
    }
    for slip in [
        &["--all", "--contains", ""][..],
        &["--all", "--route", " "],
        &[&sale, "--since", "1h"],
        &[&sale, "--all"],
        &[],
    ] {
        keys(&gate, &[&["release", "--yes"], slip].concat()).await.assert_exit(2);
    }
    assert_eq!(release_all(&gate, &["--contains", "SALE", "--since", "1h"]).await, json!({ "released": 1 }));
    assert_eq!([state_of(&gate, &done).await, state_of(&gate, &news).await], ["done", "unknown"]);
    let line = gate.logged(r#""was":"unknown""#).await;
    assert_eq!([&line["action"], &line["key"], &line["state"]], ["release", &sale, "free"]);
}

#[tokio::test]
async fn it_asks_first_and_touches_only_what_it_showed() {
    let (cms, gate) = without_lookup("1ms").await;
    let (adopted, shown) = (lose_answer(&cms, &gate, "adopted").await, lose_request(&cms, &gate, "shown").await);
    wait_out_settle(&gate, 1).await;

    let unanswered = keys(&gate, &["release", "--all"]).await.assert_exit(2).assert_mentions("--yes");
    unanswered.assert_mentions(&shown).assert_mentions("2 keys without a lookup will be released unchecked");
    answering(&gate, &["release", "--all"], async || (), "n\n").await.assert_exit(1);
    assert_eq!(unknown_keys(&gate).await, 2);

    let meanwhile = async || {
        keys(&gate, &["adopt", &adopted, "--url", &cms.only_url()]).await.assert_exit(0);
        lose_request(&cms, &gate, "later").await;
    };
    let told = answering(&gate, &["release", "--all"], meanwhile, "y\n").await.assert_exit(0);
    told.assert_mentions("1 key released.").assert_mentions("1 key left out. The key has changed since it was shown");
    assert_eq!(unknown_keys(&gate).await, 1);
    assert_eq!(gate.send(article("adopted")).await.assert_outcome(201, "replayed").url(), cms.only_url());
}

#[tokio::test]
async fn keys_without_a_lookup_among_others_need_an_answer_of_their_own() {
    let cms = Cms::start();
    let config = articles_with(LOOKUP) + "\nidempotency_key: { enabled: true }";
    let gate = Gate::to(cms.url()).config(config).env("ONCEGATE_SETTLE", "1ms").start().await;
    lose_request(&cms, &gate, "absent").await;
    cms.commit_next_write_then(Reply::Close);
    let unchecked = gate.send(post("/notes").json(json!({})).idempotency_key("one")).await.key().to_owned();
    wait_out_settle(&gate, 1).await;

    let told = answering(&gate, &["release", "--all"], async || (), "y\n").await.assert_exit(0);
    told.assert_mentions("Have you looked in the CMS").assert_mentions("1 key released.");
    assert_eq!(state_of(&gate, &unchecked).await, "unknown");
}

#[tokio::test]
async fn the_api_takes_the_lists_filters_and_refuses_a_request_that_selects_nothing_clearly() {
    let (cms, gate) = guarded(LOOKUP).await;
    let saved = lose_request(&cms, &gate, "saved").await;
    lose_request(&cms, &gate, "absent").await;
    cms.insert(json!({ "alias": "saved" }));
    wait_out_settle(&gate, 1).await;

    for (query, body) in [
        ("", json!({})),
        ("", json!({ "all": true, "keys": [] })),
        ("?contain=saved", json!({ "all": true })),
        ("?contains=", json!({ "all": true })),
        ("?limit=1", json!({ "all": true })),
        ("?contains=saved", json!({ "keys": [{ "id": saved }] })),
        ("", json!({ "all": true, "contains": "saved" })),
        ("", json!({ "all": true, "proven": true, "force": true })),
    ] {
        admin(&gate, post(&format!("/api/keys/release{query}")).json(body))
            .await
            .assert_problem(400, "request_invalid");
    }
    let report = admin(&gate, post("/api/keys/reconcile?contains=SAV").json(json!({ "all": true }))).await.json();
    assert_eq!((&report["counts"], &report["items"][0]["id"]), (&json!({ "found": 1 }), &json!(saved)));
    let report = admin(&gate, post("/api/keys/release").json(json!({ "all": true }))).await.json();
    assert_eq!(report["counts"], json!({ "released": 1 }));
}

#[tokio::test]
async fn lent_credentials_prove_absence_for_a_sender_that_may_not_read_but_only_a_release_lets_it_send() {
    let (cms, gate) = guarded(&LOOKUP.replace("settle", "on_absent: resend, settle")).await;
    cms.rewrite_answers(|request, answer| {
        if request.is_read() && request.bearer() != Some("admin") { Reply::status(403) } else { answer }
    });
    cms.fail_next_write(Reply::status(502));
    gate.send(article("hello").bearer("writer")).await.assert_outcome(502, "unknown");
    wait_out_settle(&gate, 1).await;

    let told = keys(&gate, &["reconcile", "--all", "--yes", "-H", "Authorization: Bearer admin"]).await;
    told.assert_exit(0).assert_mentions("1 key not in the CMS. None was found");
    gate.send(article("hello").bearer("writer")).await.assert_problem(503, "outcome_unknown");
    assert_eq!(release_all(&gate, &["--proven"]).await, json!({ "released": 1 }));
    assert_eq!(gate.send(article("hello").bearer("writer")).await.assert_outcome(201, "created").url(), cms.only_url());
}

#[tokio::test]
async fn lent_credentials_go_to_the_site_that_the_write_went_to() {
    let with_headers =
        LOOKUP.replace("settle", r#"headers: { x-site: "{namespace}", authorization: Bearer expired }, settle"#);
    for once in [with_headers, format!(r#"namespace: "{{header.x-site}}", {LOOKUP}"#)] {
        let (cms, gate) = guarded(&once).await;
        cms.accept_tokens(&["writer", "admin"]);
        cms.rewrite_answers(|request, answer| match request.header("x-site") {
            site if site != Some("büro") && request.is_read() => Reply::json(200, json!([])),
            _ => answer,
        });
        cms.answer_reads_with(Some(Reply::status(401)));
        cms.commit_next_write_then(Reply::Close);
        let write = post("/articles").json(json!({ "namespace": "büro", "alias": "hello" })).header("X-Site", "büro");
        gate.send(write.bearer("writer")).await.assert_problem(503, "outcome_unknown");
        cms.answer_reads_with(None);
        assert_eq!(release_all(&gate, &["-H", "Authorization: Bearer admin"]).await, json!({ "found": 1 }), "{once}");
    }
}

#[tokio::test]
async fn a_lookup_without_credentials_proves_nothing_about_a_private_record() {
    let (cms, gate) = guarded(LOOKUP).await;
    cms.keep_records_private();
    cms.answer_reads_with(Some(Reply::status(401)));
    cms.commit_next_write_then(Reply::Close);
    gate.send(article("draft").bearer("writer")).await.assert_problem(503, "outcome_unknown");
    cms.answer_reads_with(None);
    wait_out_settle(&gate, 1).await;

    keys(&gate, &["release", "--all", "--yes"])
        .await
        .assert_mentions("1 key left out")
        .assert_mentions("lend credentials");
    assert_eq!(release_all(&gate, &["-H", "Accept-Language: en"]).await, json!({ "left_out": 1 }));
    for unset in ["Authorization: Bearer ", "Authorization:"] {
        keys(&gate, &["release", "--all", "--yes", "-H", unset])
            .await
            .assert_exit(2)
            .assert_mentions("variable not set");
    }

    // Credentials that see too little give a false proof, which better ones overrule.
    keys(&gate, &["reconcile", "--all", "--yes", "-H", "Authorization: Bearer weak"])
        .await
        .assert_mentions("None was found");
    assert_eq!(release_all(&gate, &["-H", "Authorization: Bearer admin"]).await, json!({ "found": 1 }));
    assert_eq!(gate.send(article("draft").bearer("writer")).await.assert_status(201).url(), cms.only_url());
}
