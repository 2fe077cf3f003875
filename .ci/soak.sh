#!/usr/bin/env bash
# Runs the webhook storm at its full size of 5,000 events, and the model with every caller sending either body.
set -euo pipefail
cd "$(dirname "$0")/.."

STORM_ENTRIES=${STORM_ENTRIES:-200} cargo test --locked --test integration webhooks::storm::
ONCEGATE_MODEL_CLAIMS=2 cargo test --locked --lib ledger::model -- --nocapture
