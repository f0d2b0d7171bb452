# A week in coarse steps.
rule_files: [../rules.yml]
evaluation_interval: 1h
tests:
  - name: nights and weekends
    interval: 10m
    input_series:
      # Traffic from 9:00 to 17:00 on weekdays. Time 0 is a Thursday, and the second Thursday brings nothing to `dead`.
      - {series: 'loopwatch_steps_total{service_name="ok-office", kind="tool", step="search", outcome="ok"}', values: 0x53 0+100x47 4800x41 4800x53 4800+100x47 9600x41 9600x143 9600x143 9600x53 9600+100x47 14400x41 14400x53 14400+100x47 19200x41 19200x53 19200+100x47 24000x41 24000x53 24000+100x47 28800x41}
      - {series: 'loopwatch_steps_total{service_name="dead", kind="tool", step="search", outcome="ok"}', values: 0x53 0+100x47 4800x41 4800x53 4800+100x47 9600x41 9600x143 9600x143 9600x53 9600+100x47 14400x41 14400x53 14400+100x47 19200x41 19200x53 19200+100x47 24000x41 24000x143}
    promql_expr_test:
      - expr: group by (service_name) (ALERTS{alertname="LoopwatchServiceQuiet", alertstate="firing"})
        eval_time: 7d13h
        exp_samples: [{labels: '{service_name="dead"}', value: 1}]
      - expr: max_over_time(ALERTS{service_name=~"ok-office|dead", alertstate="firing"}[6d])
        eval_time: 7d8h  # after the first evening, when there was no yesterday to go by
        exp_samples: []
      - expr: max_over_time(ALERTS{service_name="ok-office", alertstate="firing"}[6h])
        eval_time: 7d13h
        exp_samples: []

  - name: a breaker that was forgotten
    interval: 1h
    input_series:
      - {series: 'loopwatch_breaker_state{service_name="forgotten", instance="a", step="search", mode="enforce", state="forced_open"}', values: 1x25}
      - {series: 'loopwatch_breaker_state{service_name="ok-maintenance", instance="a", step="search", mode="enforce", state="forced_open"}', values: 1x5 0x19}
    alert_rule_test:
      - {alertname: LoopwatchBreakerLeftForcedOpen, eval_time: 23h, exp_alerts: []}
    promql_expr_test:
      - expr: group by (service_name) (ALERTS{alertname="LoopwatchBreakerLeftForcedOpen", alertstate="firing"})
        eval_time: 25h
        exp_samples: [{labels: '{service_name="forgotten"}', value: 1}]
