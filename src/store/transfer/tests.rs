use std::time::Duration;

use super::*;
use crate::{
    inbox::{Admission, DeliveryOutcome, DeliverySchedule, EventChange, EventState, InboxEvent, IncomingEvent},
    ledger::Timestamp,
    store::{
        SharedStore,
        contract::{
            Backend,
            inbox::{incoming, payload, queue},
            on_every_store,
            samples::{claim, done, key, unknown},
        },
        inbox::{EventFilter, InboxCounts},
    },
};

on_every_store!(
    a_copy_holds_everything,
    an_import_replaces_nothing,
    every_event_joins_a_store_that_has_its_own,
    an_imported_event_does_not_undo_a_newer_one,
    imported_events_are_placed_by_their_time_where_revisions_started_over,
    an_event_that_was_imported_can_be_exported_again,
    an_event_is_not_taken_for_another_with_its_id_time_and_body,
);

async fn filled(keys: u32) -> (Backend, SharedStore) {
    let backend = Backend::sled().await;
    let store = backend.open().await;
    store.set_meta("recipe", "{body.alias}").await.unwrap();
    for number in 0..keys {
        let claim = claim("articles", &format!("line\n{number}"));
        let states = [done(&claim, vec![0xff; 1000]), unknown(&claim, Timestamp(5)), claim];
        store.swap(key(number), None, Some(&states[number as usize % 3])).await.unwrap();
        queue(&store, incoming(&format!("entry {number}"), 1)).await;
    }
    (backend, store)
}

async fn exported(store: &SharedStore) -> Vec<u8> {
    let (mut chunks, mut whole) = (export(store.clone()).await.unwrap(), Vec::new());
    while let Some(chunk) = chunks.recv().await {
        whole.extend(chunk);
    }
    whole
}

fn decoded(export: &[u8]) -> Result<(Header, Totals, Vec<Item>), InvalidExport> {
    let (mut decoder, mut items) = (Decoder::default(), Vec::new());
    for chunk in export.chunks(1000) {
        items.extend(decoder.push(chunk)?);
    }
    let (header, last) = decoder.finish()?;
    Ok((header, decoder.totals(), [items, last].concat()))
}

async fn a_copy_holds_everything(backend: &Backend) {
    let ((_backend, source), store) = (filled(120).await, backend.open().await);
    let (header, totals, items) = decoded(&exported(&source).await).unwrap();
    let expected = Totals {
        keys: 120,
        in_flight: 40,
        unknown: 40,
        events: 120,
        queued: 120,
        dead: 0,
        receipts: 360,
        marks: 120,
        notes: 1,
    };
    assert_eq!((totals, header.estimate), (expected, 240));
    let imported = import(&store, &header, items.clone(), None).await.unwrap();
    assert_eq!(imported, Imported { added: 721, ..Imported::default() });
    assert!(decoded(&exported(&store).await).unwrap().2 == items);
    assert_eq!(store.caller_secret().unwrap(), source.caller_secret().unwrap());
    assert_eq!(store.key_counts().await.unwrap(), source.key_counts().await.unwrap());
    assert_eq!(import(&store, &header, items, None).await.unwrap(), Imported { same: 721, ..Imported::default() });
}

async fn an_import_replaces_nothing(backend: &Backend) {
    let ((_backend, source), store) = (filled(2).await, backend.open().await);
    let (header, _, items) = decoded(&exported(&source).await).unwrap();
    let (own, secret) = (claim("articles", "own"), store.caller_secret().unwrap());
    store.swap(key(0), None, Some(&own)).await.unwrap();
    assert!(matches!(import(&store, &header, items.clone(), None).await, Err(ImportError::OtherSecret)));
    assert_eq!(store.get(key(1)).await.unwrap(), None);

    let imported = import(&store, &header, items, Some(WhichSecret::Store)).await.unwrap();
    assert_eq!((imported.added, imported.differences), (12, vec![format!("key {}", key(0))]));
    assert_eq!((store.get(key(0)).await.unwrap(), store.caller_secret().unwrap()), (Some(own), secret));
    import(&store, &header, Vec::new(), Some(WhichSecret::Export)).await.unwrap();
    assert_eq!(store.caller_secret().unwrap(), header.caller_secret());
}

/// In parts, as the command does it.
async fn import_all(store: &SharedStore, export: &[u8]) -> Imported {
    let ((header, _, items), mut imported) = (decoded(export).unwrap(), Imported::default());
    for part in items.chunks(4) {
        imported.merge(import(store, &header, part.to_vec(), None).await.unwrap());
    }
    imported
}

/// Ends every attempt with `outcome` until nothing is due, and returns what was taken, as in `a7`.
async fn deliver(store: &SharedStore, outcome: DeliveryOutcome) -> Vec<String> {
    let (hour, none, mut taken) = (Duration::from_hours(1), Duration::ZERO, Vec::new());
    let schedule = DeliverySchedule { delay: none, give_up_after: hour, settle: none, retention: hour };
    while let Some(event) = store.take_due("hooks", 1, &[]).await.unwrap().pop() {
        let (lease, attempt, outcome) = (store.lease_id(), event.attempts, outcome.clone());
        let report = EventChange::Report { lease, attempt, outcome, schedule };
        store.change_event(event.id, report).await.unwrap().unwrap();
        taken.push(format!("{}{}", event.entry.unwrap().name, event.revision.unwrap()));
    }
    taken
}

async fn queue_all(store: &SharedStore, events: &[(&str, i128)]) {
    for (entry, revision) in events {
        queue(store, incoming(entry, *revision)).await;
    }
}

async fn every_event_joins_a_store_that_has_its_own(backend: &Backend) {
    let source_backend = Backend::sled().await;
    let (source, store) = (source_backend.open().await, backend.open().await);
    queue(&source, incoming("delivered", 1)).await;
    deliver(&source, DeliveryOutcome::Delivered).await;
    queue(&source, incoming("dead", 1)).await;
    deliver(&source, DeliveryOutcome::Rejected("400".into())).await;
    queue_all(&source, &[("a", 5), ("b", 1), ("a", 6), ("b", 2), ("a", 8)]).await;
    queue_all(&store, &[("own", 1), ("own", 2), ("a", 3)]).await;

    let export = exported(&source).await;
    let first = import_all(&store, &export).await;
    assert_eq!((first.same, first.different), (1, 0), "the mark of `a` was raised by its events");
    let InboxCounts { queued, delivered, dead, .. } = store.inbox_counts().await.unwrap();
    assert_eq!((queued, delivered, dead), (8, 1, 1));
    assert!(matches!(store.admit(incoming("a", 7), payload()).await.unwrap(), Admission::Stale { .. }));
    let again = Imported { same: first.added + first.same, ..Imported::default() };
    assert_eq!(import_all(&store, &export).await, again);

    let mut taken = deliver(&store, DeliveryOutcome::Delivered).await;
    taken.sort_by_key(|event| event.as_bytes()[0]);
    assert_eq!(taken, ["a3", "a5", "a6", "a8", "b1", "b2", "own1", "own2"]);
    assert_eq!(import_all(&store, &export).await, again);
    assert_eq!(import_all(&store, &exported(&source).await).await, again);
}

async fn an_imported_event_does_not_undo_a_newer_one(backend: &Backend) {
    let source_backend = Backend::sled().await;
    let (source, store) = (source_backend.open().await, backend.open().await);
    let dropped = queue(&source, incoming("gone", 1)).await;
    source.change_event(dropped, EventChange::Drop).await.unwrap().unwrap();
    queue_all(&source, &[("a", 5), ("b", 1), ("removed", 4)]).await;
    queue(&store, incoming("a", 9)).await;
    queue(&store, IncomingEvent { is_removal: true, ..incoming("removed", 4) }).await;

    assert_eq!(import_all(&store, &exported(&source).await).await.different, 0);
    assert_eq!(deliver(&store, DeliveryOutcome::Delivered).await.len(), 3);
    let dead = EventFilter { state: Some(EventState::Dead), limit: 9, ..EventFilter::default() };
    let mut dead = store.events(&dead).await.unwrap();
    dead.sort_by_key(|event| event.entry.clone().unwrap().name);
    assert!(dead.pop().unwrap().last_failure.unwrap().contains("been removed"));
    let dead = dead.remove(0);
    assert!(dead.last_failure.unwrap().contains("moved on to revision 9"));
    store.change_event(dead.id, EventChange::Redeliver { force: true }).await.unwrap().unwrap();
    assert_eq!(deliver(&store, DeliveryOutcome::Delivered).await, ["a5"]);
}

async fn imported_events_are_placed_by_their_time_where_revisions_started_over(backend: &Backend) {
    let at = |entry, revision, second| {
        let occurred_at = format!("2026-01-01T00:00:{second:02}Z").parse().ok();
        IncomingEvent { occurred_at, ..incoming(entry, revision) }
    };
    let source_backend = Backend::sled().await;
    let (source, store) = (source_backend.open().await, backend.open().await);
    for (store, event) in
        [(&source, at("a", 9, 5)), (&store, at("a", 1, 20)), (&source, at("b", 1, 20)), (&store, at("b", 9, 5))]
    {
        queue(store, event).await;
    }
    import_all(&store, &exported(&source).await).await;
    queue(&store, at("a", 2, 30)).await;
    queue(&store, at("b", 2, 30)).await;

    let mut taken = deliver(&store, DeliveryOutcome::Delivered).await;
    taken.sort_by_key(|event| event.as_bytes()[0]);
    assert_eq!(taken, ["a1", "a2", "b9", "b1", "b2"]);
}

async fn an_event_is_not_taken_for_another_with_its_id_time_and_body(backend: &Backend) {
    let store = backend.open().await;
    let own = store.event(queue(&store, incoming("a", 1)).await).await.unwrap().unwrap();
    let revision = "2".parse().ok();
    let newer = InboxEvent { revision, mark: revision, ..own.clone() };

    assert_eq!(events::add_events(&store, &[(own, payload()), (newer, payload())]).await.unwrap(), 1);
    assert_eq!(deliver(&store, DeliveryOutcome::Delivered).await, ["a1", "a2"]);
}

/// The event has the id 2 in both of the first two stores.
async fn an_event_that_was_imported_can_be_exported_again(backend: &Backend) {
    let (first_backend, last_backend) = (Backend::sled().await, Backend::sled().await);
    let (first, second, last) = (first_backend.open().await, backend.open().await, last_backend.open().await);
    let dropped = queue(&first, IncomingEvent { entry: None, ..incoming("gone", 1) }).await;
    first.change_event(dropped, EventChange::Drop).await.unwrap().unwrap();
    queue(&first, incoming("a", 1)).await;
    queue(&second, incoming("b", 1)).await;
    queue(&last, incoming("c", 1)).await;

    import_all(&second, &exported(&first).await).await;
    import_all(&last, &exported(&second).await).await;
    assert_eq!(last.inbox_counts().await.unwrap().queued, 3);
}

#[tokio::test]
async fn every_cut_and_every_changed_byte_is_noticed() {
    let (_backend, store) = filled(1).await;
    let whole = exported(&store).await;
    let header_end = whole.iter().position(|&byte| byte == b'\n').unwrap();
    for position in (0..whole.len() - 1).step_by(3).chain([whole.len() - 2]) {
        let error = decoded(&whole[..position]).err();
        assert!(
            matches!(error, Some(InvalidExport::CutOff(_))) || (position < header_end && error.is_some()),
            "cut at {position}"
        );
        let mut changed = whole.clone();
        changed[position] ^= 1;
        assert!(decoded(&changed).is_err(), "changed at {position}");
    }
    assert!(matches!(decoded(&whole.repeat(2)), Err(InvalidExport::Line(..))));

    let text = String::from_utf8(whole).unwrap();
    assert!(decoded(format!("\u{feff}{}", text.replace('\n', "\r\n").trim_end()).as_bytes()).is_ok());
    let newer = text.replacen("\"oncegate_export\":1", "\"oncegate_export\":2", 1);
    assert_eq!(decoded(newer.as_bytes()).err(), Some(InvalidExport::NewerFormat(2)));
    assert_eq!(decoded(&[0x1f; 10_000]).err(), Some(InvalidExport::NotAnExport));
}

#[tokio::test]
async fn an_export_that_fails_on_the_way_says_why() {
    let (_backend, store) = filled(1).await;
    let mut chunks = export(store.clone()).await.unwrap();
    futures_util::FutureExt::now_or_never(store.close());
    while store.meta("").await.is_ok() {
        std::thread::yield_now();
    }
    let error = decoded(&chunks.recv().await.unwrap()).err();
    assert_eq!(error, Some(InvalidExport::Failed("the store is closed".into())));
}
