//! The parts of a replay and a create, one by one: `cargo bench --features bench --bench parts`.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use oncegate::bench::{RequestBench, StoreBench};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn identity(criterion: &mut Criterion) {
    for size in [2000, 60_000] {
        let mut creates = RequestBench::new(size, 512);
        let mut group = criterion.benchmark_group(format!("{} KB", size / 1000));
        group.throughput(Throughput::Bytes(size as u64));
        group.bench_function("parse", |bencher| bencher.iter(|| creates.parse()));
        group.bench_function("parse and fingerprint", |bencher| bencher.iter(|| creates.fingerprint()));
        group.bench_function("parse, fingerprint and key", |bencher| bencher.iter(|| creates.key()));
    }
}

fn store(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let mut store = StoreBench::in_folder(folder.path());
    criterion.bench_function("sled: claim and record", |bencher| bencher.iter(|| store.create()));
    criterion.bench_function("sled: read", |bencher| bencher.iter(|| store.read()));
}

criterion_group!(parts, identity, store);
criterion_main!(parts);
