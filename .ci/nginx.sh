#!/usr/bin/env bash
# Runs the writes-only recipe in Debian's nginx.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=.ci/lib/tools.sh
. .ci/lib/tools.sh

need_unpacked nginx
cargo test --locked --test integration -- --ignored proxy::nginx::
