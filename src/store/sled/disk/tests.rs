use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use bytes::Bytes;
use futures_util::future::join_all;
use tempfile::tempdir;

use super::{
    database::Database,
    directory::Directory,
    manifest::{CommitPoint, Manifest},
    transaction::Batch,
    tree::CellTree,
    *,
};

async fn put(disk: &Disk, key: &[u8], value: &[u8]) {
    let (key, value) = (key.to_owned(), value.to_owned());
    disk.write(move |transaction| transaction.put(&key, &value)).await.unwrap();
}

fn entries(source: &impl Read) -> Vec<(String, String)> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    source.scan(b"", None, usize::MAX).unwrap().iter().map(|(key, value)| (text(key), text(value))).collect()
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(|file| file.unwrap()) {
        let (from, to) = (file.path(), to.join(file.file_name()));
        if from.is_dir() {
            copy(&from, &to);
        } else {
            fs::copy(from, to).unwrap();
        }
    }
}

/// A closed store with three entries, written in three batches.
async fn filled() -> tempfile::TempDir {
    let directory = tempdir().unwrap();
    let disk = Disk::open(directory.path()).await.unwrap();
    for key in [b"k1", b"k2", b"k3"] {
        put(&disk, key, b"old").await;
    }
    disk.close().await;
    directory
}

/// Writes to sled behind the store's back.
fn tamper(path: &Path, change: impl FnOnce(&sled::Tree)) {
    let database = database::open_sled(&Directory::lock(path).unwrap().sled()).unwrap();
    change(&database);
    database.flush().unwrap();
}

async fn assert_refused(path: &Path, cause: &str) {
    for _ in 0..2 {
        let Err(StoreError::Damaged(message)) = Disk::open(path).await else { panic!("not refused: {cause}") };
        assert!(message.contains(cause) && message.contains("oncegate store import"), "{message}");
    }
}

#[tokio::test]
async fn a_snapshot_shows_no_later_write() {
    let directory = filled().await;
    let disk = Disk::open(directory.path()).await.unwrap();
    let snapshot = disk.latest.get().unwrap();
    let before = entries(&*snapshot);
    put(&disk, b"k0", b"new").await;
    put(&disk, b"k1", &[b'x'; 100_000]).await;
    put(&disk, b"k9", &vec![b'x'; 2 << 20]).await;
    disk.write(|transaction| transaction.delete(b"k9")).await.unwrap();
    put(&disk, b"k1", b"new").await;
    disk.write(|transaction| transaction.delete(b"k2")).await.unwrap();
    assert_eq!(entries(&*snapshot), before);
    assert_eq!(snapshot.get(b"k1").unwrap().unwrap(), "old");
    assert_eq!(snapshot.scan(b"k", Some(b"k1"), 1).unwrap()[0].0, b"k2");
    assert_eq!(snapshot.scan(b"k", None, 1).unwrap()[0].0, b"k1");
    let now = [("k0", "new"), ("k1", "new"), ("k3", "old")].map(|(key, value)| (key.into(), value.into()));
    assert_eq!(entries(&*disk.latest.get().unwrap()), now);
}

#[tokio::test]
async fn a_transaction_sees_its_own_writes_and_a_failed_one_leaves_none() {
    let directory = filled().await;
    let disk = Disk::open(directory.path()).await.unwrap();
    let before = disk.read(|snapshot| Ok(entries(snapshot))).unwrap();
    let failed = disk.write(|transaction| {
        transaction.delete(b"k1")?;
        transaction.put(b"k4", b"new")?;
        let keys: Vec<_> = entries(transaction).into_iter().map(|(key, _)| key).collect();
        Err::<(), _>(StoreError::Unavailable(keys.join(" ")))
    });
    assert_eq!(failed.await.unwrap_err().to_string(), "k2 k3 k4");
    assert_eq!(disk.read(|snapshot| Ok(entries(snapshot))).unwrap(), before);
    let mut counted: Vec<_> = join_all((0..2000).map(|_| disk.write(|transaction| transaction.add(b"n", 1)))).await;
    counted.sort_by_key(|count| *count.as_ref().unwrap());
    assert!(counted.into_iter().map(Result::unwrap).eq(1..=2000));
}

#[tokio::test]
async fn large_values_stay_out_of_the_files_that_sled_never_syncs() {
    let directory = tempdir().unwrap();
    let disk = Disk::open(directory.path()).await.unwrap();
    for size in [200_000, 150_000] {
        let (keys, value): (Vec<_>, _) = ((0..40).map(|key| [key; 700]).collect(), vec![7; size]);
        join_all(keys.iter().map(|key| put(&disk, key, &value))).await;
    }
    put(&disk, b"large", &vec![1; 5 << 20]).await;
    disk.close().await;
    assert_eq!(fs::read_dir(directory.path().join("sled/blobs")).unwrap().count(), 0);
}

#[tokio::test]
async fn the_directory_is_private_and_has_one_owner() {
    let parent = tempdir().unwrap();
    let path = parent.path().join("data");
    let first = Disk::open(&path).await.unwrap();
    for directory in [&path, &path.join("sled")] {
        assert_eq!(fs::metadata(directory).unwrap().permissions().mode() & 0o777, 0o700);
    }
    let message = Disk::open(&path).await.err().unwrap().to_string();
    assert!(message.contains("locked by another oncegate") && message.contains(path.to_str().unwrap()), "{message}");
    first.close().await;
    fs::write(path.join("sled/snap.0000000000000060.generating"), "cut off").unwrap();
    Disk::open(&path).await.unwrap();
}

#[tokio::test]
async fn half_a_batch_is_rolled_back() {
    let directory = filled().await;
    tamper(directory.path(), |tree| {
        let mut changes = entry::split(b"k1", &[b'x'; 100_000]).unwrap();
        changes.extend(entry::split(b"k4", b"new").unwrap());
        changes.extend(entry::split(b"k2", b"").unwrap().into_keys().map(|name| (name, None)));
        let overwritten = changes.keys().map(|name| (name.clone(), tree.get(name).unwrap())).collect();
        undo::save(&CellTree(tree.clone()), 4, &overwritten).unwrap();
        changes.pop_last();
        CellTree(tree.clone()).apply(&changes).unwrap();
    });
    let disk = Disk::open(directory.path()).await.unwrap();
    let old = ["k1", "k2", "k3"].map(|key| (key.into(), "old".into()));
    assert_eq!(disk.read(|snapshot| Ok(entries(snapshot))).unwrap(), old);
}

/// `filled`, as a gate of format 2 leaves it when it is killed with `k1` deleted and `k4` added in its journal alone.
async fn crashed_with_format_2() -> tempfile::TempDir {
    let (directory, mut journal, mut last) = (filled().await, Vec::new(), None);
    let format_2 = |manifest: Manifest| [&2u64.to_be_bytes(), &manifest.to_bytes()[8..]].concat();
    tamper(directory.path(), |tree| {
        let mut manifest = Manifest::read(tree).unwrap().unwrap();
        tree.insert(b"\0summary", format_2(manifest)).unwrap();
        for (name, cell) in [(b"\x01k1".to_vec(), None)].into_iter().chain(entry::split(b"k4", b"new").unwrap()) {
            manifest.point.batch += 1;
            manifest.contents.replace(&name, tree.get(&name).unwrap().as_deref(), cell.as_deref());
            let batch = [format_2(manifest), changes::encode(&name, cell.as_deref())].concat();
            let checked = [&(batch.len() as u32).to_be_bytes(), &batch[..]].concat();
            journal.extend(crc32fast::hash(&checked).to_be_bytes().into_iter().chain(checked));
        }
        last = Some(manifest.point);
    });
    fs::write(directory.path().join("journal"), journal).unwrap();
    Directory::lock(directory.path()).unwrap().create_marker(last.unwrap()).unwrap();
    directory
}

async fn keys_after_opening(path: &Path) -> Vec<String> {
    let disk = Disk::open(path).await.unwrap();
    let entries = disk.read(|snapshot| Ok(entries(snapshot))).unwrap();
    disk.close().await;
    entries.into_iter().map(|(key, _)| key).collect()
}

#[tokio::test]
async fn a_store_of_format_2_becomes_one_of_format_1() {
    let directory = crashed_with_format_2().await;
    assert_eq!(keys_after_opening(directory.path()).await, ["k2", "k3", "k4"]);
    assert!(!directory.path().join("journal").exists());
    tamper(directory.path(), |tree| assert_eq!(tree.get(b"\0summary").unwrap().unwrap()[7], 1));
}

#[tokio::test]
async fn a_stale_journal_is_neither_replayed_nor_salvaged() {
    let (directory, new) = (crashed_with_format_2().await, tempdir().unwrap());
    let path = directory.path().join("journal");
    let journal = fs::read(&path).unwrap();
    keys_after_opening(directory.path()).await;
    // As after a crash just before the journal was removed.
    fs::write(&path, &journal).unwrap();
    let disk = Disk::open(directory.path()).await.unwrap();
    put(&disk, b"k1", b"again").await;
    disk.close().await;

    fs::write(&path, &journal).unwrap();
    Disk::salvage(directory.path(), new.path()).await.unwrap();
    for store in [&directory, &new] {
        assert_eq!(keys_after_opening(store.path()).await, ["k1", "k2", "k3", "k4"]);
    }
}

#[tokio::test]
async fn a_journal_that_was_half_replayed_is_replayed_again() {
    let directory = crashed_with_format_2().await;
    tamper(directory.path(), |tree| assert!(tree.remove(b"\x01k1").unwrap().is_some()));
    for _ in 0..2 {
        assert_eq!(keys_after_opening(directory.path()).await, ["k2", "k3", "k4"]);
    }
}

#[tokio::test]
async fn a_cut_off_frame_is_dropped_only_if_it_was_never_acknowledged() {
    let directory = crashed_with_format_2().await;
    let journal = directory.path().join("journal");
    let mut content = fs::read(&journal).unwrap();
    let value = memchr::memmem::find(&content, b"new").unwrap();
    content[value] ^= 1;
    fs::write(&journal, content).unwrap();
    assert_refused(directory.path(), "should have 5 batches of writes, and has 4").await;

    let locked = Directory::lock(directory.path()).unwrap();
    locked.create_marker(CommitPoint { batch: 4, ..locked.read_marker().unwrap().unwrap() }).unwrap();
    drop(locked);
    assert_eq!(keys_after_opening(directory.path()).await, ["k2", "k3"]);
}

#[tokio::test]
async fn a_salvage_keeps_the_journal_s_writes_when_sled_has_lost_its_own() {
    let (directory, new) = (crashed_with_format_2().await, tempdir().unwrap());
    fs::remove_dir_all(directory.path().join("sled")).unwrap();
    Disk::salvage(directory.path(), new.path()).await.unwrap();
    assert_eq!(keys_after_opening(new.path()).await, ["k4"]);
}

#[tokio::test]
async fn a_salvage_of_a_closed_store_takes_from_the_journal_what_sled_has_lost() {
    let (directory, new) = (crashed_with_format_2().await, tempdir().unwrap());
    // A gate of format 2 that stopped cleanly gave sled every batch, and left the journal in place.
    let journal = fs::read(directory.path().join("journal")).unwrap();
    keys_after_opening(directory.path()).await;
    fs::write(directory.path().join("journal"), journal).unwrap();
    tamper(directory.path(), |tree| assert!(tree.remove(b"\x01k4").unwrap().is_some()));
    Disk::salvage(directory.path(), new.path()).await.unwrap();
    assert_eq!(keys_after_opening(new.path()).await, ["k2", "k3", "k4"]);
}

#[tokio::test]
async fn random_writes_read_back_as_from_a_plain_map_across_crashes() {
    let (mut directory, mut random) = (tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let mut expected = std::collections::BTreeMap::new();
    for _ in 0..4 {
        let disk = Disk::open(directory.path()).await.unwrap();
        for _ in 0..150 {
            let key = vec![b'a', random.u8(..40)];
            if random.bool() {
                let value = Bytes::from(vec![random.u8(..); random.usize(..50_000)]);
                put(&disk, &key, &value).await;
                expected.insert(key, value);
            } else {
                expected.remove(&key);
                disk.write(move |transaction| transaction.delete(&key)).await.unwrap();
            }
            let (after, limit) = (vec![b'a', random.u8(..40)], random.usize(1..20));
            let page = expected.clone().into_iter().filter(|(key, _)| *key > after).take(limit);
            assert!(disk.read(|snapshot| snapshot.scan(b"a", Some(&after), limit)).unwrap().into_iter().eq(page));
        }
        let crashed = tempdir().unwrap();
        copy(directory.path(), crashed.path());
        directory = crashed;
    }
}

#[tokio::test]
async fn a_store_that_lost_or_changed_something_is_refused() {
    let directory = filled().await;
    tamper(directory.path(), |tree| drop(tree.remove(b"\x01k2")));
    assert_refused(directory.path(), "should have 3 values, and has 2").await;

    let directory = filled().await;
    tamper(directory.path(), |tree| drop(tree.insert(b"\x01k2", b"other")));
    assert_refused(directory.path(), "digest").await;

    let directory = filled().await;
    fs::write(directory.path().join("sled/db"), "").unwrap();
    assert_refused(directory.path(), "is damaged").await;

    let directory = filled().await;
    fs::remove_dir_all(directory.path().join("sled")).unwrap();
    assert_refused(directory.path(), "should have 3 batches of writes, and has none").await;

    let directory = crashed_with_format_2().await;
    fs::remove_dir_all(directory.path().join("sled")).unwrap();
    fs::remove_file(directory.path().join("witness")).unwrap();
    assert_refused(directory.path(), "only its journal is left").await;

    let directory = filled().await;
    fs::remove_file(directory.path().join("witness")).unwrap();
    assert_refused(directory.path(), "witness file is missing").await;
    fs::copy(filled().await.path().join("witness"), directory.path().join("witness")).unwrap();
    assert_refused(directory.path(), "another store").await;
}

#[tokio::test]
async fn a_store_that_fell_back_to_an_earlier_state_is_refused() {
    let (directory, earlier) = (filled().await, tempdir().unwrap());
    copy(directory.path(), earlier.path());
    let disk = Disk::open(directory.path()).await.unwrap();
    put(&disk, b"k4", b"new").await;
    fs::copy(directory.path().join("witness"), earlier.path().join("witness")).unwrap();
    assert_refused(earlier.path(), "should have 4 batches of writes, and has 3").await;
}

#[tokio::test]
async fn damage_while_running_never_reads_as_absent() {
    let directory = filled().await;
    let database = Database::open(&Directory::lock(directory.path()).unwrap()).unwrap();
    database.tree().0.remove(b"\x01k1").unwrap();
    let mut flipped = database.tree().0.get(b"\x01k2").unwrap().unwrap().to_vec();
    flipped[9] ^= 1;
    database.tree().0.insert(b"\x01k2", flipped).unwrap();
    let batch = Batch::default();
    assert!(matches!(Transaction::new(&database, &batch, None).get(b"k1"), Err(StoreError::Damaged(_))));
    assert!(matches!(database.snapshot().get(b"k2"), Err(StoreError::Damaged(_))));
}
