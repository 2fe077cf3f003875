//! One lost block costs few keys, even after a gate has tried to start on the store.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use fastrand::Rng;
use futures_util::{StreamExt, stream};
use tempfile::TempDir;
use tokio::process::Command;

use super::{gate_on, is_right, repeat_all, sent};
use crate::support::{Cms, article, oncegate, run, setting};

const BLOCK: usize = 4096;

/// `SALVAGE_KEYS`, `SALVAGE_TRIALS` and `DAMAGE_SEED` size the run. The first trial takes the file's first block.
#[tokio::test]
async fn a_zeroed_block_in_a_store_that_was_never_restarted_costs_under_one_key_in_twenty() {
    let (cms, original, mut rng) = (Cms::start(), TempDir::new().unwrap(), Rng::with_seed(setting("DAMAGE_SEED", 1)));
    let mut gate = gate_on(&cms, original.path()).start().await;
    let create = async |alias: String| (alias.clone(), gate.send(article(&alias)).await.url());
    let creates = stream::iter(0..setting("SALVAGE_KEYS", 300)).map(|number| create(number.to_string()));
    let told: HashMap<_, _> = creates.buffer_unordered(8).collect().await;
    gate.kill().await;
    let sent = sent(&cms, 0, &told);
    let log = std::fs::read(original.path().join("sled/db")).unwrap();
    let used: Vec<_> = (0..).zip(log.chunks(BLOCK)).filter(|(_, block)| block.iter().any(|&byte| byte != 0)).collect();

    let mut trials_by_loss = BTreeMap::<usize, usize>::new();
    for trial in 0..setting("SALVAGE_TRIALS", 3) {
        let (folder, (block, _)) =
            (TempDir::new().unwrap(), used[if trial == 0 { 0 } else { rng.usize(..used.len()) }]);
        let (damaged, new) = (folder.path().join("damaged"), folder.path().join("new"));
        run(Command::new("cp").arg("-r").arg(original.path()).arg(&damaged)).await.assert_exit(0);
        let file = File::options().write(true).open(damaged.join("sled/db")).unwrap();
        file.write_all_at(&[0; BLOCK], block * BLOCK as u64).unwrap();

        gate_on(&cms, &damaged).start().await.kill().await;
        store(folder.path(), &["export", "rest", "--salvage", "--data", "damaged"]).await;
        store(folder.path(), &["import", "rest", "--data", "new"]).await;

        // A key that was lost is sent again, so each trial has a CMS of its own.
        let other_cms = Cms::start();
        let answers = repeat_all(&gate_on(&other_cms, &new).start().await, &sent).await;
        let lost = answers.iter().zip(&sent).filter(|(answer, (_, told))| !is_right(answer, told.as_deref())).count();
        assert!(lost * 20 <= sent.len(), "block {block} cost {lost} of {} keys", sent.len());
        *trials_by_loss.entry(lost).or_default() += 1;
    }
    println!("{} keys in {} blocks; trials by keys lost: {trials_by_loss:?}", sent.len(), used.len());
}

async fn store(folder: &Path, arguments: &[&str]) {
    run(oncegate(&["store"]).args(arguments).current_dir(folder)).await.assert_exit(0);
}
