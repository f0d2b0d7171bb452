# What has stopped coming, and stuck loops. Services named ok-* must never raise anything.
rule_files: [../rules.yml]
evaluation_interval: 5m
tests:
  - name: ratings stop, and signals can no longer be followed
    interval: 5m
    input_series:
      - {series: 'loopwatch_signals_total{service_name="unknown", step="search", delivery="delivered"}', values: 0+10x30 300x17}
      - {series: 'loopwatch_signals_total{service_name="unknown", step="search", delivery="unknown"}', values: 0x30 10+10x17}
      - {series: 'loopwatch_signals_total{service_name="ok-never-known", step="search", delivery="unknown"}', values: 0+10x48}
      - {series: 'loopwatch_signals_total{service_name="ok-mended", step="search", delivery="delivered"}', values: 0+10x30 300x17}
      - {series: 'loopwatch_runs_total{service_name="no-ratings"}', values: 0+100x48}
      - {series: 'loopwatch_evaluations_total{service_name="no-ratings"}', values: 0+30x30 stale}
      - {series: 'loopwatch_runs_total{service_name="ok-never-rated"}', values: 0+100x48}
      - {series: 'loopwatch_runs_total{service_name="ok-seldom-rated"}', values: 0+10x48}
      - {series: 'loopwatch_evaluations_total{service_name="ok-seldom-rated"}', values: 0+0.5x30 15x17}
      - {series: 'loopwatch_runs_total{service_name="ok-evening"}', values: 0+1000x30 30100+100x17}
      - {series: 'loopwatch_evaluations_total{service_name="ok-evening"}', values: 0+100x30 3010+10x17}
    alert_rule_test:
      - {alertname: LoopwatchCoverageFalling, eval_time: 150m, exp_alerts: []}
      - {alertname: LoopwatchFeedbackVolumeLow, eval_time: 150m, exp_alerts: []}
    promql_expr_test:
      - expr: group by (service_name) (ALERTS{alertname="LoopwatchCoverageFalling", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{labels: '{service_name="unknown"}', value: 1}]
      - expr: group by (service_name) (ALERTS{alertname="LoopwatchFeedbackVolumeLow", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{labels: '{service_name="no-ratings"}', value: 1}]
      - {expr: 'max_over_time(ALERTS{service_name=~"ok-.*", alertstate="firing"}[4h])', eval_time: 4h, exp_samples: []}

  - name: a service that stops on its first day, and stuck loops
    interval: 5m
    input_series:
      - {series: 'loopwatch_steps_total{service_name="stopped", kind="tool", step="search", outcome="ok"}', values: 0+500x30 15000x17}
      - {series: 'loopwatch_steps_total{service_name="ok-ran-once", kind="tool", step="search", outcome="ok"}', values: 0 900x47}
      - {series: 'loopwatch_steps_total{service_name="ok-trickle", kind="tool", step="search", outcome="ok"}', values: 0+1x30 30x17}
      - {series: 'loopwatch_steps_total{service_name="ok-drill", kind="tool", step="search", outcome="ok", environment="drill"}', values: 0+500x30 15000x17}
      - {series: 'loopwatch_findings_total{service_name="stuck", step="search", code="FDB-010", agent="support"}', values: 0x36 1+1x11}
      - {series: 'loopwatch_findings_total{service_name="ok-muted", step="search", code="FDB-010"}', values: 0x36 1+1x11}
      - {series: 'loopwatch_incident_covers{service_name="ok-muted", step="search", measure="finding:FDB-010", state="muted"}', values: _x37 1x11}
      - {series: 'loopwatch_runs_total{service_name="stuck"}', values: 0+10x48}
      - {series: 'loopwatch_findings_total{service_name="ok-stuck-twice", step="search", code="FDB-010"}', values: 0x36 1 2x10}
      - {series: 'loopwatch_findings_total{service_name="ok-rare-among-many", step="search", code="FDB-010"}', values: 0+1x48}
      - {series: 'loopwatch_runs_total{service_name="ok-rare-among-many"}', values: 0+1000x48}
    alert_rule_test:
      - {alertname: LoopwatchServiceQuiet, eval_time: 150m, exp_alerts: []}
      - {alertname: LoopwatchStuckLoops, eval_time: 3h, exp_alerts: []}
    promql_expr_test:
      - expr: group by (service_name) (ALERTS{alertname="LoopwatchServiceQuiet", alertstate="firing"})
        eval_time: 3h
        exp_samples: [{labels: '{service_name="stopped"}', value: 1}]
      - expr: group by (service_name, agent, step) (ALERTS{alertname="LoopwatchStuckLoops", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{labels: '{service_name="stuck", agent="support", step="search"}', value: 1}]
      - {expr: 'max_over_time(ALERTS{service_name=~"ok-.*", alertstate="firing"}[4h])', eval_time: 4h, exp_samples: []}
