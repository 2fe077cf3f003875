//! Rotating secrets, and keeping them out of the store.

use std::path::Path;

use super::*;

#[tokio::test]
async fn during_a_rotation_any_secret_may_match_any_signature() {
    let handler = accepting();
    let gate = Gate::to(handler.url()).config(hooks("secrets: [new, old]", "")).start().await;
    let lists = [&["new"][..], &["old"], &["old", "unknown"], &["unknown", "old"], &["unknown", "new"]];
    for (revision, secrets) in lists.into_iter().enumerate() {
        let (body, time) = (event("publish", "a", revision).to_string().into_bytes(), now());
        let signatures: Vec<_> = secrets.iter().map(|secret| signature(&body, secret, time)).collect();
        let header = format!("t={time},v1={}", signatures.join(",v1="));
        expect(&gate, post("/hooks").json_text(body).header("X-Cms-Signature", &header), "queued").await;
    }
    for (request, secret) in handler.wait_for(5).await.iter().zip(["new", "old", "old", "old", "new"]) {
        assert!(signed_with(request, secret).is_some(), "the handler gets the secret that the sender used");
    }
}

#[tokio::test]
async fn a_reload_changes_the_secret_for_senders_and_for_queued_events() {
    let handler = Server::answering(|request| Reply::status(signed_with(request, "new").map_or(401, |_| 200)));
    let mut gate = gate_to(&handler).await;
    expect(&gate, publish("a", 1), "queued").await;
    handler.wait_for(1).await;
    gate.rewrite_config(hooks("secrets: [new]", ""));
    gate.signal("HUP").await;
    drained(&gate).await;
    assert_eq!(inbox(&gate, "state=delivered").await.len(), 1);
    gate.send(publish("a", 2)).await.assert_problem(401, "bad_signature");
}

#[tokio::test]
async fn tokens_and_credentials_reach_the_handler_but_not_the_disk_the_log_or_the_api() {
    let handler = accepting();
    handler.go_down().await;
    let config = hooks("sender: token, header: x-hook, secrets: [hush-token]", "");
    let mut gate = Gate::to(handler.url()).config(config).sled().start().await;
    let request = post("/hooks?site=plain-query&api_key=hush-query").json(json!({ "title": "plain-body" }));
    gate.send(request.clone().header("X-Hook", "hush")).await.assert_problem(401, "bad_signature");
    let request = request.header("X-Hook", "hush-token").bearer("hush-bearer").header("Cookie", "s=hush-cookie");
    expect(&gate, request, "queued").await;

    let id = inbox(&gate, "").await[0]["id"].clone();
    get(&format!("/api/inbox/{id}"))
        .send(gate.admin_address())
        .await
        .assert_mentions("plain-body")
        .assert_hides("hush");
    assert!(!gate.log().contains("hush"));
    gate.stop().await;
    let stored = contents(&gate.store().sled_path());
    assert!(stored.contains("plain-body") && stored.contains("plain-query") && !stored.contains("hush"));

    handler.come_up();
    gate.restart().await;
    let received = handler.wait_for(1).await.remove(0);
    assert_eq!(received.target, "/hooks?site=plain-query&api_key=hush-query");
    let credentials = (received.header("x-hook"), received.bearer(), received.header("cookie"));
    assert_eq!(credentials, (Some("hush-token"), Some("hush-bearer"), Some("s=hush-cookie")));
}

fn contents(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| contents(&entry.unwrap().path())).collect(),
        Err(_) => String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned(),
    }
}

#[tokio::test]
async fn credentials_under_a_retired_secret_are_left_out_with_a_warning() {
    let handler = accepting();
    handler.go_down().await;
    let mut gate = gate_to(&handler).await;
    expect(&gate, publish("a", 1).bearer("the-senders"), "queued").await;
    gate.rewrite_config(hooks("secrets: [new]", ""));
    gate.restart().await;
    handler.come_up();
    assert_eq!(handler.wait_for(1).await[0].bearer(), None);
    gate.logged("deliver.headers").await;
}

#[tokio::test]
async fn settings_that_would_leave_a_route_open_or_lose_events_are_refused() {
    for (settings, cause) in [
        ("secrets: []", "at least one"),
        ("secrets: [\"\"]", "empty"),
        ("secrets: [good, \" \"]", "empty"),
        ("secrets: [\"${EMPTY}\"]", "EMPTY"),
        ("sender: standard, secrets: [\"whsec_\"]", "base64"),
        ("sender: wordpress", "contentful"),
        ("delivery_id: deliveryId", "braces"),
        ("entry: \"{response.id}\"", "response"),
        ("header: \"two words\"", "header's name"),
        ("delivery_id: \"{body.id|'none'}\"", "duplicates"),
    ] {
        let gate = Gate::to("http://127.0.0.1:1").config(hooks(settings, "")).env("EMPTY", "");
        gate.start_fails().await.assert_exit(2).assert_mentions(cause);
    }
}

#[tokio::test]
async fn a_token_and_a_header_for_the_handler_may_have_any_letters() {
    let handler = accepting();
    let config = hooks("sender: token, header: x-hook, secrets: [schlüssel]", "headers: { x-site: büro }");
    let gate = Gate::to(handler.url()).config(config).start().await;
    expect(&gate, post("/hooks").json(json!({})).header("X-Hook", "schlüssel"), "queued").await;
    let received = handler.wait_for(1).await.remove(0);
    assert_eq!((received.header("x-hook"), received.header("x-site")), (Some("schlüssel"), Some("büro")));
}
