# Run with: promtool test rules deploy/prometheus/tests/*.yml
# Each service is one case. Those named ok-* must never raise anything. The cases assume the shipped thresholds.
rule_files: [../rules.yml]
tests:
  - name: the figures add replicas up, and no data is no data
    interval: 1m
    input_series:
      - {series: 'loopwatch_signals_total{service_name="shop", instance="a", delivery="delivered"}', values: 0+4x10}
      - {series: 'loopwatch_signals_total{service_name="shop", instance="b", delivery="delivered"}', values: 0+2x10}
      - {series: 'loopwatch_signals_total{service_name="shop", delivery="dropped"}', values: 0+4x10}
      - {series: 'loopwatch_signals_expected_total{service_name="shop", rule="cards"}', values: 0+3x10}
      - {series: 'loopwatch_signals_total{service_name="shop", delivery="quarantined"}', values: 0+1x10}
      - {series: 'loopwatch_signals_total{service_name="shop", delivery="unknown"}', values: 0+4x10}
      - {series: 'loopwatch_signals_missing_total{service_name="shop"}', values: 0+1x10}
      - {series: 'loopwatch_steps_total{service_name="shop", kind="tool", outcome="ok"}', values: 0+2x10}
      - {series: 'loopwatch_steps_total{service_name="shop", kind="tool", outcome="unverified"}', values: 0+4x10}
      - {series: 'loopwatch_steps_total{service_name="shop", kind="tool", outcome="failed", reason="not_found"}', values: 0+2x10}
      - {series: 'loopwatch_steps_total{service_name="shop", kind="tool", outcome="paused"}', values: 0+9x10}
      - {series: 'loopwatch_steps_total{service_name="shop", kind="tool", outcome="blocked"}', values: 0+9x10}
      - {series: 'loopwatch_steps_total{service_name="shop", kind="memory_write", outcome="ok"}', values: 0+1x10}
      - {series: 'loopwatch_steps_total{service_name="never-works", kind="tool", outcome="failed"}', values: 0+1x10}
      - {series: 'loopwatch_signals_total{service_name="never-works", delivery="lost"}', values: 0+1x10}
      - {series: 'loopwatch_steps_total{service_name="blind", kind="tool", outcome="unverified"}', values: 0+1x10}
      - {series: 'loopwatch_signals_total{service_name="blind", delivery="unknown"}', values: 0+1x10}
      - {series: 'loopwatch_steps_total{service_name="idle", kind="tool", outcome="ok"}', values: 7x10}
      - {series: 'loopwatch_signals_total{service_name="idle", delivery="delivered"}', values: 7x10}
    promql_expr_test:
      - expr: round(100 * loopwatch:feedback_return:ratio)
        eval_time: 10m
        exp_samples: [{labels: '{service_name="shop"}', value: 75}, {labels: '{service_name="never-works"}', value: 0}]
      - expr: round(100 * loopwatch:feedback_return_coverage:ratio)
        eval_time: 10m
        exp_samples:
          - {labels: '{service_name="shop"}', value: 75}
          - {labels: '{service_name="never-works"}', value: 100}
          - {labels: '{service_name="blind"}', value: 0}
      - expr: round(100 * loopwatch:tool_success:ratio)
        eval_time: 10m
        exp_samples: [{labels: '{service_name="shop"}', value: 75}, {labels: '{service_name="never-works"}', value: 0}]
      - expr: round(100 * loopwatch:tool_success_coverage:ratio)
        eval_time: 10m
        exp_samples:
          - {labels: '{service_name="shop"}', value: 50}
          - {labels: '{service_name="never-works"}', value: 100}
          - {labels: '{service_name="blind"}', value: 0}
      - expr: loopwatch:memory_write_success:ratio * loopwatch:memory_write_success_coverage:ratio
        eval_time: 10m
        exp_samples: [{labels: '{service_name="shop"}', value: 1}]

  - name: tools
    interval: 1m
    input_series:
      # 1,400,000 calls a day on two replicas. From 10m to 30m all of them fail, and no incident says so.
      - {series: 'loopwatch_steps_total{service_name="big & busy", environment="prod", instance="a", kind="tool", step="get/order", outcome="ok"}', values: 0+500x10 5000x19 5500+500x69}
      - {series: 'loopwatch_steps_total{service_name="big & busy", environment="prod", instance="b", kind="tool", step="get/order", outcome="ok"}', values: 0+500x10 5000x19 5500+500x69}
      - {series: 'loopwatch_steps_total{service_name="big & busy", environment="prod", instance="a", kind="tool", step="get/order", outcome="failed", reason="timeout"}', values: _x10 0+1000x20 20000x69}
      # 1,400 calls a day, of which none ever worked.
      - {series: 'loopwatch_steps_total{service_name="small & new", kind="tool", step="search", outcome="failed", reason="auth"}', values: 0+1x100}
      # 24% fail, which takes hours to tell from 20% at this volume.
      - {series: 'loopwatch_steps_total{service_name="slow", kind="tool", step="search", outcome="ok"}', values: 0+9.88x100}
      - {series: 'loopwatch_steps_total{service_name="slow", kind="tool", step="search", outcome="failed", reason="timeout"}', values: 0+3.12x100}
      # The same outage with its incident, which is then resolved; one that is muted; and one that was accepted.
      - {series: 'loopwatch_steps_total{service_name="ok-told", kind="tool", step="pay", outcome="failed", reason="timeout"}', values: _x10 0+1000x20 20000x69}
      - {series: 'loopwatch_incident_covers{service_name="ok-told", step="pay", measure="failed", state="open"}', values: _x11 1x21 stale}
      - {series: 'loopwatch_steps_total{service_name="ok-muted", kind="tool", step="pay", outcome="failed", reason="auth"}', values: 0+9x100}
      - {series: 'loopwatch_incident_covers{service_name="ok-muted", step="pay", measure="reason:auth", state="muted"}', values: 1x100}
      - {series: 'loopwatch_steps_total{service_name="ok-accepted", kind="tool", step="pay", outcome="failed", reason="auth"}', values: 0+9x100}
      - {series: 'loopwatch_incident_covers{service_name="ok-accepted", step="pay", measure="failed", state="accepted"}', values: 1x100}
      # Its incidents are about another tool, and about another measure.
      - {series: 'loopwatch_incident_covers{service_name="small & new", step="pay", measure="failed", state="muted"}', values: 1x100}
      - {series: 'loopwatch_incident_covers{service_name="small & new", step="search", measure="slower:2.0 s", state="accepted"}', values: 1x100}
      # Two confused runs in a quiet hour. Neither is at the edge of a window, which Prometheus 3 leaves out.
      - {series: 'loopwatch_steps_total{service_name="twice", kind="tool", step="search", outcome="failed", reason="timeout"}', values: 0x34 10x20 20x44}
      - {series: 'loopwatch_steps_total{service_name="ok-1-in-2", kind="tool", step="search", outcome="ok"}', values: 0 1x99}
      - {series: 'loopwatch_steps_total{service_name="ok-1-in-2", kind="tool", step="search", outcome="failed", reason="timeout"}', values: 0 1x99}
      - {series: 'loopwatch_steps_total{service_name="ok-0-of-0", kind="tool", step="search", outcome="failed", reason="timeout"}', values: 500x100}
      - {series: 'loopwatch_steps_total{service_name="ok-one-confused-run", kind="tool", step="search", outcome="failed", reason="timeout"}', values: 0x30 12x69}
      - {series: 'loopwatch_steps_total{service_name="ok-callers-fault", kind="tool", step="search", outcome="failed", reason="invalid_arguments"}', values: 0+50x100}
      - {series: 'loopwatch_steps_total{service_name="ok-callers-fault", kind="tool", step="search", outcome="ok"}', values: 0+5x100}
      - {series: 'loopwatch_steps_total{service_name="ok-restart", kind="tool", step="search", outcome="ok"}', values: 9000+90x20 stale 0 0+90x77}
      - {series: 'loopwatch_steps_total{service_name="ok-restart", kind="tool", step="search", outcome="failed", reason="timeout"}', values: 9000+10x20 stale 0 0+10x77}
    alert_rule_test:
      - {alertname: LoopwatchToolDegraded, eval_time: 10m, exp_alerts: []}
      - alertname: LoopwatchToolDegraded
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: ticket, check: tool_failures, service_name: small & new, step: search}
            exp_annotations:
              summary: "small & new: search fails 100% of its calls, mostly with auth"
              description: A tool fails more often than usual, or than its floor allows.
              runbook_url: http://localhost:9464/runbooks#loopwatchtooldegraded
              findings_url: http://localhost:9464/findings?service=small+%26+new&tool=search&code=FDB-001&since=12h
    promql_expr_test:
      - expr: count(ALERTS{service_name="big & busy", alertstate="firing"})
        eval_time: 27m
        exp_samples: [{labels: '{}', value: 1}]
      # The big one has recovered, though its last hour is still bad.
      - {expr: 'ALERTS{service_name="big & busy"}', eval_time: 45m, exp_samples: []}
      - expr: group by (service_name) (ALERTS{alertname="LoopwatchToolDegraded", alertstate="firing"})
        eval_time: 100m
        exp_samples:
          - {labels: '{service_name="small & new"}', value: 1}
          - {labels: '{service_name="slow"}', value: 1}
          - {labels: '{service_name="twice"}', value: 1}
      - {expr: 'max_over_time(ALERTS{severity="page"}[2h])', eval_time: 100m, exp_samples: []}
      - {expr: 'max_over_time(ALERTS{service_name=~"ok-.*"}[2h])', eval_time: 100m, exp_samples: []}

  - name: the return rate and memory writes
    interval: 1m
    input_series:
      - {series: 'loopwatch_signals_total{service_name="stripped", step="track", delivery="delivered"}', values: 0+1x35}
      - {series: 'loopwatch_signals_total{service_name="stripped", step="track", delivery="stripped"}', values: 0x5 3+3x29}
      - {series: 'loopwatch_signals_missing_total{service_name="missing"}', values: 0x5 3+3x29}
      - {series: 'loopwatch_signals_total{service_name="ok-unjudged", delivery="delivered"}', values: 0+1x35}
      - {series: 'loopwatch_signals_total{service_name="ok-unjudged", delivery="unknown"}', values: 0+50x35}
      - {series: 'loopwatch_signals_total{service_name="ok-unjudged", delivery="quarantined"}', values: 0+50x35}
      # The second series is new, and reads 0 for its warm-up.
      - {series: 'loopwatch_signals_total{service_name="ok-expected", step="pay", delivery="dropped"}', values: 0x9 50+50x25}
      - {series: 'loopwatch_signals_expected_total{service_name="ok-expected", step="pay", rule="cards"}', values: _x10 0 100+50x24}
      - {series: 'loopwatch_steps_total{service_name="ok-muted", kind="memory_write", step="put", outcome="ok"}', values: 0+16x35}
      - {series: 'loopwatch_steps_total{service_name="ok-muted", kind="memory_write", step="put", outcome="failed", reason="partial"}', values: 0x5 4+4x29}
      - {series: 'loopwatch_signals_total{service_name="ok-muted", step="put", delivery="lost"}', values: 0x5 4+4x29}
      - {series: 'loopwatch_incident_covers{service_name="ok-muted", step="put", measure="failed", state="muted"}', values: 1x35}
      - {series: 'loopwatch_steps_total{service_name="writes-94", environment="unknown", kind="memory_write", step="put", outcome="ok"}', values: 0+94x35}
      - {series: 'loopwatch_steps_total{service_name="writes-94", environment="unknown", kind="memory_write", step="put", outcome="failed", reason="timeout"}', values: 0x5 6+6x29}
      - {series: 'loopwatch_steps_total{service_name="ok-callers-fault", kind="memory_write", step="put", outcome="failed", reason="not_found"}', values: 0+20x35}
      - {series: 'loopwatch_steps_total{service_name="ok-writes-98", kind="memory_write", step="put", outcome="ok"}', values: 0+980x35}
      - {series: 'loopwatch_steps_total{service_name="ok-writes-98", kind="memory_write", step="put", outcome="failed", reason="timeout"}', values: 0+20x35}
    alert_rule_test:
      - {alertname: LoopwatchFeedbackReturnDegraded, eval_time: 5m, exp_alerts: []}
      - {alertname: LoopwatchMemoryWritesDegraded, eval_time: 5m, exp_alerts: []}
      - alertname: LoopwatchMemoryWritesDegraded
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: ticket, check: memory_failures_ticket, service_name: writes-94, environment: unknown}
            exp_annotations:
              summary: "writes-94: 6% of memory writes fail, mostly put with timeout"
              description: More memory writes fail than usual, or than their floor allows.
              runbook_url: http://localhost:9464/runbooks#loopwatchmemorywritesdegraded
              findings_url: http://localhost:9464/findings?service=writes-94&environment=unknown&code=FDB-005&since=12h
    promql_expr_test:
      - expr: group by (service_name) (ALERTS{alertname="LoopwatchFeedbackReturnDegraded", alertstate="firing"})
        eval_time: 35m
        exp_samples: [{labels: '{service_name="stripped"}', value: 1}, {labels: '{service_name="missing"}', value: 1}]
      - expr: group by (service_name) (ALERTS{alertname="LoopwatchMemoryWritesDegraded", alertstate="firing"})
        eval_time: 35m
        exp_samples: [{labels: '{service_name="writes-94"}', value: 1}]
      - {expr: 'max_over_time(ALERTS{service_name=~"ok-.*", alertstate="firing"}[1h])', eval_time: 35m, exp_samples: []}
