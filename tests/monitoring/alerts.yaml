# For `promtool test rules`. Each alert has a case that fires and a near miss that must not.
rule_files: [../../charts/oncegate-sidecar/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: losing every instance fires, and replacing one does not
    interval: 1m
    input_series:
      - series: oncegate_build_info{job="gate", instance="a"}
        values: 1x10 stale
      - series: oncegate_build_info{job="other", instance="old"}
        values: 1x10 stale
      - series: oncegate_build_info{job="other", instance="new"}
        values: _x12 1x1600
    alert_rule_test:
      - { alertname: OncegateDown, eval_time: 13m, exp_alerts: [] }
      - alertname: OncegateDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: { job: gate, severity: critical }
            exp_annotations:
              summary: No instance of gate answers, so requests may not be reaching the CMS.
              runbook: docs/runbook.md#oncegatedown
      - alertname: OncegateDown
        eval_time: 26h
        exp_alerts:
          - exp_labels: { job: gate, severity: critical }
            exp_annotations:
              summary: No instance of gate answers, so requests may not be reaching the CMS.
              runbook: docs/runbook.md#oncegatedown

  - name: a gate that never started fires, beside others by its job's name
    interval: 1m
    input_series:
      - series: up{job="blog-oncegate", instance="a"}
        values: 0x10
      - series: oncegate_build_info{job="other", instance="b"}
        values: 1x10
    alert_rule_test:
      - alertname: OncegateDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { job: blog-oncegate, severity: critical }
            exp_annotations:
              summary: No instance of blog-oncegate answers, so requests may not be reaching the CMS.
              runbook: docs/runbook.md#oncegatedown

  - name: no gate at all fires
    interval: 1m
    input_series:
      - series: up{job="cms", instance="a"}
        values: 1x10
    alert_rule_test:
      - alertname: OncegateDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No instance of oncegate answers, so requests may not be reaching the CMS.
              runbook: docs/runbook.md#oncegatedown

  - name: a damaged store fires at once, and a volume that is filling before it is full
    interval: 1m
    input_series:
      - series: oncegate_store_damaged{job="gate"}
        values: 0x4 1x5
      - series: oncegate_store_volume_bytes{job="gate", part="total"}
        values: 1000x40
      - series: oncegate_store_volume_bytes{job="gate", part="reserve"}
        values: 50x40
      - series: oncegate_store_volume_bytes{job="gate", part="free"}
        values: 160x19 140x20
    alert_rule_test:
      - { alertname: OncegateStoreDamaged, eval_time: 4m, exp_alerts: [] }
      - alertname: OncegateStoreDamaged
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: gate, severity: critical }
            exp_annotations:
              summary: The store of gate is damaged or gone. Restore a backup or salvage it, and restart the gate.
              runbook: docs/runbook.md#oncegatestoredamaged
      - { alertname: OncegateStoreFilling, eval_time: 19m, exp_alerts: [] }
      - alertname: OncegateStoreFilling
        eval_time: 35m
        exp_alerts:
          - exp_labels: { job: gate, severity: warning }
            exp_annotations:
              summary: The store's volume of gate is nearly full, and new keys will be refused. Grow it.
              runbook: docs/runbook.md#oncegatestorefilling

  - name: one instance that has lost its store fires
    interval: 1m
    input_series:
      - series: oncegate_store_up{job="gate", instance="a"}
        values: 1x4 0x5 1x5
      - series: oncegate_store_up{job="gate", instance="b"}
        values: 1x20
    alert_rule_test:
      - { alertname: OncegateStoreFailing, eval_time: 6m, exp_alerts: [] }
      - alertname: OncegateStoreFailing
        eval_time: 9m
        exp_alerts:
          - exp_labels: { job: gate, severity: critical }
            exp_annotations:
              summary: The store of gate is failing, so guarded writes and webhooks are refused.
              runbook: docs/runbook.md#oncegatestorefailing
      - { alertname: OncegateStoreFailing, eval_time: 12m, exp_alerts: [] }

  - name: a store that keeps erring fires, and a single error does not
    interval: 1m
    input_series:
      - series: oncegate_store_errors_total{job="gate"}
        values: 0x4 1x10 2+1x10
    alert_rule_test:
      - { alertname: OncegateStoreFailing, eval_time: 7m, exp_alerts: [] }
      - { alertname: OncegateStoreFailing, eval_time: 9m, exp_alerts: [] }
      - alertname: OncegateStoreFailing
        eval_time: 22m
        exp_alerts:
          - exp_labels: { job: gate, severity: critical }
            exp_annotations:
              summary: The store of gate is failing, so guarded writes and webhooks are refused.
              runbook: docs/runbook.md#oncegatestorefailing

  - name: a blind route fires until it is cleared
    interval: 1m
    input_series:
      - series: oncegate_lookup_blind{job="gate", route="posts"}
        values: 0x4 1x5 0x5
    alert_rule_test:
      - { alertname: OncegateLookupBlind, eval_time: 4m, exp_alerts: [] }
      - alertname: OncegateLookupBlind
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: gate, route: posts, severity: critical }
            exp_annotations:
              summary: The lookup of route posts misses records, so every lost answer needs an operator.
              runbook: docs/runbook.md#oncegatelookupblind
      - { alertname: OncegateLookupBlind, eval_time: 12m, exp_alerts: [] }

  - name: an old unknown key fires once for gates that share a store
    interval: 1m
    input_series:
      - series: oncegate_oldest_unknown_age_seconds{job="gate", instance="a"}
        values: 0+60x30 0x5
      - series: oncegate_oldest_unknown_age_seconds{job="gate", instance="b"}
        values: 0+60x30 0x5
    alert_rule_test:
      - { alertname: OncegateUnknownKeyOld, eval_time: 19m, exp_alerts: [] }
      - alertname: OncegateUnknownKeyOld
        eval_time: 25m
        exp_alerts:
          - exp_labels: { job: gate, severity: warning }
            exp_annotations:
              summary: A write through gate has had an unknown outcome for 25m 0s.
              runbook: docs/runbook.md#oncegateunknownkeyold
      - { alertname: OncegateUnknownKeyOld, eval_time: 32m, exp_alerts: [] }

  - name: a single expiry fires, and a restart does not
    interval: 1m
    input_series:
      - series: oncegate_expired_unknown_total{job="gate", route="posts"}
        values: 0x4 1x80 0x10
    alert_rule_test:
      - { alertname: OncegateUnknownKeyExpired, eval_time: 4m, exp_alerts: [] }
      - alertname: OncegateUnknownKeyExpired
        eval_time: 6m
        exp_alerts:
          - exp_labels: { route: posts, job: gate, severity: warning }
            exp_annotations:
              summary: A key of route posts expired while unknown, so a retry may now make a duplicate.
              runbook: docs/runbook.md#oncegateunknownkeyexpired
      - { alertname: OncegateUnknownKeyExpired, eval_time: 90m, exp_alerts: [] }

  - name: writes without a key fire, and logins and observe mode do not
    interval: 1m
    input_series:
      - series: oncegate_unguarded_writes_total{job="gate", route="posts", reason="missing_key"}
        values: 0x9 1x60
      - series: oncegate_unguarded_writes_total{job="gate", route="posts", reason="observe"}
        values: 0+5x70
      - series: oncegate_unguarded_writes_total{job="gate", reason="no_route"}
        values: 0+5x70
    alert_rule_test:
      - { alertname: OncegateUnguardedWrites, eval_time: 9m, exp_alerts: [] }
      - alertname: OncegateUnguardedWrites
        eval_time: 11m
        exp_alerts:
          - exp_labels: { route: posts, job: gate, severity: warning }
            exp_annotations:
              summary: Writes to route posts have no key, and pass to the CMS unguarded.
              runbook: docs/runbook.md#oncegateunguardedwrites
      - { alertname: OncegateUnguardedWrites, eval_time: 45m, exp_alerts: [] }

  - name: a growing queue fires, and a draining or small one does not
    interval: 1m
    input_series:
      - series: oncegate_inbox_events{job="gate", instance="a", state="queued"}
        values: 0+20x40
      - series: oncegate_inbox_events{job="gate", instance="b", state="queued"}
        values: 0+20x40
      - series: oncegate_inbox_events{job="gate", instance="a", state="delivered"}
        values: 0+900x40
      - series: oncegate_inbox_events{job="draining", state="queued"}
        values: 5000-20x40
      - series: oncegate_inbox_events{job="small", state="queued"}
        values: 0+2x40
    alert_rule_test:
      - { alertname: OncegateInboxGrowing, eval_time: 20m, exp_alerts: [] }
      - alertname: OncegateInboxGrowing
        eval_time: 30m
        exp_alerts:
          - exp_labels: { job: gate, severity: warning }
            exp_annotations:
              summary: The inbox of gate holds 600 queued webhooks and is growing.
              runbook: docs/runbook.md#oncegateinboxgrowing

  - name: an event that keeps waiting fires
    interval: 1m
    input_series:
      - series: oncegate_inbox_oldest_age_seconds{job="gate"}
        values: 0+60x45 0x5
    alert_rule_test:
      - { alertname: OncegateInboxStalled, eval_time: 34m, exp_alerts: [] }
      - alertname: OncegateInboxStalled
        eval_time: 40m
        exp_alerts:
          - exp_labels: { job: gate, severity: warning }
            exp_annotations:
              summary: A webhook has waited in the inbox of gate for 40m 0s.
              runbook: docs/runbook.md#oncegateinboxstalled
      - { alertname: OncegateInboxStalled, eval_time: 47m, exp_alerts: [] }

  - name: dead events fire until they are dealt with
    interval: 1m
    input_series:
      - series: oncegate_inbox_events{job="gate", instance="a", state="dead"}
        values: 0x9 2x10 0x5
      - series: oncegate_inbox_events{job="gate", instance="b", state="dead"}
        values: 0x9 2x10 0x5
      - series: oncegate_inbox_events{job="gate", instance="a", state="queued"}
        values: 7x30
    alert_rule_test:
      - { alertname: OncegateInboxDead, eval_time: 9m, exp_alerts: [] }
      - alertname: OncegateInboxDead
        eval_time: 16m
        exp_alerts:
          - exp_labels: { job: gate, severity: warning }
            exp_annotations:
              summary: gate has given up on 2 of its webhooks.
              runbook: docs/runbook.md#oncegateinboxdead
      - { alertname: OncegateInboxDead, eval_time: 22m, exp_alerts: [] }

  - name: a wrong secret fires, and stray or occasional bad requests do not
    interval: 1m
    input_series:
      - series: oncegate_webhooks_total{job="gate", route="wrong", result="bad_signature"}
        values: 0+1x40
      - series: oncegate_webhooks_total{job="gate", route="wrong", result="queued"}
        values: 50x40
      - series: oncegate_webhooks_total{job="gate", route="busy", result="bad_signature"}
        values: 0+1x40
      - series: oncegate_webhooks_total{job="gate", route="busy", result="queued"}
        values: 0+1x40
      - series: oncegate_webhooks_total{job="gate", route="quiet", result="bad_signature"}
        values: 0 1x40
    alert_rule_test:
      - { alertname: OncegateWebhookSignaturesFailing, eval_time: 15m, exp_alerts: [] }
      - alertname: OncegateWebhookSignaturesFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: { route: wrong, job: gate, severity: warning }
            exp_annotations:
              summary: Nearly every webhook to route wrong is refused for its signature.
              runbook: docs/runbook.md#oncegatewebhooksignaturesfailing

  - name: a refused reload fires, and a good one does not
    interval: 1m
    input_series:
      - series: oncegate_reloads_total{job="gate", result="ok"}
        values: 0+1x20
      - series: oncegate_reloads_total{job="gate", result="failed"}
        values: 0x9 1x10
    alert_rule_test:
      - { alertname: OncegateReloadFailed, eval_time: 9m, exp_alerts: [] }
      - alertname: OncegateReloadFailed
        eval_time: 11m
        exp_alerts:
          - exp_labels: { job: gate, severity: warning }
            exp_annotations:
              summary: gate refused a new configuration, and may not start again with it.
              runbook: docs/runbook.md#oncegatereloadfailed
