use std::{fs, path::Path};

/// The seeds are a fuzzer's first inputs, and include each input that once showed a bug.
fn run_seeds(name: &str, target: fn(&[u8])) {
    let seeds = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(name)).unwrap();
    let seeds: Vec<_> = seeds.map(|seed| fs::read(seed.unwrap().path()).unwrap()).collect();
    assert!(!seeds.is_empty());
    for seed in seeds {
        target(&seed);
        target(&seed[..seed.len() / 2]);
    }
}

#[test]
fn every_target_takes_its_seeds() {
    run_seeds("answer", super::answer);
    run_seeds("body", super::body);
    run_seeds("config", super::config);
    run_seeds("connection", super::connection);
    run_seeds("disk", super::disk);
    run_seeds("head", super::head);
    run_seeds("operator", super::operator);
    run_seeds("signature", super::signature);
    run_seeds("stored", super::stored);
    run_seeds("stream", super::stream);
}
