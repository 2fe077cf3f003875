#!/usr/bin/env bash
# Starts a private Ghost on loopback, and runs the tests that need one. Needs micromamba for Node.js, and root
# for Debian's MariaDB. GHOST_VERSION is 5.130.4 unless it is set, such as to 6.65.0.
# With arguments, runs that command instead, with GHOST_URL and GHOST_ADMIN_KEY set.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=.ci/lib/tools.sh
. .ci/lib/tools.sh
PATH=$PATH:/usr/sbin

version=${GHOST_VERSION:-5.130.4}
ghost=$cache/ghost-$version

install_ghost() (
  rm -rf "$ghost" && mkdir -p "$ghost" && cd "$ghost"
  tar -xzf "$(npm pack --silent "ghost@$version")" --strip-components=1
  if [ -f pnpm-lock.yaml ]; then
    npx --yes pnpm@10 --config.manage-package-manager-versions=false install --silent --prod --ignore-scripts --no-frozen-lockfile
  else
    npm pkg delete devDependencies
    npm install --silent --omit=dev --ignore-scripts --legacy-peer-deps --no-audit --no-fund
  fi
  touch .complete
)

sql() { mariadb --no-defaults -S "$work/db.sock" -u root -N "$@"; }

start_database() {
  local options=(--no-defaults --datadir="$work/db" --user="$(id -un)" --innodb-log-file-size=8M)
  mariadb-install-db "${options[@]}" --auth-root-authentication-method=normal --skip-test-db >"$work/db.log" 2>&1
  mariadbd "${options[@]}" --skip-networking --socket="$work/db.sock" >>"$work/db.log" 2>&1 &
  started+=($!)
  await MariaDB sql -e 'CREATE DATABASE ghost CHARACTER SET utf8mb4'
}

# Ghost checks for updates and reports on itself only in the environments `development` and `production`.
start_ghost() {
  cp -r "$ghost/content" "$work/content"
  (cd "$ghost" && NODE_ENV=oncegate url=$GHOST_URL server__host=127.0.0.1 server__port=${GHOST_URL##*:} \
    paths__contentPath=$work/content privacy__useTinfoil=true mail__transport=stub \
    database__client=mysql database__connection__socketPath=$work/db.sock \
    database__connection__user=root database__connection__database=ghost \
    exec node index.js) >"$work/ghost.log" 2>&1 &
  started+=($!)
  await "Ghost's database" grep -q 'Database is in a ready state' "$work/ghost.log"
  await Ghost curl -fs --noproxy '*' "$GHOST_URL/ghost/api/admin/site/"
}

add_integration() {
  local id secret
  id=$(printf '%024d' 1) secret=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
  # Without strict mode, the columns that only some versions have get their defaults.
  sql ghost -e "SET sql_mode = ''; INSERT INTO integrations (id, type, name, slug, created_at)
      VALUES ('$id', 'custom', 'Tests', 'tests', NOW());
    INSERT INTO api_keys (id, type, secret, role_id, integration_id, created_at)
      SELECT '$id', 'admin', '$secret', id, '$id', NOW() FROM roles WHERE name = 'Admin Integration'"
  export GHOST_ADMIN_KEY=$id:$secret
}

stop() {
  local status=$?
  [ "$status" = 0 ] || tail -n 5 "$work"/*.log >&2
  kill "${started[@]}" 2>/dev/null || true
  wait
  rm -rf "$work"
}

need_conda node-22 'nodejs=22.*'
need_apt mariadb-server-core mariadb-client-core curl
[ -f "$ghost/.complete" ] || install_ghost
work=$(mktemp -d) started=()
trap stop EXIT
export GHOST_URL=http://127.0.0.1:$((20000 + RANDOM % 10000))
start_database
start_ghost
add_integration

[ $# != 0 ] || set -- cargo test --locked --test integration -- --ignored presets::ghost
"$@"
