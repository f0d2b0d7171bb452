# Alerts on the store's gauges, and the drill's. Services named ok-* must never raise anything.
rule_files: [../rules.yml]
tests:
  - name: replicas report the same store
    interval: 1m
    input_series:
      # Its probes keep failing.
      - {series: 'loopwatch_breaker_state{service_name="open", instance="a", step="search", mode="enforce", state="open"}', values: 0 0 1 0 1 0 1 0 1 0 1}
      - {series: 'loopwatch_breaker_state{service_name="open", instance="a", step="search", mode="enforce", state="half_open"}', values: 0 0 0 1 0 1 0 1 0 1 0}
      - {series: 'loopwatch_breaker_state{service_name="open", instance="b", step="search", mode="enforce", state="open"}', values: 0 0 1 0 1 0 1 0 1 0 1}
      - {series: 'loopwatch_breaker_state{service_name="open", environment="eu-Staging2", step="search", mode="enforce", state="open"}', values: 0 0 1x8}
      - {series: 'loopwatch_breaker_state{service_name="device", environment="devices", step="search", mode="enforce", state="open"}', values: 0 0 1x8}
      - {series: 'loopwatch_breaker_state{service_name="ok-muted", step="search", mode="enforce", state="open"}', values: 0 0 1x8}
      - {series: 'loopwatch_incident_covers{service_name="ok-muted", step="search", measure="failed", state="muted"}', values: 1x10}
      - {series: 'loopwatch_breaker_state{service_name="observed", instance="a", step="search", mode="observe", state="open"}', values: 0 0 1x8}
      - {series: 'loopwatch_breaker_state{service_name="ok-blip", instance="a", step="search", mode="enforce", state="open"}', values: 0 0 1 0x7}
      - {series: 'loopwatch_breaker_state{service_name="ok-blip", instance="a", step="search", mode="enforce", state="closed"}', values: 1 1 0 1x7}
      - {series: 'loopwatch_quarantine_backlog{service_name="many", instance="a", kind="blocked", rule="cards"}', values: 0 0 101x8}
      - {series: 'loopwatch_quarantine_backlog{service_name="old", instance="a", kind="blocked", rule="cards"}', values: 0 0 1x8}
      - {series: 'loopwatch_quarantine_oldest_age_seconds{service_name="old", kind="blocked", rule="cards"}', values: 0 0 300000x8}
      - {series: 'loopwatch_quarantine_backlog{service_name="ok-60", instance="a", kind="blocked", rule="cards"}', values: 60x10}
      - {series: 'loopwatch_quarantine_backlog{service_name="ok-60", instance="b", kind="blocked", rule="cards"}', values: 60x10}
      - {series: 'loopwatch_policy_changes{service_name="never-better", instance="a", policy="prompt", result="not_improved"}', values: 0 0 4x8}
      - {series: 'loopwatch_policy_changes{service_name="ok-two-changes", instance="a", policy="prompt", result="not_improved"}', values: 2x10}
      - {series: 'loopwatch_policy_changes{service_name="ok-two-changes", instance="b", policy="prompt", result="not_improved"}', values: 2x10}
      - {series: 'loopwatch_policy_changes{service_name="ok-half", instance="a", policy="prompt", result="improved"}', values: 3x10}
      - {series: 'loopwatch_policy_changes{service_name="ok-half", instance="a", policy="prompt", result="not_improved"}', values: 3x10}
      - {series: 'loopwatch_evaluation_spread_points{service_name="noisy", evaluation="tickets"}', values: 2 2 7x8}
      - {series: 'loopwatch_evaluation_spread_points{service_name="ok-3", instance="a", evaluation="tickets"}', values: 3x10}
      - {series: 'loopwatch_evaluation_spread_points{service_name="ok-3", instance="b", evaluation="tickets"}', values: 3x10}
      - {series: 'loopwatch_loop_latency_seconds_bucket{service_name="slow", policy="prompt", le="604800.0"}', values: 0 0 1x8}
      - {series: 'loopwatch_loop_latency_seconds_bucket{service_name="slow", policy="prompt", le="1.2096e+06"}', values: 0 0 4x8}
      - {series: 'loopwatch_loop_latency_seconds_bucket{service_name="slow", policy="prompt", le="+Inf"}', values: 0 0 4x8}
      - {series: 'loopwatch_loop_latency_seconds_bucket{service_name="ok-quick", policy="prompt", le="604800.0"}', values: 3x10}
      - {series: 'loopwatch_loop_latency_seconds_bucket{service_name="ok-quick", policy="prompt", le="+Inf"}', values: 4x10}
    alert_rule_test:
      - {alertname: LoopwatchBreakerOpen, eval_time: 1m, exp_alerts: []}
      - {alertname: LoopwatchBreakerWouldOpen, eval_time: 1m, exp_alerts: []}
      - {alertname: LoopwatchQuarantineBacklog, eval_time: 1m, exp_alerts: []}
      - {alertname: LoopwatchPolicyEffectivenessLow, eval_time: 1m, exp_alerts: []}
      - {alertname: LoopwatchEvaluationSpreadHigh, eval_time: 1m, exp_alerts: []}
      - {alertname: LoopwatchLoopLatencyHigh, eval_time: 1m, exp_alerts: []}
    promql_expr_test:
      - expr: group by (service_name, environment, severity) (ALERTS{alertname="LoopwatchBreakerOpen", alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{service_name="open", severity="page"}', value: 1}
          - {labels: '{service_name="open", environment="eu-Staging2", severity="ticket"}', value: 1}
          - {labels: '{service_name="device", environment="devices", severity="page"}', value: 1}
      - expr: group by (service_name, severity) (ALERTS{alertname="LoopwatchBreakerWouldOpen", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{service_name="observed", severity="ticket"}', value: 1}]
      - expr: group by (service_name) (ALERTS{alertname="LoopwatchQuarantineBacklog", alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{service_name="many"}', value: 1}
          - {labels: '{service_name="old"}', value: 1}
      - expr: group by (service_name) (ALERTS{alertname="LoopwatchPolicyEffectivenessLow", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{service_name="never-better"}', value: 1}]
      - expr: group by (service_name) (ALERTS{alertname="LoopwatchEvaluationSpreadHigh", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{service_name="noisy"}', value: 1}]
      - expr: group by (service_name) (ALERTS{alertname="LoopwatchLoopLatencyHigh", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{service_name="slow"}', value: 1}]
      - {expr: 'max_over_time(ALERTS{service_name=~"ok-.*", alertstate="firing"}[10m])', eval_time: 10m, exp_samples: []}

  - name: a drill's finding fires at once, during the warm-up, and again for the next drill
    interval: 1m
    input_series:
      - {series: 'loopwatch_findings_total{service_name="shop", step="search", code="FDB-005", environment="drill"}', values: _x2 0 1x6 2}
      - {series: 'loopwatch_findings_total{service_name="ok-real", step="search", code="FDB-005", environment="prod"}', values: _x2 0 1x6 2}
    alert_rule_test:
      - {alertname: LoopwatchDrillFinding, eval_time: 1m, exp_alerts: []}
      - {alertname: LoopwatchDrillFinding, eval_time: 9m, exp_alerts: []}
    promql_expr_test:
      - expr: group by (service_name, code) (ALERTS{alertname="LoopwatchDrillFinding", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{service_name="shop", code="FDB-005"}', value: 1}]
      - expr: group by (service_name, code) (ALERTS{alertname="LoopwatchDrillFinding", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{service_name="shop", code="FDB-005"}', value: 1}]
