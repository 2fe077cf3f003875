//! 25 revisions of each entry, out of order, a fifth of them sent twice. `STORM_ENTRIES` sizes a run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;

use super::*;
use crate::support::setting;

const REVISIONS: u64 = 25;
const SENDERS: usize = 32;

/// An entry and a revision.
type Event = (u64, u64);

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn with_kills_and_a_failing_handler_nothing_is_lost_or_goes_backwards() {
    storm(5, true).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn without_faults_exactly_the_accepted_events_are_delivered_once() {
    let (accepted, mut handled) = storm(0, false).await;
    handled.sort_unstable();
    assert_eq!(handled, Vec::from_iter(accepted));
}

/// Returns the events that were answered 202, and those that the handler took.
async fn storm(kills: usize, handler_fails: bool) -> (BTreeSet<Event>, Vec<Event>) {
    let handled = Arc::new(Mutex::new(Vec::new()));
    let (record, mut dice) = (handled.clone(), fastrand::Rng::with_seed(7));
    let handler = Server::answering(move |request| {
        if handler_fails && dice.u8(..3) == 0 {
            return Reply::status(500);
        }
        record.lock().unwrap().push(event_in(request));
        Reply::status(200)
    });
    let mut gate = Gate::to(handler.url()).config(hooks("", "settle: 3s")).start().await;
    let (sends, next, address) = (sends(), AtomicUsize::new(0), Mutex::new(gate.address()));
    let accepted = Mutex::new(BTreeSet::new());

    let sender = async || {
        while let Some(&(entry, revision)) = sends.get(next.fetch_add(1, SeqCst)) {
            let response = crate::support::eventually_some("an answer", async || {
                let address = *address.lock().unwrap();
                publish(&entry.to_string(), revision).try_send(address).await.ok().filter(|answer| answer.status != 503)
            });
            if verdict(&response.await) == "queued" {
                assert!(accepted.lock().unwrap().insert((entry, revision)), "{entry} {revision} was queued twice");
            }
        }
    };
    let killer = async {
        for kill in 1..=kills {
            while next.load(SeqCst) < sends.len() * kill / (kills + 1) {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            // Senders find nobody at port 0, so none of them reaches whoever gets the old port.
            address.lock().unwrap().set_port(0);
            gate.restart().await;
            *address.lock().unwrap() = gate.address();
        }
    };
    tokio::join!(join_all((0..SENDERS).map(|_| sender())), killer);
    // Patience is renewed with each step, since a loaded machine may need minutes in all.
    let queued = async || gate.metric("oncegate_inbox_events", &[("state", "queued")]).await;
    while let left @ 1.0.. = queued().await {
        eventually("the queue to shrink", async || queued().await <= (left - 20.0).max(0.0)).await;
    }

    let (accepted, handled) = (accepted.into_inner().unwrap(), handled.lock().unwrap().clone());
    let lost: Vec<_> = accepted.difference(&handled.iter().copied().collect()).copied().collect();
    assert_eq!(lost, []);
    println!("{} of {} events were accepted", accepted.len(), entries() * REVISIONS);
    assert!(accepted.len() as u64 * 10 > entries() * REVISIONS * 3, "only {} events were accepted", accepted.len());
    let mut latest = BTreeMap::new();
    for (entry, revision) in handler.received().iter().map(event_in) {
        assert!(latest.insert(entry, revision) <= Some(revision), "entry {entry} went back to {revision}");
    }
    let newest: BTreeMap<_, _> = (0..entries()).map(|entry| (entry, REVISIONS)).collect();
    assert_eq!(BTreeMap::from_iter(handled.iter().copied()), newest);
    (accepted, handled)
}

/// A full shuffle makes most events stale, so every other entry is only jostled, and keeps the queue busy.
fn sends() -> Vec<Event> {
    let mut dice = fastrand::Rng::with_seed(5);
    let mut sends: Vec<_> =
        (0..entries()).flat_map(|entry| (1..=REVISIONS).map(move |revision| (entry, revision))).collect();
    dice.shuffle(&mut sends);
    sends.extend_from_within(..sends.len() / 5);
    sends.sort_by_cached_key(|&(entry, revision)| match entry % 2 {
        0 => dice.u64(..REVISIONS * 100),
        _ => revision * 100 + dice.u64(..250),
    });
    sends
}

fn entries() -> u64 {
    setting("STORM_ENTRIES", 40)
}

fn event_in(request: &Received) -> Event {
    let body = request.json();
    (body["entryId"].as_str().unwrap().parse().unwrap(), body["revision"].as_u64().unwrap())
}
