use std::time::Duration;

use futures_util::future::join_all;

use super::{
    Backend, on_every_store,
    samples::{claim, done, key, unknown},
};
use crate::{
    ledger::{Key, KeyRecord, LeaseId, StateName, Timestamp},
    store::{KeyCounts, KeyFilter, SharedStore, record},
};

on_every_store!(
    a_swap_needs_the_current_version,
    one_of_many_simultaneous_claims_wins,
    answers_of_any_size_and_content_come_back_whole,
    a_listing_has_no_answers_and_a_page_of_whole_records_has_few,
    any_text_can_be_an_alias,
    listings_filter_and_page_in_key_order,
    only_keys_past_their_expiry_are_expired,
    counts_follow_every_change,
    metadata_is_read_and_removed_by_its_whole_name,
    everything_outlives_the_gate_but_its_lease,
);

async fn insert(store: &SharedStore, key: Key, record: &KeyRecord) {
    assert!(store.swap(key, None, Some(record)).await.unwrap());
}

async fn listed(store: &SharedStore, filter: KeyFilter) -> Vec<Key> {
    store.list(&filter).await.unwrap().into_iter().map(|(key, _)| key).collect()
}

fn all() -> KeyFilter {
    KeyFilter { limit: 10_000, ..KeyFilter::default() }
}

async fn a_swap_needs_the_current_version(backend: &Backend) {
    let store = backend.open().await;
    let (first, rival) = (claim("articles", "a"), claim("articles", "a"));
    let finished = done(&first, "{}");
    assert_eq!(store.get(key(1)).await.unwrap(), None);
    assert!(store.swap(key(1), None, None).await.unwrap());
    assert!(!store.swap(key(1), Some(first.version), Some(&finished)).await.unwrap());
    insert(&store, key(1), &first).await;
    assert!(!store.swap(key(1), None, None).await.unwrap());
    assert!(!store.swap(key(1), None, Some(&rival)).await.unwrap());
    assert!(!store.swap(key(1), Some(rival.version), Some(&finished)).await.unwrap());
    assert_eq!(store.get(key(1)).await.unwrap().as_ref(), Some(&first));
    assert!(store.swap(key(1), Some(first.version), Some(&finished)).await.unwrap());
    assert!(!store.swap(key(1), Some(first.version), None).await.unwrap());
    assert_eq!(store.get(key(1)).await.unwrap().as_ref(), Some(&finished));
    assert!(store.swap(key(1), Some(finished.version), None).await.unwrap());
    assert_eq!(store.get(key(1)).await.unwrap(), None);
}

async fn one_of_many_simultaneous_claims_wins(backend: &Backend) {
    let store = backend.open().await;
    let claims: Vec<_> = (0..100).map(|_| claim("articles", "a")).collect();
    let outcomes = join_all(claims.iter().map(|claim| store.swap(key(1), None, Some(claim)))).await;
    let winners: Vec<_> = claims.into_iter().zip(outcomes).filter(|(_, won)| *won.as_ref().unwrap()).collect();
    assert_eq!(winners.len(), 1);
    assert_eq!(store.get(key(1)).await.unwrap().unwrap(), winners[0].0);
    assert_eq!(store.key_counts().await.unwrap().in_flight, 1);
}

async fn answers_of_any_size_and_content_come_back_whole(backend: &Backend) {
    let store = backend.open().await;
    let mut version = None;
    for size in [0, 1, 31_000, 32 * 1024, 1 << 20, 70_000, 3] {
        let record = done(&claim("articles", "a"), (0..size).map(|_| fastrand::u8(..)).collect::<Vec<_>>());
        assert!(store.swap(key(1), version, Some(&record)).await.unwrap());
        assert!(store.get(key(1)).await.unwrap().as_ref() == Some(&record), "{size} bytes");
        assert!(store.whole_records(None, 9, 1).await.unwrap() == [(key(1), record.clone())], "{size} bytes");
        version = Some(record.version);
    }
}

/// Text that stays large in a store that compresses it.
fn noise(length: usize) -> String {
    (0..length).map(|_| fastrand::alphanumeric()).collect()
}

async fn a_listing_has_no_answers_and_a_page_of_whole_records_has_few(backend: &Backend) {
    let (store, mut listing) = (backend.open().await, Vec::new());
    for (number, (alias, answer)) in (0..).zip([(1, 10), (1, 200_000), (60_000, 200_000), (1, 200_000), (1, 10)]) {
        let record = done(&claim("articles", &noise(alias)), noise(answer));
        insert(&store, key(number), &record).await;
        let (json, _) = record::split(&record).unwrap();
        listing.push((key(number), serde_json::from_str::<KeyRecord>(&json).unwrap()));
    }
    assert!(store.list(&all()).await.unwrap() == listing);

    for (after, limit, expected) in [(None, 9, 0..3), (None, 2, 0..2), (Some(2), 9, 3..5), (Some(4), 9, 0..0)] {
        let page = store.whole_records(after.map(key), limit, 300_000).await.unwrap();
        assert!(page.into_iter().map(|(key, _)| key).eq(expected.map(key)), "after {after:?}, limit {limit}");
    }
}

async fn any_text_can_be_an_alias(backend: &Backend) {
    let store = backend.open().await;
    let long = noise(20_000);
    for (number, alias) in (0..).zip(["nul\0byte", "nul\u{fffd}byte", "'; --", "100%_\\", "Größe 記事", &long]) {
        let record = done(&claim("articles", alias), "{}");
        insert(&store, key(number), &record).await;
        assert_eq!(store.get(key(number)).await.unwrap(), Some(record));
        assert_eq!(listed(&store, KeyFilter { alias: Some(alias.into()), ..all() }).await, [key(number)]);
    }
    assert_eq!(listed(&store, KeyFilter { alias: Some("GRÖßE 記事".into()), ..all() }).await, [key(4)]);
}

async fn listings_filter_and_page_in_key_order(backend: &Backend) {
    let store = &backend.open().await;
    join_all((0..900).rev().map(|number| async move {
        let claim = claim(["posts", "pages"][number as usize % 2], &format!("Alias-{number}"));
        let states = [done(&claim, "{}"), unknown(&claim, Timestamp(5)), claim];
        insert(store, key(number), &states[number as usize % 3]).await;
    }))
    .await;
    let keys = |first, step| (first..900).step_by(step).map(key).collect::<Vec<_>>();
    assert_eq!(listed(store, all()).await, keys(0, 1));
    for (first, state) in [(0, StateName::Done), (1, StateName::Unknown), (2, StateName::InFlight)] {
        assert_eq!(listed(store, KeyFilter { state: Some(state), ..all() }).await, keys(first, 3));
        let page = KeyFilter { state: Some(state), after: Some(key(first)), limit: 2, ..all() };
        assert_eq!(listed(store, page).await, [key(first + 3), key(first + 6)]);
    }
    let unknown_pages = KeyFilter { state: Some(StateName::Unknown), route: Some("pages".into()), ..all() };
    assert_eq!(listed(store, unknown_pages).await, keys(1, 6));
    assert_eq!(listed(store, KeyFilter { alias: Some("aLIAS-899".into()), limit: 1, ..all() }).await, [key(899)]);
    assert_eq!(listed(store, KeyFilter { after: Some(key(899)), ..all() }).await, []);
    assert_eq!(listed(store, KeyFilter { limit: 0, ..all() }).await, []);
}

async fn only_keys_past_their_expiry_are_expired(backend: &Backend) {
    let store = backend.open().await;
    let expiring = |expires_at| KeyRecord { expires_at, ..done(&claim("articles", "a"), "{}") };
    let (past, future) = (Some(Timestamp(store.now().0 - 5_000)), Some(store.now() + Duration::from_secs(3600)));
    let records =
        [expiring(None), expiring(past), expiring(future), expiring(past), expiring(Some(Timestamp(i64::MAX)))];
    for (number, record) in (0..).zip(&records) {
        insert(&store, key(number), record).await;
    }
    let mut expired = store.expired(10).await.unwrap();
    expired.sort();
    assert_eq!(expired, [key(1), key(3)]);
    assert_eq!(store.expired(1).await.unwrap().len(), 1);
    assert_eq!(store.get(key(1)).await.unwrap().as_ref(), Some(&records[1]));
    assert!(store.swap(key(1), Some(records[1].version), None).await.unwrap());
    assert!(store.swap(key(3), Some(records[3].version), Some(&expiring(future))).await.unwrap());
    assert_eq!(store.expired(10).await.unwrap(), []);
}

async fn counts_follow_every_change(backend: &Backend) {
    let store = backend.open().await;
    let (post, page, other) = (claim("posts", "a"), claim("pages", "b"), claim("posts", "c"));
    let (old, new) = (unknown(&page, Timestamp(3_000)), unknown(&other, Timestamp(4_000)));
    for (number, record) in (0..).zip([&post, &old, &new]) {
        insert(&store, key(number), record).await;
    }
    let by_route = [("pages".into(), 1), ("posts".into(), 2)].into();
    let expected = KeyCounts { in_flight: 1, done: 0, unknown: 2, oldest_unknown: Some(Timestamp(3_000)), by_route };
    assert_eq!(store.key_counts().await.unwrap(), expected);

    assert!(store.swap(key(0), Some(post.version), Some(&done(&post, "{}"))).await.unwrap());
    assert!(store.swap(key(1), Some(old.version), None).await.unwrap());
    let by_route = [("posts".into(), 2)].into();
    let expected = KeyCounts { in_flight: 0, done: 1, unknown: 1, oldest_unknown: Some(Timestamp(4_000)), by_route };
    assert_eq!(store.key_counts().await.unwrap(), expected);
}

async fn metadata_is_read_and_removed_by_its_whole_name(backend: &Backend) {
    let store = backend.open().await;
    for name in ["recipe:a", "recipe:ab"] {
        store.set_meta(name, name).await.unwrap();
    }
    assert_eq!(store.meta("recipe:").await.unwrap(), None);
    for name in ["recipe:a", "recipe:a", "recipe:"] {
        store.remove_meta(name).await.unwrap();
    }
    let store = backend.reopen(store).await;
    assert_eq!(store.meta("recipe:a").await.unwrap(), None);
    assert_eq!(store.list_meta(None, 9).await.unwrap(), [("recipe:ab".into(), "recipe:ab".into())]);

    for name in ["owner:2", "owner:1", "updated:1"] {
        store.set_meta(name, "").await.unwrap();
    }
    let names = async |after| store.list_meta(after, 2).await.unwrap().into_iter().map(|it| it.0).collect::<Vec<_>>();
    assert_eq!(names(None).await, ["owner:1", "owner:2"]);
    assert_eq!(names(Some("owner:2")).await, ["recipe:ab", "updated:1"]);
    assert_eq!(names(Some("updated:1")).await, [""; 0]);
}

async fn everything_outlives_the_gate_but_its_lease(backend: &Backend) {
    let store = backend.open().await;
    let record = done(&claim("articles", "a"), vec![7; 100_000]);
    insert(&store, key(1), &record).await;
    assert_eq!(store.meta("recipe").await.unwrap(), None);
    store.set_meta("recipe", "old").await.unwrap();
    store.set_meta("recipe", "new\0").await.unwrap();
    let (secret, holder) = (store.caller_secret().unwrap(), store.lease_id());
    assert_ne!(secret, [0; 32]);
    assert!(store.holds_lease(holder) && store.lease_is_live(holder).await.unwrap());
    assert!(!store.lease_is_live(LeaseId([3; 8])).await.unwrap());

    let store = backend.reopen(store).await;
    assert!(store.get(key(1)).await.unwrap() == Some(record));
    assert_eq!(store.key_counts().await.unwrap().done, 1);
    assert_eq!(store.meta("recipe").await.unwrap().as_deref(), Some("new\0"));
    assert_eq!(store.caller_secret().unwrap(), secret);
    assert_ne!(store.lease_id(), holder);
    assert!(!store.holds_lease(holder) && !store.lease_is_live(holder).await.unwrap());

    store.set_caller_secret([9; 32]).await.unwrap();
    assert_eq!(store.caller_secret().unwrap(), [9; 32]);
    assert_eq!(backend.reopen(store).await.caller_secret().unwrap(), [9; 32]);
}
