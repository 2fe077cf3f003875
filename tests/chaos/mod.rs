//! Clients that hang up and retry, a CMS that fails in every way, and a gate that is killed. The CMS's record judges.
//!
//! `CHAOS_KEYS` and `CHAOS_KILLS` size a run. `CHAOS_SEED` fixes the faults that each key meets and how far the run
//! is at each kill; how they interleave is up to the machine.

mod clients;
mod cms;

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::{StreamExt, stream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use self::clients::{Clients, Heard};
use self::cms::UnrulyCms;
use crate::support::{Gate, articles_with, setting};

const TIMEOUT: Duration = Duration::from_secs(2);
const SETTLE: Duration = Duration::from_secs(1);
/// This is longer than `TIMEOUT` and `SETTLE` together.
const STALL: Duration = Duration::from_secs(5);
const KEYS_BETWEEN_STALLS: u64 = 10_000;
/// Most of them are waiting to retry.
const KEYS_AT_ONCE: usize = 4096;

#[tokio::test]
async fn records_that_show_within_settle_are_created_exactly_once() {
    let tally = run("resend", SETTLE.mul_f32(0.9), false).await;
    assert!(tally.acknowledged * 100 >= tally.keys * 99, "too few successes: {tally:?}");
    assert!(tally.resolved * 100 >= tally.lost_answers * 99, "too much is left to an operator: {tally:?}");
}

/// Here a write that the CMS never applied must wait for an operator, and so must one that a kill kept from being sent.
#[tokio::test]
async fn records_that_show_later_than_settle_are_not_created_twice_under_hold() {
    let tally = run("hold", SETTLE * 3, false).await;
    assert!(tally.acknowledged * 100 >= tally.keys * 60, "too few successes: {tally:?}");
}

#[tokio::test]
async fn records_that_the_lookup_never_shows_are_not_created_twice() {
    let tally = run("resend", SETTLE * 3, true).await;
    assert!(tally.acknowledged * 100 >= tally.keys * 50, "too few successes: {tally:?}");
}

#[derive(Debug, Default)]
struct Tally {
    keys: usize,
    acknowledged: usize,
    /// Keys whose outcome was unknown at some time.
    lost_answers: usize,
    /// Those of them that ended in a success.
    resolved: usize,
    duplicates: usize,
    wrong_urls: usize,
    lost_acknowledgements: usize,
    /// Keys that are left to an operator although the CMS has their record.
    overlooked: usize,
}

/// `latest` is how long a record may take to show.
async fn run(on_absent: &str, latest: Duration, is_blind: bool) -> Tally {
    let (keys, kills) = (setting("CHAOS_KEYS", 250), setting("CHAOS_KILLS", 3));
    let (seed, started) = (setting("CHAOS_SEED", 1), Instant::now());
    let cms = UnrulyCms::start(seed, latest, started, is_blind);
    let mut gate = Gate::to(cms.url()).config(config(on_absent)).start().await;
    // A short run may be of a debug build on a busy machine, where a long queue would use up `upstream.timeout`.
    let at_once = (keys as usize / 100).clamp(6, 128);
    let clients = Arc::new(Clients::new(gate.address(), at_once, started, latest));

    let (mut rng, room, mut publishers) =
        (Rng::with_seed(seed), Arc::new(Semaphore::new(KEYS_AT_ONCE)), JoinSet::new());
    let mut kill_at: Vec<u64> = (0..kills).map(|kill| (kill * keys + rng.u64(..keys)) / kills).rev().collect();
    for key in 0..keys {
        let (place, own, rng) = (room.clone().acquire_owned().await, clients.clone(), rng.fork());
        clients.have_room().await;
        publishers.spawn(async move {
            let _place = place;
            (key, own.publish(key, rng).await)
        });
        tokio::task::yield_now().await;
        while kill_at.pop_if(|at| *at == key).is_some() {
            // An audit that is still open does not survive a kill, which is a limit of the promise.
            if is_blind {
                gate.metric_reaches("oncegate_lookup_blind", &[], 1.0).await;
            }
            clients.restart(&mut gate).await;
        }
        if key % keys.min(KEYS_BETWEEN_STALLS) == keys.min(KEYS_BETWEEN_STALLS) / 2 {
            cms.stall(STALL);
        }
    }
    let heard = publishers.join_all().await;

    // From here on, only the store can know the answers.
    cms.refuse_lookups();
    clients.restart(&mut gate).await;
    let repeats = stream::iter(&heard).map(async |(key, heard)| match heard.urls.is_empty() {
        true => None,
        false => clients.replayed_url(*key).await,
    });
    let replayed: Vec<_> = repeats.buffered(at_once).collect().await;

    let mut tally = Tally::default();
    heard.iter().zip(replayed).for_each(|((key, heard), replayed)| tally.count(&cms, *key, heard, replayed));
    println!("on_absent: {on_absent}, seed {seed}, {kills} kills, {:.0?}: {tally:?}", started.elapsed());
    let overlooked = if is_blind { 0 } else { tally.overlooked };
    let faults = (tally.duplicates, tally.wrong_urls, tally.lost_acknowledgements, overlooked);
    assert_eq!(faults, (0, 0, 0, 0), "{tally:?}");
    assert!(tally.lost_answers * 100 >= tally.keys * 5, "the run was too calm to show anything: {tally:?}");
    tally
}

impl Tally {
    fn count(&mut self, cms: &UnrulyCms, key: u64, heard: &Heard, replayed: Option<String>) {
        let (urls, is_acknowledged) = (cms.urls(key), !heard.urls.is_empty());
        let was_lost = heard.was_unknown || cms.lost_an_answer(key);
        self.keys += 1;
        self.acknowledged += usize::from(is_acknowledged);
        self.lost_answers += usize::from(was_lost);
        self.resolved += usize::from(was_lost && is_acknowledged);
        self.duplicates += urls.len().saturating_sub(1);
        self.wrong_urls += heard.urls.iter().chain(&replayed).filter(|url| Some(*url) != urls.first()).count();
        self.lost_acknowledgements += usize::from(is_acknowledged && replayed.is_none());
        self.overlooked += usize::from(heard.is_held && !urls.is_empty());
    }
}

/// Without a look before the create, the store alone stands between a retry and a duplicate.
fn config(on_absent: &str) -> String {
    let routes = articles_with(&format!(
        r#"wait: 500ms, lookup: {{ get: "/articles?alias={{alias}}", match: {{ alias: "{{alias}}" }},
           before_create: false, settle: {SETTLE:?}, on_absent: {on_absent} }}"#
    ));
    format!("upstream: {{ url: \"${{UPSTREAM}}\", timeout: {TIMEOUT:?} }}\nlog: {{ requests: false }}\n{routes}")
}
