//! Clients that hang up and retry, a CMS that fails in every way, and a gate that is killed. The CMS's record judges.
//!
//! `CHAOS_KEYS` and `CHAOS_KILLS` size a run. `CHAOS_SEED` fixes the faults that each key meets and how far the run
//! is at each kill; how they interleave is up to the machine.

mod clients;
mod cms;
mod tally;
mod work;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::{StreamExt, stream};
use tokio::task::JoinSet;

use self::clients::{Clients, Heard};
use self::cms::UnrulyCms;
use self::tally::Tally;
use self::work::Kind;
use crate::support::{Gate, setting};

const TIMEOUT: Duration = Duration::from_secs(2);
const SETTLE: Duration = Duration::from_secs(1);
/// This is longer than `TIMEOUT` and `SETTLE` together.
const STALL: Duration = Duration::from_secs(5);
const KEYS_BETWEEN_STALLS: u64 = 10_000;
const KEYS_BETWEEN_REPORTS: u64 = 50_000;
/// Most of them are waiting to retry.
const GROUPS_AT_ONCE: usize = 4096;
const FAULTS_SHOWN: usize = 10;

#[tokio::test]
async fn records_that_show_within_settle_are_created_exactly_once() {
    for (kind, tally) in run("resend", SETTLE.mul_f32(0.9), false).await {
        let Tally { keys, acknowledged, lost_answers, resolved, unmarked, .. } = tally;
        assert!(acknowledged * 100 >= (keys - unmarked) * 99, "{kind:?} has too few successes");
        assert!(resolved * 100 >= (lost_answers - unmarked) * 99, "{kind:?} leaves too much to an operator");
    }
}

/// Here a write that the CMS never applied must wait for an operator, and so must one that a kill kept from being sent.
#[tokio::test]
async fn records_that_show_later_than_settle_are_not_created_twice_under_hold() {
    let tallies = run("hold", SETTLE * 3, false).await;
    assert!(percent(&tallies, |tally| tally.acknowledged) >= 60, "too few successes");
}

#[tokio::test]
async fn records_that_the_lookup_never_shows_are_not_created_twice() {
    let tallies = run("resend", SETTLE * 3, true).await;
    assert!(percent(&tallies, |tally| tally.acknowledged) >= 40, "too few successes");
}

type Tallies = BTreeMap<Kind, Tally>;

/// `latest` is how long a record may take to show.
async fn run(on_absent: &str, latest: Duration, is_blind: bool) -> Tallies {
    let (keys, kills) = (setting("CHAOS_KEYS", 250), setting("CHAOS_KILLS", 3));
    let (seed, started) = (setting("CHAOS_SEED", 1), Instant::now());
    let cms = UnrulyCms::start(seed, latest, started, is_blind);
    let mut gate = Gate::to(cms.url()).config(config(on_absent)).start().await;
    // A short run may be of a debug build on a busy machine, where a long queue would use up `upstream.timeout`.
    let at_once = (keys as usize / 100).clamp(6, 128);
    let clients = Arc::new(Clients::new(gate.address(), at_once, started, latest));

    let (mut rng, mut publishers, mut heard) = (Rng::with_seed(seed), JoinSet::new(), Vec::new());
    let mut kill_at: Vec<u64> = (0..kills).map(|kill| (kill * keys + rng.u64(..keys)) / kills).rev().collect();
    let (stall_period, mut downtime) = (keys.min(KEYS_BETWEEN_STALLS), Duration::ZERO);
    for group in work::groups(keys) {
        if publishers.len() == GROUPS_AT_ONCE {
            heard.extend(publishers.join_next().await.unwrap().unwrap());
        }
        clients.have_room().await;
        let (own, own_group, rng) = (clients.clone(), group.clone(), rng.fork());
        publishers.spawn(async move { own_group.clone().zip(own.publish(own_group, rng).await) });
        tokio::task::yield_now().await;
        // An audit that is still open does not survive a kill, which is a limit of the promise. So the kills of a blind
        // run wait for the verdict on both routes, which takes some records of each.
        while kill_at.pop_if(|at| *at < group.end && (!is_blind || group.end > keys / 3)).is_some() {
            if is_blind {
                gate.metric_reaches("oncegate_lookup_blind", &[], 2.0).await;
            }
            let killed_at = Instant::now();
            clients.restart(&mut gate).await;
            downtime += killed_at.elapsed();
        }
        for key in group {
            if key % stall_period == stall_period / 2 {
                cms.stall(STALL);
            }
            if key > 0 && key % KEYS_BETWEEN_REPORTS == 0 {
                println!("{key} keys after {:.0?}, of which restarts took {downtime:.0?}", started.elapsed());
            }
        }
    }
    heard.extend(publishers.join_all().await.into_iter().flatten());

    // From here on, only the store can know the answers.
    cms.refuse_lookups();
    clients.restart(&mut gate).await;
    let tallies = judge(&cms, &clients, &heard, at_once).await;
    println!("on_absent: {on_absent}, seed {seed}, {keys} keys, {kills} kills, {:.0?}", started.elapsed());
    tallies.iter().for_each(|(kind, tally)| println!("{kind:?}: {tally:?}"));
    assert_eq!(tallies.values().map(Tally::faults).sum::<usize>(), 0, "the tallies above have faults");
    let is_rough = percent(&tallies, |tally| tally.lost_answers) >= 5 && tallies.values().all(|it| it.lost_answers > 0);
    assert!(is_rough, "the run was too calm to show anything");
    tallies
}

/// Repeats each acknowledged key once more, alone, and counts every key.
async fn judge(cms: &UnrulyCms, clients: &Clients, heard: &[(u64, Heard)], at_once: usize) -> Tallies {
    let repeat = async |(key, heard): &(u64, Heard)| match heard.urls.is_empty() {
        true => None,
        false => clients.replayed_url(*key).await,
    };
    let (mut tallies, mut repeats) = (Tallies::new(), stream::iter(heard).map(repeat).buffered(at_once));
    for (key, heard) in heard {
        let (replayed, facts) = (repeats.next().await.unwrap(), cms.facts(*key));
        let tally = tallies.entry(Kind::of(*key)).or_default();
        let faults = tally.faults();
        tally.count(&facts, heard, replayed.as_ref());
        if tally.faults() > faults && faults < FAULTS_SHOWN {
            println!("key {key}, {:?}: {facts:?}, {heard:?}, replayed {replayed:?}", Kind::of(*key));
        }
    }
    tallies
}

fn percent(tallies: &Tallies, count: impl Fn(&Tally) -> usize) -> usize {
    tallies.values().map(count).sum::<usize>() * 100 / tallies.values().map(|tally| tally.keys).sum::<usize>()
}

/// Without a look before the create, the store alone stands between a retry and a duplicate. A note's key would end
/// if its record changed, and none does. `for` selects nothing: it tells the CMS whose list it may be spoiling.
fn config(on_absent: &str) -> String {
    let routes = r#"
routes:
  - name: batch
    match: { method: POST, path: /batch }
    batch: { items: requests, answers: responses }
  - name: articles
    match: { method: POST, path: /articles }
    once:
      wait: 500ms
      lookup: { get: "/articles?alias={alias}", match: { alias: "{alias}" }, before_create: false, on_absent: ON_ABSENT }
  - name: notes
    match: { method: POST, path: "/shelves/{shelf}/notes" }
    once:
      wait: 500ms
      alias: "{fingerprint}"
      lookup:
        newest: { get: "/shelves/{path.shelf}/notes?page={page}&for={body.number}", match: { text: { text: "{body.text}" } } }
        details: { get: "/shelves/{path.shelf}/notes/{id}" }
        on_absent: ON_ABSENT
"#;
    let upstream = format!(r#"{{ url: "${{UPSTREAM}}", timeout: {TIMEOUT:?}, settle: {SETTLE:?} }}"#);
    format!("upstream: {upstream}\nlog: {{ requests: false }}{}", routes.replace("ON_ABSENT", on_absent))
}
