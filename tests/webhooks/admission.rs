//! What the sender is told, and what is let into the queue.

use std::io::Write;

use super::*;

#[tokio::test]
async fn a_bad_signature_or_time_is_refused_and_leaves_no_trace() {
    let handler = accepting();
    let gate = gate_to(&handler).await;
    let body = event("publish", "a", 9).to_string().into_bytes();
    for (request, cause) in [
        (post("/hooks").json_text(body.clone()), "is missing"),
        (signed_at(&body, "another", now()), "fits none"),
        (signed_at(b"{}", SECRET, now()).json_text(body.clone()), "fits none"),
        (signed_at(&body, SECRET, now()).header("X-Cms-Signature", "t=1"), "no signature"),
        (signed_at(&body, SECRET, now() - 400), "`window`"),
        (signed_at(&body, SECRET, now() + 400), "`window`"),
        (post("/hooks").json_text("{not json").header("Content-Encoding", "gzip"), "is missing"),
    ] {
        gate.send(request).await.assert_problem(401, "bad_signature").assert_mentions(cause);
    }
    assert_eq!(inbox(&gate, "").await, [] as [Value; 0]);
    assert_eq!(gate.metric("oncegate_webhooks_total", &[("route", "hooks"), ("result", "bad_signature")]).await, 7.0);

    // Neither the mark nor the id was kept.
    expect(&gate, publish("a", 1), "queued").await;
    expect(&gate, publish("a", 9), "queued").await;
    drained(&gate).await;
    assert_eq!(seen(&handler), ["publish a 1", "publish a 9"]);
}

#[tokio::test]
async fn a_repeat_is_known_by_its_id_its_signature_or_its_body() {
    let handler = accepting();
    let gate = Gate::to(handler.url()).config(hooks(r#"delivery_id: "{header.x-id}""#, "")).start().await;
    let send = |id, body: &str, age| signed_at(body.as_bytes(), SECRET, 1 + now() - age).header("X-Id", id);
    let (first, revised) = (send("1", "{}", 0), event("publish", "a", 7).to_string());

    expect(&gate, first.clone(), "queued").await;
    expect(&gate, send("1", r#"{"attempt":2}"#, 0), "duplicate").await;
    expect(&gate, first.header("X-Id", "2"), "duplicate").await;
    expect(&gate, send("2", "{}", 100), "queued").await;
    expect(&gate, send("3", &revised, 0), "queued").await;
    expect(&gate, send("4", &revised, 100), "duplicate").await;
    drained(&gate).await;
    assert_eq!(handler.received().len(), 3);
    assert_eq!(gate.metric("oncegate_webhooks_total", &[("result", "duplicate")]).await, 3.0);
}

#[tokio::test]
async fn late_and_repeated_events_do_not_undo_newer_ones() {
    let handler = accepting();
    let gate = gate_to(&handler).await;
    expect(&gate, publish("a", 8), "queued").await;
    expect(&gate, signed(&event("delete", "a", 7)), "stale").await;
    drained(&gate).await;

    for (entry, no_revision) in [("b", Value::Null), ("c", json!(0))] {
        let again = signed_at(event("publish", entry, 7).to_string().as_bytes(), SECRET, now() - 100);
        expect(&gate, publish(entry, 7), "queued").await;
        expect(&gate, signed(&event("delete", entry, no_revision)), "queued").await;
        expect(&gate, again, "duplicate").await;
        expect(&gate, publish(entry, 6), "stale").await;
        drained(&gate).await;
    }
    assert_eq!(seen(&handler), ["publish a 8", "publish b 7", "delete b null", "publish c 7", "delete c 0"]);
    assert_eq!(gate.metric("oncegate_webhooks_total", &[("result", "stale")]).await, 3.0);
    assert_eq!(gate.metric("oncegate_webhooks_unordered_total", &[("route", "hooks")]).await, 0.0);
}

#[tokio::test]
async fn two_events_of_one_edit_are_both_delivered() {
    let handler = accepting();
    let gate = Gate::to(handler.url()).config(hooks(r#"delivery_id: "", event: "{header.x-event}""#, "")).start().await;
    let body = event("edit", "a", 7).to_string();
    for (name, age) in [("update", 50), ("publish", 0)] {
        expect(&gate, signed_at(body.as_bytes(), SECRET, now() - age).header("X-Event", name), "queued").await;
    }
    let received = handler.wait_for(2).await;
    assert_eq!([received[0].header("x-event"), received[1].header("x-event")], [Some("update"), Some("publish")]);
}

#[tokio::test]
async fn revisions_are_compared_by_value() {
    let handler = accepting();
    let gate = gate_to(&handler).await;
    for (entry, newer, older) in [
        ("text", json!("10"), json!(9)),
        ("large", json!(9_007_199_254_740_993_u64), json!(9_007_199_254_740_992_u64)),
        ("zones", json!("2025-12-31T20:00:00-05:00"), json!("2026-01-01T00:59:59.999Z")),
    ] {
        expect(&gate, signed(&event("publish", entry, newer)), "queued").await;
        expect(&gate, signed(&event("publish", entry, older)), "stale").await;
    }
}

#[tokio::test]
async fn each_environment_and_each_route_has_its_own_order() {
    let handler = accepting();
    let second = hooks("", "").replace("routes:\n", "").replace("hooks", "others");
    let gate = Gate::to(handler.url()).config(hooks("", "") + &second).start().await;
    let mut staged = event("publish", "a", 2);
    staged["environment"] = "staging".into();
    let mut elsewhere = publish("a", 3);
    elsewhere.target = "/others".into();

    expect(&gate, publish("a", 3), "queued").await;
    expect(&gate, publish("a", 8), "queued").await;
    expect(&gate, signed(&staged), "queued").await;
    expect(&gate, elsewhere, "queued").await;
    handler.wait_for(4).await;
}

#[tokio::test]
async fn an_event_that_cannot_be_read_is_delivered_and_counted() {
    let handler = accepting();
    let gate = gate_to(&handler).await;
    expect(&gate, publish("a", 8), "queued").await;
    let bodies = [
        b"".to_vec(),
        b"\xff\xfe not JSON".to_vec(),
        br#"{"entryId":"a","revision":"#.to_vec(),
        br#"{"entryId":{"en":"a"},"revision":1}"#.to_vec(),
        br#"{"entryId":"a","entryId":"b","environment":"live","revision":1}"#.to_vec(),
        event("publish", "a", "zQ3random").to_string().into_bytes(),
        event("publish", "a", Value::Null).to_string().into_bytes(),
    ];
    for body in &bodies {
        expect(&gate, signed_at(body, SECRET, now()), "queued").await;
    }
    let received = handler.wait_for(8).await;
    assert!(bodies.iter().all(|body| received.iter().any(|request| request.body == *body)));
    assert_eq!(gate.metric("oncegate_webhooks_unordered_total", &[("route", "hooks")]).await, 7.0);
}

#[tokio::test]
async fn a_compressed_event_is_read_and_delivered_as_it_came() {
    let handler = accepting();
    let gate = gate_to(&handler).await;
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(event("publish", "a", 8).to_string().as_bytes()).unwrap();
    let body = encoder.finish().unwrap();

    expect(&gate, signed_at(&body, SECRET, now()).header("Content-Encoding", "gzip").chunked(7), "queued").await;
    expect(&gate, publish("a", 7), "stale").await;
    let received = handler.wait_for(1).await.remove(0);
    assert_eq!((&received.body, received.header("content-encoding")), (&body, Some("gzip")));
    assert!(signed_with(&received, SECRET).is_some());
}

#[tokio::test]
async fn a_full_queue_says_so_and_takes_the_retry() {
    let handler = accepting();
    handler.go_down().await;
    let gate = Gate::to(handler.url()).config(hooks("queue: { events: 2 }", "")).start().await;
    expect(&gate, publish("a", 1), "queued").await;
    expect(&gate, publish("b", 1), "queued").await;
    let refused = gate.send(publish("a", 2)).await.assert_problem(503, "overloaded").assert_mentions("queue.events");
    assert!(refused.header("retry-after").is_some());
    gate.metric_reaches("oncegate_inbox_events", &[("state", "queued")], 2.0).await;
    eventually("an age", async || gate.metric("oncegate_inbox_oldest_age_seconds", &[]).await > 0.0).await;
    assert_eq!(gate.metric("oncegate_webhooks_total", &[("result", "unavailable")]).await, 1.0);

    handler.come_up();
    drained(&gate).await;
    expect(&gate, publish("a", 2), "queued").await;
    gate.metric_reaches("oncegate_inbox_events", &[("state", "delivered")], 3.0).await;
    assert_eq!(gate.metric("oncegate_inbox_oldest_age_seconds", &[]).await, 0.0);
}

#[tokio::test]
async fn in_observe_mode_webhooks_are_forwarded() {
    let handler = Server::scripted([Reply::status(204)]);
    let gate = Gate::to(handler.url()).config(hooks("", "")).and("mode: observe").start().await;
    for request in [publish("a", 2), publish("a", 2), publish("a", 1), post("/hooks")] {
        gate.send(request).await.assert_status(204);
    }
    assert_eq!((handler.received().len(), inbox(&gate, "").await.len()), (4, 0));
}
