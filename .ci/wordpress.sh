#!/usr/bin/env bash
# Starts a private WordPress on loopback, and runs the tests that need one. Arguments go to the test runner.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=.ci/lib/tools.sh
. .ci/lib/tools.sh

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

cargo test --locked --test integration -- --ignored presets::wordpress "$@"
