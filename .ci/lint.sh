#!/usr/bin/env bash
# Lints the workflows and every script, and checks the dependencies' licences, bans and sources.
# The advisory check needs to fetch its database, so the GitHub workflow runs that one.
set -euo pipefail
cd "$(dirname "$0")/.."
. .ci/lib/tools.sh
need_conda linters actionlint=1.7 biome=2.4 cargo-deny=0.19 mypy ruff shellcheck

step "actionlint"
actionlint .github/workflows/*.yml
step "shellcheck"
git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck -x
step "ruff, mypy and biome"
git ls-files -z '*.py' | xargs -0 ruff check --no-cache
mypy --strict --cache-dir /dev/null .ci/manual
git ls-files -z '*.cjs' '*.mjs' | xargs -0 biome lint --error-on-warnings
step "luacheck"
need_apt lua-check
luacheck --no-color benches
step "the benchmarks that need a feature"
cargo clippy --locked --features bench --bench parts -- -D warnings
step "cargo-deny"
cargo-deny --locked check licenses bans sources
