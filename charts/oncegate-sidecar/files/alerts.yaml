# Alert rules for oncegate. Prometheus can load this file as it is; the charts replace each job=~".+"
# with a matcher for one gate. docs/runbook.md has an entry for each alert.
#
# Gates that share PostgreSQL all report the same store-wide gauges, so those are taken with max.
groups:
  - name: oncegate
    rules:
      # Not `up == 0` alone, which is silent when the pod is gone and needs to know the job's name. A gate is expected
      # if it has been seen, if its job is named after it, or if this alert is already on for it.
      - alert: OncegateDown
        expr: |
          (
            group by (namespace, job) (
              last_over_time(oncegate_build_info{job=~".+"}[1d])
              or up{job=~".+", job=~".*oncegate.*"}
              or last_over_time(ALERTS{job=~".+", alertname="OncegateDown"}[10m])
            )
            unless group by (namespace, job) (oncegate_build_info{job=~".+"})
          )
          or on () absent(oncegate_build_info{job=~".+"})
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: No instance of {{ or $labels.job "oncegate" }} answers, so requests may not be reaching the CMS.
          runbook: docs/runbook.md#oncegatedown

      - alert: OncegateStoreFailing
        expr: |
          min by (namespace, job) (oncegate_store_up{job=~".+"}) == 0
          or sum by (namespace, job) (increase(oncegate_store_errors_total{job=~".+"}[2m])) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: The store of {{ $labels.job }} is failing, so guarded writes and webhooks are refused.
          runbook: docs/runbook.md#oncegatestorefailing

      - alert: OncegateStoreDamaged
        expr: max by (namespace, job) (oncegate_store_damaged{job=~".+"}) == 1
        labels: { severity: critical }
        annotations:
          summary: The store of {{ $labels.job }} is damaged or gone. Restore a backup or salvage it, and restart the gate.
          runbook: docs/runbook.md#oncegatestoredamaged

      - alert: OncegateStoreFilling
        expr: |
          min by (namespace, job) (oncegate_store_volume_bytes{job=~".+", part="free"})
          - max by (namespace, job) (oncegate_store_volume_bytes{job=~".+", part="reserve"})
          < 0.1 * max by (namespace, job) (oncegate_store_volume_bytes{job=~".+", part="total"})
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The store's volume of {{ $labels.job }} is nearly full, and new keys will be refused. Grow it.
          runbook: docs/runbook.md#oncegatestorefilling

      - alert: OncegateUnknownKeyOld
        expr: max by (namespace, job) (oncegate_oldest_unknown_age_seconds{job=~".+"}) > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A write through {{ $labels.job }} has had an unknown outcome for {{ $value | humanizeDuration }}.
          runbook: docs/runbook.md#oncegateunknownkeyold

      - alert: OncegateLookupBlind
        expr: max by (namespace, job, route) (oncegate_lookup_blind{job=~".+"}) == 1
        labels: { severity: critical }
        annotations:
          summary: The lookup of route {{ $labels.route }} misses records, so every lost answer needs an operator.
          runbook: docs/runbook.md#oncegatelookupblind

      - alert: OncegateUnknownKeyExpired
        expr: sum by (namespace, job, route) (increase(oncegate_expired_unknown_total{job=~".+"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: A key of route {{ $labels.route }} expired while unknown, so a retry may now make a duplicate.
          runbook: docs/runbook.md#oncegateunknownkeyexpired

      # no_route is left out: it counts ordinary updates and logins. So is observe, which is deliberate.
      - alert: OncegateUnguardedWrites
        expr: |
          sum by (namespace, job, route) (
            increase(oncegate_unguarded_writes_total{job=~".+", reason="missing_key"}[30m])
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: Writes to route {{ $labels.route }} have no key, and pass to the CMS unguarded.
          runbook: docs/runbook.md#oncegateunguardedwrites

      - alert: OncegateInboxGrowing
        expr: |
          max by (namespace, job) (oncegate_inbox_events{job=~".+", state="queued"}) > 100
          and max by (namespace, job) (oncegate_inbox_events{job=~".+", state="queued"})
            > max by (namespace, job) (oncegate_inbox_events{job=~".+", state="queued"} offset 10m)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The inbox of {{ $labels.job }} holds {{ $value }} queued webhooks and is growing.
          runbook: docs/runbook.md#oncegateinboxgrowing

      - alert: OncegateInboxStalled
        expr: max by (namespace, job) (oncegate_inbox_oldest_age_seconds{job=~".+"}) > 1800
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A webhook has waited in the inbox of {{ $labels.job }} for {{ $value | humanizeDuration }}.
          runbook: docs/runbook.md#oncegateinboxstalled

      - alert: OncegateInboxDead
        expr: max by (namespace, job) (oncegate_inbox_events{job=~".+", state="dead"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} has given up on {{ $value }} of its webhooks."
          runbook: docs/runbook.md#oncegateinboxdead

      # A share, not a count: anyone can send a badly signed request to a public address.
      - alert: OncegateWebhookSignaturesFailing
        expr: |
          sum by (namespace, job, route) (increase(oncegate_webhooks_total{job=~".+", result="bad_signature"}[15m]))
          / sum by (namespace, job, route) (increase(oncegate_webhooks_total{job=~".+"}[15m])) > 0.9
        for: 20m
        labels: { severity: warning }
        annotations:
          summary: Nearly every webhook to route {{ $labels.route }} is refused for its signature.
          runbook: docs/runbook.md#oncegatewebhooksignaturesfailing

      - alert: OncegateReloadFailed
        expr: sum by (namespace, job) (increase(oncegate_reloads_total{job=~".+", result="failed"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} refused a new configuration, and may not start again with it."
          runbook: docs/runbook.md#oncegatereloadfailed
