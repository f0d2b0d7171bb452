# The processor's own health.
rule_files: [../rules.yml]
tests:
  - name: one replica goes, and then the other
    interval: 1m
    input_series:
      - {series: 'up{job="lw", instance="a"}', values: 1x4 0x20}
      - {series: 'loopwatch_processor_build_info{job="lw", instance="a"}', values: 1x4 stale}
      - {series: 'up{job="lw", instance="b"}', values: 1x14 0x10}
      - {series: 'loopwatch_processor_build_info{job="lw", instance="b"}', values: 1x14 stale}
      - {series: 'up{job="other", instance="ok-not-ours"}', values: 0x25}
    alert_rule_test:
      - {alertname: LoopwatchReplicaDown, eval_time: 8m, exp_alerts: []}
      - {alertname: LoopwatchProcessorDown, eval_time: 18m, exp_alerts: []}
    promql_expr_test:
      - expr: group by (instance) (ALERTS{alertname="LoopwatchReplicaDown", alertstate="firing"})
        eval_time: 14m
        exp_samples: [{labels: '{instance="a"}', value: 1}]
      - expr: group by (severity) (ALERTS{alertname="LoopwatchProcessorDown", alertstate="firing"})
        eval_time: 21m
        exp_samples: [{labels: '{severity="page"}', value: 1}]
      - {expr: 'max_over_time(ALERTS{instance=~"ok-.*", alertstate="firing"}[21m])', eval_time: 21m, exp_samples: []}

  - name: only the series about agents are kept, until they end too
    interval: 1m
    input_series:
      - {series: 'loopwatch_steps_total{service_name="shop", kind="tool", outcome="ok"}', values: 0+5x9 stale}
    alert_rule_test:
      - {alertname: LoopwatchProcessorDown, eval_time: 9m, exp_alerts: []}
    promql_expr_test:
      - expr: group by (severity) (ALERTS{alertname="LoopwatchProcessorDown", alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{severity="page"}', value: 1}]

  - name: no replica can write to the store
    interval: 1m
    input_series:
      - {series: 'loopwatch_processor_store_up{job="lw", instance="a"}', values: 1 0x15}
      - {series: 'loopwatch_processor_store_up{job="lw", instance="b"}', values: 1x8 0x7}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="LoopwatchStoreDown", severity="page"}', eval_time: 8m, exp_samples: []}
      - expr: group by (job) (ALERTS{alertname="LoopwatchStoreDown", alertstate="firing", severity="page"})
        eval_time: 15m
        exp_samples: [{labels: '{job="lw"}', value: 1}]

  - name: everything goes wrong on one replica
    interval: 1m
    input_series:
      - {series: 'loopwatch_processor_build_info{job="lw", instance="bad"}', values: 1x25}
      - {series: 'loopwatch_processor_store_up{job="lw", instance="bad"}', values: 1x4 0x20}
      - {series: 'loopwatch_processor_journal_limit_bytes{job="lw", instance="bad"}', values: 1000000000x25}
      - {series: 'loopwatch_processor_journal_lag_bytes{job="lw", instance="bad", consumer="forward"}', values: 0x4 900000000x20}
      - {series: 'loopwatch_processor_forward_retries_total{job="lw", instance="bad"}', values: 0x4 1+1x20}
      - {series: 'loopwatch_processor_forwarded_total{job="lw", instance="bad", result="delivered"}', values: 50x25}
      - {series: 'loopwatch_processor_requests_total{job="lw", instance="bad", result="pushed_back"}', values: 0x4 1+1x20}
      - {series: 'loopwatch_processor_requests_total{job="lw", instance="bad", result="unauthenticated"}', values: 0x4 1+1x20}
      - {series: 'loopwatch_processor_requests_total{job="lw", instance="bad", result="too_large"}', values: 0x4 1+1x20}
      # These two begin with their first event.
      - {series: 'loopwatch_processor_forwarded_total{job="lw", instance="bad", result="dropped"}', values: _x5 512x20}
      - {series: 'loopwatch_processor_store_removed_total{job="lw", instance="bad", what="unreviewed", cause="size"}', values: _x5 3x20}
      - {series: 'loopwatch_processor_limit_hits_total{job="lw", instance="bad", limit="open_traces"}', values: 0x4 1+1x20}
      - {series: 'loopwatch_processor_limit_hits_total{job="lw", instance="bad", limit="monitors"}', values: 0x4 1+1x20}
      - {series: 'loopwatch_processor_errors_total{job="lw", instance="bad", stage="judge"}', values: 0x4 1x20}
      - {series: 'loopwatch_processor_label_overflows_total{job="lw", instance="bad", metric="loopwatch_steps_total"}', values: 0x4 1+1x20}
      # Old errors, one bad moment, and the ordinary course of things.
      - {series: 'loopwatch_processor_build_info{job="lw", instance="ok"}', values: 1x25}
      - {series: 'loopwatch_processor_errors_total{job="lw", instance="ok", stage="judge"}', values: 4x25}
      - {series: 'loopwatch_processor_store_up{job="lw", instance="ok"}', values: 1x4 0 1x19}
      - {series: 'loopwatch_processor_requests_total{job="lw", instance="ok", result="pushed_back"}', values: 0x4 9x20}
      - {series: 'loopwatch_processor_requests_total{job="lw", instance="ok", result="unauthenticated"}', values: 0x4 1x20}
      - {series: 'loopwatch_processor_journal_limit_bytes{job="lw", instance="ok"}', values: 1000000000x25}
      - {series: 'loopwatch_processor_journal_lag_bytes{job="lw", instance="ok", consumer="judge"}', values: 0x4 100000000 5000x19}
      - {series: 'loopwatch_processor_forward_retries_total{job="lw", instance="ok"}', values: 0x4 1+1x20}
      - {series: 'loopwatch_processor_forwarded_total{job="lw", instance="ok", result="delivered"}', values: 0+500x25}
      - {series: 'loopwatch_processor_store_removed_total{job="lw", instance="ok", what="findings", cause="age"}', values: 0x4 1+1x20}
      - {series: 'loopwatch_processor_limit_hits_total{job="lw", instance="ok", limit="label_length"}', values: 0x4 1+1x20}
    alert_rule_test:
      - {alertname: LoopwatchStoreDown, eval_time: 4m, exp_alerts: []}
      - {alertname: LoopwatchJournalFilling, eval_time: 4m, exp_alerts: []}
      - {alertname: LoopwatchProcessorLagging, eval_time: 4m, exp_alerts: []}
      - {alertname: LoopwatchForwardingStalled, eval_time: 4m, exp_alerts: []}
      - {alertname: LoopwatchProcessorPushingBack, eval_time: 4m, exp_alerts: []}
      - {alertname: LoopwatchUnauthenticatedSenders, eval_time: 4m, exp_alerts: []}
      - {alertname: LoopwatchRequestsRefused, eval_time: 4m, exp_alerts: []}
      - {alertname: LoopwatchForwardsLost, eval_time: 4m, exp_alerts: []}
      - {alertname: LoopwatchUnreviewedItemsRemoved, eval_time: 4m, exp_alerts: []}
      - {alertname: LoopwatchLimitReached, eval_time: 4m, exp_alerts: []}
      - {alertname: LoopwatchProcessorErrors, eval_time: 4m, exp_alerts: []}
      - {alertname: LoopwatchLabelOverflow, eval_time: 4m, exp_alerts: []}
    promql_expr_test:
      - expr: group by (instance) (ALERTS{alertname="LoopwatchStoreDown", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
      - expr: group by (instance) (ALERTS{alertname="LoopwatchJournalFilling", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
      - expr: group by (instance) (ALERTS{alertname="LoopwatchProcessorLagging", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
      - expr: group by (instance) (ALERTS{alertname="LoopwatchForwardingStalled", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
      - expr: group by (instance) (ALERTS{alertname="LoopwatchProcessorPushingBack", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
      - expr: group by (instance) (ALERTS{alertname="LoopwatchUnauthenticatedSenders", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
      - expr: group by (instance) (ALERTS{alertname="LoopwatchRequestsRefused", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
      - expr: group by (instance) (ALERTS{alertname="LoopwatchForwardsLost", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
      - expr: group by (instance) (ALERTS{alertname="LoopwatchUnreviewedItemsRemoved", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
      - expr: count by (instance) (ALERTS{alertname="LoopwatchLimitReached", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 2}]
      - expr: group by (instance) (ALERTS{alertname="LoopwatchProcessorErrors", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
      - expr: group by (instance) (ALERTS{alertname="LoopwatchLabelOverflow", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
      - {expr: 'max_over_time(ALERTS{instance="ok", alertstate="firing"}[25m])', eval_time: 25m, exp_samples: []}
