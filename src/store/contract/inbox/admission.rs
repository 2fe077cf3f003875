use futures_util::future::join_all;

use super::*;
use crate::{
    inbox::Revision,
    store::contract::{Backend, on_every_store},
};

on_every_store!(
    each_digest_alone_makes_a_duplicate,
    a_duplicate_leaves_its_signature_and_not_its_id,
    a_signature_is_remembered_while_it_can_verify,
    one_of_many_simultaneous_copies_is_queued,
    simultaneous_revisions_join_the_queue_in_rising_order,
    only_a_lower_revision_is_stale,
    a_removal_without_a_revision_keeps_the_mark,
    a_full_queue_refuses_and_remembers_nothing,
    a_reset_forgets_marks_and_bodies_but_not_ids,
);

async fn each_digest_alone_makes_a_duplicate(backend: &Backend) {
    let (store, first) = (backend.open().await, incoming("a", 1));
    queue(&store, first.clone()).await;
    let store = backend.reopen(store).await;
    for repeat in [
        IncomingEvent { id_digest: first.id_digest, ..incoming("b", 2) },
        IncomingEvent { signed_digest: first.signed_digest, ..incoming("b", 2) },
        IncomingEvent { content_digest: first.content_digest, ..incoming("a", 1) },
    ] {
        assert_eq!(admit(&store, repeat).await, Admission::Duplicate);
    }
    assert_eq!(store.inbox_counts().await.unwrap().queued, 1);
}

async fn a_duplicate_leaves_its_signature_and_not_its_id(backend: &Backend) {
    let (store, first, later) = (backend.open().await, incoming("a", 1), incoming("b", 1));
    queue(&store, first.clone()).await;
    let retry = IncomingEvent { id_digest: first.id_digest, ..incoming("a", 1) };
    let captured_retry = IncomingEvent { id_digest: later.id_digest, ..retry.clone() };
    assert_eq!(admit(&store, retry).await, Admission::Duplicate);
    assert_eq!(admit(&store, captured_retry).await, Admission::Duplicate);
    queue(&store, later).await;
}

async fn a_signature_is_remembered_while_it_can_verify(backend: &Backend) {
    let store = backend.open().await;
    let brief = IncomingEvent { retention: Duration::ZERO, window: HOUR, ..removal("a") };
    queue(&store, brief.clone()).await;
    assert_eq!(admit(&store, brief).await, Admission::Duplicate);
}

async fn one_of_many_simultaneous_copies_is_queued(backend: &Backend) {
    let store = backend.open().await;
    for copy in [incoming("a", 1), IncomingEvent { entry: None, ..incoming("b", 1) }] {
        let admissions = join_all((0..30).map(|_| admit(&store, copy.clone()))).await;
        assert_eq!(admissions.iter().filter(|&&admission| admission == Admission::Duplicate).count(), 29);
    }
    assert_eq!(store.inbox_counts().await.unwrap().queued, 2);
}

async fn simultaneous_revisions_join_the_queue_in_rising_order(backend: &Backend) {
    let store = backend.open().await;
    join_all((0..40).map(|n| admit(&store, incoming("a", n ^ 2)))).await;
    let mut seen = Vec::new();
    while let Some(taken) = take(&store).await.pop() {
        seen.push(taken.revision.unwrap().to_string().parse::<u32>().unwrap());
        report(&store, &taken, DeliveryOutcome::Delivered, AT_ONCE).await.unwrap();
    }
    assert!(seen.is_sorted() && seen.last() == Some(&39), "{seen:?}");
}

async fn only_a_lower_revision_is_stale(backend: &Backend) {
    let store = backend.open().await;
    let at = |time: &str| IncomingEvent { revision: Some(time.parse().unwrap()), ..incoming("a", 0) };
    queue(&store, incoming("a", 10)).await;
    assert_eq!(admit(&store, incoming("a", 9)).await, Admission::Stale { mark: Revision::Number(10) });
    queue(&store, incoming("a", 10)).await;
    queue(&store, incoming("b", 9)).await;

    queue(&store, at("2026-01-01T00:00:00.5Z")).await;
    queue(&store, at("2025-12-31T19:00:00.500-05:00")).await;
    for earlier in ["2026-01-01T05:00:00+06:00", "2026-01-01 00:00:00"] {
        assert!(matches!(admit(&store, at(earlier)).await, Admission::Stale { .. }), "{earlier}");
    }
    queue(&store, incoming("a", 1)).await;
}

async fn a_removal_without_a_revision_keeps_the_mark(backend: &Backend) {
    let store = backend.open().await;
    queue(&store, incoming("a", 7)).await;
    queue(&store, removal("a")).await;
    assert_eq!(admit(&store, incoming("a", 6)).await, Admission::Stale { mark: Revision::Number(7) });
}

async fn a_full_queue_refuses_and_remembers_nothing(backend: &Backend) {
    let store = backend.open().await;
    for (entry, queue_limit) in [("a", QueueSize { events: 1, bytes: 1000 }), ("b", QueueSize { events: 9, bytes: 50 })]
    {
        let (first, second) =
            (IncomingEvent { queue_limit, ..incoming(entry, 1) }, IncomingEvent { queue_limit, ..incoming(entry, 2) });
        let id = queue(&store, first.clone()).await;
        assert_eq!(admit(&store, second.clone()).await, Admission::Full(QueueSize { events: 1, bytes: 100 }));
        assert_eq!(admit(&store, first).await, Admission::Duplicate);
        attempt(&store, id, DeliveryOutcome::Delivered, AT_ONCE).await;
        attempt(&store, queue(&store, second).await, rejected(), AT_ONCE).await;
    }
}

async fn a_reset_forgets_marks_and_bodies_but_not_ids(backend: &Backend) {
    let (store, old) = (backend.open().await, incoming("a", 8));
    let elsewhere = |revision| IncomingEvent { route: "other".into(), ..incoming("elsewhere", revision) };
    for incoming in [old.clone(), incoming("b", 8), incoming("c", 8), elsewhere(8)] {
        queue(&store, incoming).await;
    }
    tokio::time::sleep(Duration::from_millis(5)).await;

    assert_eq!(store.reset_marks(ROUTE, Some("a")).await.unwrap(), 1);
    queue(&store, incoming("a", 2)).await;
    assert_eq!(admit(&store, old.clone()).await, Admission::Duplicate);
    queue(&store, IncomingEvent { content_digest: old.content_digest, ..incoming("a", 8) }).await;
    assert!(matches!(admit(&store, incoming("b", 2)).await, Admission::Stale { .. }));

    assert_eq!(store.reset_marks(ROUTE, None).await.unwrap(), 3);
    queue(&store, incoming("b", 2)).await;
    assert!(matches!(admit(&store, elsewhere(2)).await, Admission::Stale { .. }));
}
