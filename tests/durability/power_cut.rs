//! `kill -9` leaves the page cache whole, so only a cut of the disk itself shows whether a write was durable.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use futures_util::future::join_all;

use super::disk::Disk;
use super::{assert_remembers, gate_on, sent};
use crate::support::{Cms, article, eventually, setting};

const CLIENTS: usize = 16;

/// Each cut strikes the store that the last one left. `POWER_CUTS` says how many there are.
#[tokio::test]
#[ignore = "needs root and loop devices"]
async fn a_power_cut_loses_no_claim_that_was_sent_and_no_result_that_was_answered() {
    let (cuts, mut rng) = (setting("POWER_CUTS", 5), fastrand::Rng::with_seed(1));
    // Each cut leaves up to 1,000 keys, and the gate keeps 256 MiB free. The image is sparse, so room costs nothing.
    let (disk, cms, told) = (Disk::new(512 + 8 * cuts), Cms::start(), RefCell::new(HashMap::new()));
    let mut gate = gate_on(&cms, &disk.path("data")).start().await;
    for cut in 0..cuts {
        let (address, is_on, earlier) = (gate.address(), Cell::new(true), cms.records().len());
        let client = async |client| {
            for alias in (0..).map(|number| format!("{cut}-{client}-{number}")).take_while(|_| is_on.get()) {
                let Ok(answer) = article(&alias).try_send(address).await else { return };
                told.borrow_mut().insert(alias, answer.assert_outcome(201, "created").url());
            }
        };
        let enough = told.borrow().len() + rng.usize(1..1000);
        let blackout = async {
            eventually("the load", async || told.borrow().len() >= enough).await;
            is_on.set(false);
            gate.kill().await;
        };
        tokio::join!(join_all((0..CLIENTS).map(client)), blackout);
        disk.cut_power();

        gate.restart().await;
        let lately = sent(&cms, earlier, &told.borrow());
        assert_remembers(&gate, &lately).await;
    }
    let all = sent(&cms, 0, &told.borrow());
    assert_remembers(&gate, &all).await;
    assert_eq!(cms.records().len(), all.len());
    println!("{cuts} power cuts: all {} sent claims and {} answered results were kept", all.len(), told.borrow().len());
}
