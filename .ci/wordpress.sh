#!/usr/bin/env bash
# Starts a private WordPress on loopback, and runs the tests that need one. Arguments go to the test runner.
# It is WordPress 6.8, or with WP_SUITE=bookworm 6.1.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=.ci/lib/tools.sh
. .ci/lib/tools.sh

export WP_SUITE=${WP_SUITE:-trixie} NODE_PATH=$cache/wpapi/node_modules
need_conda node-22 'nodejs=22.*'
command -v python3 >/dev/null || need_apt python3
[ -d "$NODE_PATH/wpapi" ] || npm install --silent --prefix "$cache/wpapi" --ignore-scripts --no-audit --no-fund wpapi@1.2.2

site=$(mktemp -d)
trap 'tests/tools/wordpress.sh stop "$site"; rm -rf "$site"' EXIT

tests/tools/wordpress.sh install
for tries_left in 2 1 0; do
  tests/tools/wordpress.sh start "$site" $((20000 + RANDOM % 10000)) >/dev/null && break
  [ "$tries_left" != 0 ] || exit 1
done
set -a
# shellcheck source=/dev/null
. "$site/env"
set +a

# The tests share one site, and a post that one deletes can spoil a list that another is reading.
RUST_TEST_THREADS=1 cargo test --locked --test integration -- --ignored presets::wordpress "$@"
