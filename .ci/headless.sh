#!/usr/bin/env bash
# Starts each named CMS on loopback in turn, and runs its tests: strapi, directus, wagtail or payload, by default all.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=.ci/lib/tools.sh
. .ci/lib/tools.sh

[ $# != 0 ] || set -- strapi directus wagtail payload
need_apt g++ make python3 python3-venv sqlite3
need_conda node-22 'nodejs=22.*'
site=$(mktemp -d)
trap 'tests/tools/headless.sh stop "$site"; rm -rf "$site"' EXIT

for name; do
  step "$name"
  [ "$name" != directus ] || command -v chromedriver >/dev/null || need_apt chromium chromium-driver fonts-inter
  tests/tools/headless.sh install "$name"
  tests/tools/headless.sh start "$name" "$site" $((20000 + RANDOM % 10000)) >/dev/null
  # The tests of one CMS share its collections, and a record of one could hold a key of another.
  # shellcheck disable=SC2046
  env CMS_NODE=node CMS_MODULES="$site" $(cat "$site/env") \
    cargo test --locked --test integration -- --ignored --test-threads 1 --show-output "presets::headless::$name"
  tests/tools/headless.sh stop "$site"
done
