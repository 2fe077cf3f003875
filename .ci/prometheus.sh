#!/usr/bin/env bash
# prometheus.sh [BINARY]: unit-tests the alerts, has a real Prometheus scrape a working gate, and runs
# every query of the dashboard and the alerts against it.
set -euo pipefail
cd "$(dirname "$0")/.."
. .ci/lib/sandbox.sh
binary=$(built_binary "$@")
need_apt openssl
need_unpacked prometheus
enter_sandbox .ci/prometheus.sh "$binary"

alerts=$PWD/charts/oncegate-sidecar/files/alerts.yaml
dashboard=charts/oncegate-sidecar/files/dashboard.json
gate=http://127.0.0.1:8440
api=http://127.0.0.1:9090/api/v1

main() {
  check_alert_tests
  start_gate_and_prometheus
  send_traffic
  step "promtool checks the metrics"
  fetch -f http://127.0.0.1:8441/metrics | promtool check metrics
  check_values
  check_queries
  step "the monitoring passes"
}

check_alert_tests() {
  step "every alert has a unit test and a runbook entry"
  local alert
  promtool check rules "$alerts" >/dev/null
  promtool test rules tests/monitoring/alerts.yaml
  while read -r alert; do
    grep -q -- "- alertname: $alert$" tests/monitoring/alerts.yaml || fail "no test fires $alert"
    grep -qx "## $alert" docs/runbook.md || fail "docs/runbook.md has no entry for $alert"
  done < <(sed -n 's/^ *- alert: //p' "$alerts")
}

start_gate_and_prometheus() {
  start_cms
  "$binary" serve --config tests/monitoring/oncegate.yaml --data "$work/data" >"$work/gate.log" 2>&1 &
  await "the gate" fetch -f http://127.0.0.1:8441/readyz
  cat >"$work/prometheus.yaml" <<YAML
global: { scrape_interval: 1s, evaluation_interval: 1s }
rule_files: ["$alerts"]
scrape_configs:
  - job_name: gate
    static_configs: [{ targets: ["127.0.0.1:8441"] }]
YAML
  prometheus --config.file "$work/prometheus.yaml" --storage.tsdb.path "$work/tsdb" \
    --web.listen-address 127.0.0.1:9090 >"$work/prometheus.log" 2>&1 &
  await "the first scrape" has_data 'up == 1'
}

send_traffic() {
  expect_created_once "$gate/articles" scraped
  expect "a create that gets a 500" unknown "$(create "$gate/articles" broken)"
  fetch -o /dev/null -H 'content-type: application/json' -d '{"title": "no key"}' "$gate/articles"
  expect "a signed webhook" 202 "$(send_webhook made-up-secret good)"
  expect "a webhook that the handler refuses" 202 "$(send_webhook made-up-secret invalid)"
  expect "a badly signed webhook" 401 "$(send_webhook another-secret other)"
}

# send_webhook SECRET ID
send_webhook() {
  local body="{\"deliveryId\": \"$2\", \"entryId\": \"$2\", \"revision\": 1, \"event\": \"publish\"}" now signature
  now=$(date +%s)
  signature=$(printf %s "$now.$body" | openssl dgst -sha256 -hmac "$1" -r | cut -d ' ' -f 1)
  fetch -o /dev/null -w '%{http_code}' -H "x-cms-signature: t=$now,v1=$signature" -d "$body" "$gate/hooks"
}

check_values() {
  step "Prometheus sees what happened"
  local query
  for query in \
    'oncegate_requests_total{route="articles", outcome="created"} == 1' \
    'oncegate_requests_total{route="articles", outcome="replayed"} == 1' \
    'oncegate_keys{state="unknown"} == 1' \
    'oncegate_oldest_unknown_age_seconds > 0' \
    'oncegate_webhooks_total{route="hooks", result="bad_signature"} == 1' \
    'ALERTS{alertname="OncegateUnguardedWrites", route="articles", alertstate="firing"}' \
    'ALERTS{alertname="OncegateInboxDead", alertstate="pending"}'; do
    await "$query" has_data "$query"
  done
}

# A counter must be there at zero before its first event, or increase() misses that event.
check_queries() {
  step "every query of the dashboard runs, and every series that it or an alert selects exists"
  local query series
  # shellcheck disable=SC2016 # Grafana's variables
  jq -r '.panels[].targets[]?.expr, (.templating.list[].query | capture("^label_values\\((?<of>.*), \\w+\\)$").of)' "$dashboard" |
    sed -E 's/\$(namespace|job|route)/.*/g; s/\$__(rate_interval|range)/5m/g' >"$work/queries"
  while read -r query; do
    await "data from $query" has_data "$query"
  done <"$work/queries"
  while read -r series; do
    has_data "$series" || fail "the gate has no series $series"
  done < <(grep -ohP 'oncegate_\w+\{[^}]*\}' "$work/queries" "$alerts" | sort -u)
  expect "the rules' health" '["ok"]' "$(fetch -f "$api/rules" | jq -c '[.data.groups[].rules[].health] | unique')"
  echo "$(wc -l <"$work/queries") queries returned data"
}

has_data() { [ "$(fetch -f "$api/query" --data-urlencode "query=$1" | jq '.data.result | length > 0')" = true ]; }

main
