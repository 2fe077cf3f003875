#!/usr/bin/env bash
# .ci/fuzz.sh                        checks the fuzz workspace
# .ci/fuzz.sh SECONDS [TARGET...]    also fuzzes each target for that long, one for each core at a time
# `cargo test` compiles what the targets call, and runs it on the seeds.
set -euo pipefail
cd "$(dirname "$0")/.."

rustfmt --edition 2024 --check fuzz/targets/*.rs
cargo metadata --manifest-path fuzz/Cargo.toml --no-deps --format-version 1 >/dev/null
[[ $# -gt 0 ]] || exit 0

command -v cargo-fuzz >/dev/null || cargo install cargo-fuzz --locked
seconds=$1
shift
targets=("$@")
[[ $# -gt 0 ]] || mapfile -t targets < <(cargo fuzz list)
cp Cargo.lock fuzz/
cargo fuzz build --dev --sanitizer none
binaries=${CARGO_TARGET_DIR:-fuzz/target}/$(rustc --print host-tuple)/debug
mkdir -p fuzz/artifacts fuzz/corpus/config
cp config/*.yaml fuzz/corpus/config/

# The binary is run directly, since `cargo fuzz run` would build again if the source changed meanwhile.
fuzz() {
  local log=fuzz/artifacts/$1.log
  mkdir -p "fuzz/corpus/$1"
  "$binaries/$1" "fuzz/corpus/$1" "fuzz/seeds/$1" -artifact_prefix="fuzz/artifacts/$1-" \
    -max_total_time="$seconds" -timeout=60 -rss_limit_mb=1024 -print_final_stats=1 >"$log" 2>&1 || echo FAILED >>"$log"
}

for target in "${targets[@]}"; do
  while [[ $(jobs -pr | wc -l) -ge $(nproc) ]]; do wait -n; done
  fuzz "$target" &
done
wait

status=0
printf '%-12s %12s %8s  %s\n' Target Inputs Edges Result
for target in "${targets[@]}"; do
  log=fuzz/artifacts/$target.log result="no finding"
  if [[ $(tail -n 1 "$log") == FAILED ]]; then result="FAILED: see $log" status=1; fi
  printf '%-12s %12s %8s  %s\n' "$target" "$(sed -n 's/^stat::number_of_executed_units: *//p' "$log")" \
    "$(sed -n 's/^#.* cov: \([0-9]*\) .*/\1/p' "$log" | tail -n 1)" "$result"
done
exit "$status"
