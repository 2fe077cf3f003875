#!/usr/bin/env bash
# Runs the release binary beside Debian's nginx and HAProxy, under wrk. Needs two cores and an idle machine.
#   benches/run.sh [SCENARIO...]     proxies, preset, latency, webhooks, scale (the default five); stores, wordpress
# BENCH_ROUNDS and BENCH_SECONDS size the runs. ONCEGATE_TEST_BINARY names a binary instead of building one.
# BENCH_BASELINE names a second binary, which `proxies` and `preset` measure in the same rounds.
set -euo pipefail
cd "$(dirname "$0")/.."
. .ci/lib/tools.sh
need_apt wrk libpcre2-8-0 liblua5.3-0 libopentracing-c-wrapper0

# Unpacked, not installed: the packages would start servers of their own.
servers=$cache/bench-servers
if [ ! -x "$servers/usr/sbin/haproxy" ]; then
  mkdir -p "$servers"
  (cd "$servers" && apt-get download -qq nginx haproxy && dpkg -x nginx_*.deb . && dpkg -x haproxy_*.deb .)
fi
export PATH=$servers/usr/sbin:$PATH

if [ -z "${ONCEGATE_TEST_BINARY:-}" ]; then
  cargo build --release --locked
  ONCEGATE_TEST_BINARY=$(realpath "${CARGO_TARGET_DIR:-target}/release/oncegate")
fi
export ONCEGATE_TEST_BINARY
# The harness only starts and times other programs, so it is spared a second optimised build.
cargo bench --locked --profile dev --bench compare -- "$@"
