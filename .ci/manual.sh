#!/usr/bin/env bash
# manual.sh [BINARY] [PAGE...]: runs the examples on pages of the manual, each page in a private network and an empty
# folder. Without pages, it runs them all and checks the links. `manual.sh --links` checks only the links.
# .ci/manual/examples.py says how an example is written.
set -euo pipefail
cd "$(dirname "$0")/.."
. .ci/lib/sandbox.sh

pages_without_examples=(docs/architecture.md docs/glossary.md)

main() {
  command -v python3 >/dev/null || need_apt python3
  mapfile -t manual < <(echo README.md && find docs -name '*.md' | sort)
  case ${1:-} in
    --links)
      check_links
      exit
      ;;
    '' | *.md) binary=$(built_binary) ;;
    *)
      binary=$(built_binary "$1")
      shift
      ;;
  esac
  [ -z "${SANDBOX_WORK:-}" ] || run_inside "$1"

  local page failed=()
  [ $# != 0 ] || check_links || failed+=(links)
  for page in "${@:-${manual[@]}}"; do
    [ -f "$page" ] || fail "there is no page $page"
    [[ " ${pages_without_examples[*]} " != *" $page "* ]] || continue
    step "$page"
    (run_in_sandbox "$page") || failed+=("$page")
  done
  [ ${#failed[@]} = 0 ] || fail "failed: ${failed[*]}"
  step "the examples pass"
}

check_links() {
  step "links"
  python3 -B .ci/manual/links.py CONTRIBUTING.md "${manual[@]}"
}

# The sandbox has no network, so what a page needs is installed first.
run_in_sandbox() {
  local server=()
  case $1 in
    *docs/kubernetes.md) need_conda helm3 kubernetes-helm=3 ;;
    *docs/stores/postgresql.md)
      need_apt libc-ares2 libevent-2.1-7 openssl postgresql
      need_unpacked pgbouncer
      server=(.ci/postgres.sh)
      ;;
    *docs/stores/redis.md)
      need_apt redis-tools
      server=(.ci/redis.sh redis)
      ;;
  esac
  enter_sandbox "${server[@]}" .ci/manual.sh "$binary" "$1"
}

run_inside() {
  enter_sandbox
  mkdir "$work/bin" "$work/folder"
  ln -s "$binary" "$work/bin/oncegate"
  # A reader's terminal shows no progress meter.
  echo no-progress-meter >"$work/.curlrc"
  [[ $1 != *docs/kubernetes.md ]] || cp -r charts "$work/folder"
  exec env -i PATH="$work/bin:$PATH" HOME="$work" TMPDIR="$work" LANG=C.UTF-8 \
    ${ONCEGATE_TEST_POSTGRES:+"DATABASE_URL=$ONCEGATE_TEST_POSTGRES"} \
    ${ONCEGATE_TEST_REDIS:+"REDIS_URL=$ONCEGATE_TEST_REDIS"} \
    python3 -B .ci/manual/examples.py "$1" "$work"
}

main "$@"
