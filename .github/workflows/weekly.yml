# The checks that would take .ci/run over an hour.
name: Weekly

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  slow:
    strategy:
      fail-fast: false
      matrix:
        command:
          - .ci/soak.sh
          - WP_SUITE=bookworm .ci/wordpress.sh
          - tests/tools/ghost.sh
          - GHOST_VERSION=6.65.0 tests/tools/ghost.sh
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: Swatinem/rust-cache@v2
      - run: ${{ matrix.command }}
