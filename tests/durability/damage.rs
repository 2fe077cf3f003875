//! A flipped bit or a cut-off file ends in right answers or a clear refusal, never in a forgotten key.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use tempfile::TempDir;

use super::{Sent, assert_remembers, gate_on, is_right, repeat_all, sent};
use crate::support::{Cms, Reply, article, get, setting};

struct StoreFile {
    name: PathBuf,
    content: Vec<u8>,
    /// Where its bytes are not zero. Most of sled's file is unused, and harm there would show nothing.
    used: Vec<usize>,
}

/// `DAMAGE_TRIALS` says how many, and `DAMAGE_SEED` which.
#[tokio::test]
async fn a_damaged_store_answers_rightly_or_refuses() {
    let (cms, mut rng) = (Cms::start(), Rng::with_seed(setting("DAMAGE_SEED", 1)));
    let (files, sent) = used_store(&cms).await;
    let unharmed = copy(&files);
    assert_remembers(&gate_on(&cms, unharmed.path()).start().await, &sent).await;

    let mut endings = BTreeMap::<&str, usize>::new();
    for trial in 0..setting("DAMAGE_TRIALS", 12) {
        let (data, harm) = damaged_copy(&files, trial, &mut rng);
        let gate = gate_on(&cms, data.path()).try_start().await.unwrap_or_else(|exit| panic!("{harm}: {exit:?}"));
        gate.send(get("/pages")).await.assert_status(200);
        let answers = repeat_all(&gate, &sent).await;
        let wrong = answers.iter().zip(&sent).filter(|(answer, (_, told))| !is_right(answer, told.as_deref()));
        let forgotten = wrong.clone().find(|(answer, _)| !answer.text().contains("store_unavailable"));
        assert!(forgotten.is_none(), "{harm}: {forgotten:?}");
        let ending = match wrong.count() {
            0 => "answered rightly",
            refused if refused < sent.len() => "refused some keys",
            _ => {
                assert!(gate.log().contains("is damaged") && gate.log().contains("store import"), "{harm}");
                "refused every key"
            }
        };
        assert_eq!(cms.writes().len(), sent.len(), "{harm}");
        *endings.entry(ending).or_default() += 1;
    }
    println!("damaged stores: {endings:?}");
}

/// The files of a store with done and unknown keys, which has been through a clean stop and a kill.
async fn used_store(cms: &Cms) -> (Vec<StoreFile>, Sent) {
    let (data, mut told) = (TempDir::new().unwrap(), HashMap::new());
    for run in 0..2 {
        let mut gate = gate_on(cms, data.path()).start().await;
        cms.commit_next_write_then(Reply::Close);
        for alias in (0..25).map(|number| format!("{run}-{number}")) {
            let answer = gate.send(article(&alias)).await;
            told.extend((answer.status == 201).then(|| (alias, answer.url())));
        }
        if run == 0 { gate.stop().await } else { gate.kill().await }
    }
    let mut files: Vec<_> = files_in(data.path()).into_iter().map(|path| StoreFile::read(data.path(), &path)).collect();
    files.retain(|file| !file.used.is_empty());
    files.sort_by_key(|file| std::cmp::Reverse(file.used.len()));
    (files, sent(cms, 0, &told))
}

fn copy(files: &[StoreFile]) -> TempDir {
    let data = TempDir::new().unwrap();
    fs::create_dir(data.path().join("sled")).unwrap();
    files.iter().for_each(|file| fs::write(data.path().join(&file.name), &file.content).unwrap());
    data
}

fn damaged_copy(files: &[StoreFile], trial: u64, rng: &mut Rng) -> (TempDir, String) {
    let data = copy(files);
    let victim = if rng.bool() { &files[0] } else { &files[rng.usize(..files.len())] };
    let (mut content, at) = (victim.content.clone(), victim.used[rng.usize(..victim.used.len())]);
    let harm = if trial % 3 < 2 {
        let bit = rng.u8(..8);
        content[at] ^= 1 << bit;
        format!("bit {bit} of byte {at} flipped")
    } else {
        content.truncate(if rng.u8(..4) == 0 { 0 } else { at });
        format!("cut to {} bytes", content.len())
    };
    fs::write(data.path().join(&victim.name), content).unwrap();
    (data, format!("trial {trial}, {}, {harm}", victim.name.display()))
}

impl StoreFile {
    fn read(data: &Path, path: &Path) -> Self {
        let content = fs::read(path).unwrap();
        let used = (0..content.len()).filter(|&at| content[at] != 0).collect();
        Self { name: path.strip_prefix(data).unwrap().to_owned(), content, used }
    }
}

fn files_in(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_in(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}
