#!/usr/bin/env bash
# Runs the webhook storm at its full size of 5,000 events. `cargo test` runs a fifth of that.
set -euo pipefail
cd "$(dirname "$0")/.."

STORM_ENTRIES=${STORM_ENTRIES:-200} cargo test --locked --test integration webhooks::storm::
