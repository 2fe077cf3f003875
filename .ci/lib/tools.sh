# shellcheck shell=bash
# For the deployment checks: messages, and installing what they need. Sourced from the project's root.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/oncegate
# Tests against real services are heavier than the rest, for which .cargo/config.toml asks for more threads.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$(nproc)}

step() { echo "-- $*"; }
fail() { echo "$(basename "$0"): $*" >&2; exit 1; }

# expect WHAT WANTED GOT
expect() { [ "$2" = "$3" ] || fail "$1: wanted '$2', got '$3'"; }

# expect_text WHAT PART TEXT
expect_text() { [[ $3 == *"$2"* ]] || fail "$1: wanted '$2' in: $3"; }

# await WHAT COMMAND...: polls for two minutes, which a loaded machine may need.
await() {
  local what=$1 deadline=$((SECONDS + 120))
  shift
  until "$@" >/dev/null 2>&1; do
    [ "$SECONDS" -lt "$deadline" ] || fail "gave up waiting for $what"
    sleep 0.3
  done
}

# built_binary [PATH]: the gate under test, by default the debug build.
built_binary() {
  local path=${1:-${CARGO_TARGET_DIR:-target}/debug/oncegate}
  [ -x "$path" ] || fail "there is no binary at $path; run 'cargo build', or pass its path"
  realpath "$path"
}

need_apt() {
  local installed
  installed=$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed || true)
  [ "$installed" != $# ] || return 0
  [ "$(id -u)" = 0 ] || fail "needs the Debian packages $*; install them, or run this as root"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
    -o DPkg::Lock::Timeout=300 "$@" >/dev/null
}

# need_conda NAME PACKAGE...: installs from conda-forge into $cache/NAME, and puts it first on PATH.
need_conda() {
  local prefix=$cache/$1
  shift
  if [ "$(cat "$prefix/.packages" 2>/dev/null)" != "$*" ]; then
    command -v micromamba >/dev/null ||
      fail "needs micromamba on PATH, to install $* from conda-forge; install it and run this again"
    rm -rf "$prefix"
    micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "$@" >/dev/null
    echo "$*" >"$prefix/.packages"
  fi
  PATH=$prefix/bin:$PATH
}

# need_unpacked PACKAGE: a Debian package that would start a service if it were installed.
need_unpacked() {
  local prefix=$cache/$1 download
  if [ ! -f "$prefix/.complete" ]; then
    download=$(mktemp -d)
    chmod 777 "$download"
    (cd "$download" && { apt-get download -qq "$1" || { apt-get update -qq && apt-get download -qq "$1"; }; })
    mkdir -p "$prefix"
    dpkg-deb -x "$download"/*.deb "$prefix"
    rm -rf "$download"
    touch "$prefix/.complete"
  fi
  PATH=$prefix/usr/bin:$prefix/usr/sbin:$PATH
}
