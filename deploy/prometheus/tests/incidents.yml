# One alert for each incident.
rule_files: [../rules.yml]
tests:
  - name: each incident is named for what it is about
    interval: 1m
    input_series:
      - {series: 'loopwatch_incident_open{incident="1", kind="memory_write", measure="failed", severity="page"}', values: _ 1 stale}
      - {series: 'loopwatch_incident_open{incident="2", kind="memory_write", measure="failed", severity="ticket"}', values: _ 1 stale}
      - {series: 'loopwatch_incident_open{incident="3", kind="tool", measure="failed", symptoms="finding:FDB-003", severity="page"}', values: _ 1 stale}
      - {series: 'loopwatch_incident_open{incident="4", kind="tool", measure="failed", symptoms="finding:FDB-003,reason:timeout", severity="ticket"}', values: _ 1 stale}
      - {series: 'loopwatch_incident_open{incident="5", kind="retrieval", measure="reason", value="timeout", severity="ticket"}', values: _ 1 stale}
      - {series: 'loopwatch_incident_open{incident="6", kind="model", measure="failed", severity="page"}', values: _ 1 stale}
      - {series: 'loopwatch_incident_open{incident="7", measure="run_state", value="failed", severity="page"}', values: _ 1 stale}
      - {series: 'loopwatch_incident_open{incident="8", kind="guardrail", measure="blocked", severity="ticket"}', values: _ 1 stale}
      - {series: 'loopwatch_incident_open{incident="9", kind="tool", measure="delivery", value="stripped", severity="page"}', values: _ 1 stale}
      - {series: 'loopwatch_incident_open{incident="10", kind="tool", measure="delivery", value="misrouted", severity="ticket"}', values: _ 1 stale}
      - {series: 'loopwatch_incident_open{incident="11", kind="tool", measure="finding", value="FDB-008", severity="ticket"}', values: _ 1 stale}
      - {series: 'loopwatch_incident_open{incident="12", kind="tool", measure="withheld", value="dropped", severity="ticket"}', values: _ 1 stale}
      - {series: 'loopwatch_incident_open{incident="13", kind="tool", measure="delivery", value="lost", severity="ticket"}', values: _ 1 stale}
      - {series: 'loopwatch_incident_open{incident="14", kind="tool", measure="response", value="ignored", severity="ticket"}', values: _ 1 stale}
      - {series: 'loopwatch_incident_open{incident="15", kind="retrieval", measure="empty", severity="page"}', values: _ 1 stale}
      - {series: 'loopwatch_incident_open{incident="16", kind="tool", measure="finding", value="FDB-010", severity="ticket"}', values: _ 1 stale}
      - {series: 'loopwatch_incident_open{incident="17", kind="tool", measure="unverified", severity="ticket"}', values: _ 1 stale}
      - {series: 'loopwatch_incident_open{incident="18", measure="missing_signals", severity="ticket"}', values: _ 1 stale}
      - {series: 'loopwatch_incident_open{incident="19", kind="tool", measure="fields_lost", value="total", severity="ticket"}', values: _ 1 stale}
    alert_rule_test:
      - {alertname: LoopwatchMemoryWritesFailing, eval_time: 2m, exp_alerts: []}
      - {alertname: LoopwatchMemoryWritesDegraded, eval_time: 2m, exp_alerts: []}
      - {alertname: LoopwatchToolFailing, eval_time: 2m, exp_alerts: []}
      - {alertname: LoopwatchSilentFailuresRising, eval_time: 2m, exp_alerts: []}
      - {alertname: LoopwatchToolDegraded, eval_time: 2m, exp_alerts: []}
      - {alertname: LoopwatchModelFailing, eval_time: 2m, exp_alerts: []}
      - {alertname: LoopwatchRunsFailing, eval_time: 2m, exp_alerts: []}
      - {alertname: LoopwatchGuardrailBlocksHigh, eval_time: 2m, exp_alerts: []}
      - {alertname: LoopwatchFeedbackReturnLow, eval_time: 2m, exp_alerts: []}
      - {alertname: LoopwatchMisroutedSignalsRising, eval_time: 2m, exp_alerts: []}
      - {alertname: LoopwatchStrippedSignalsRising, eval_time: 2m, exp_alerts: []}
      - {alertname: LoopwatchDroppedSignalsRising, eval_time: 2m, exp_alerts: []}
      - {alertname: LoopwatchFeedbackReturnDegraded, eval_time: 2m, exp_alerts: []}
      - {alertname: LoopwatchIgnoredFailuresRising, eval_time: 2m, exp_alerts: []}
      - {alertname: LoopwatchEmptyResultsHigh, eval_time: 2m, exp_alerts: []}
      - {alertname: LoopwatchStuckLoops, eval_time: 2m, exp_alerts: []}
      - {alertname: LoopwatchCoverageFalling, eval_time: 2m, exp_alerts: []}
      - {alertname: LoopwatchFeedbackVolumeLow, eval_time: 2m, exp_alerts: []}
      - {alertname: LoopwatchIncident, eval_time: 2m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, incident, severity) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="LoopwatchMemoryWritesFailing", incident="1", severity="page"}', value: 1}
          - {labels: '{alertname="LoopwatchMemoryWritesDegraded", incident="2", severity="ticket"}', value: 1}
          - {labels: '{alertname="LoopwatchToolFailing", incident="3", severity="page"}', value: 1}
          - {labels: '{alertname="LoopwatchSilentFailuresRising", incident="4", severity="ticket"}', value: 1}
          - {labels: '{alertname="LoopwatchToolDegraded", incident="5", severity="ticket"}', value: 1}
          - {labels: '{alertname="LoopwatchModelFailing", incident="6", severity="page"}', value: 1}
          - {labels: '{alertname="LoopwatchRunsFailing", incident="7", severity="page"}', value: 1}
          - {labels: '{alertname="LoopwatchGuardrailBlocksHigh", incident="8", severity="ticket"}', value: 1}
          - {labels: '{alertname="LoopwatchFeedbackReturnLow", incident="9", severity="page"}', value: 1}
          - {labels: '{alertname="LoopwatchMisroutedSignalsRising", incident="10", severity="ticket"}', value: 1}
          - {labels: '{alertname="LoopwatchStrippedSignalsRising", incident="11", severity="ticket"}', value: 1}
          - {labels: '{alertname="LoopwatchDroppedSignalsRising", incident="12", severity="ticket"}', value: 1}
          - {labels: '{alertname="LoopwatchFeedbackReturnDegraded", incident="13", severity="ticket"}', value: 1}
          - {labels: '{alertname="LoopwatchIgnoredFailuresRising", incident="14", severity="ticket"}', value: 1}
          - {labels: '{alertname="LoopwatchEmptyResultsHigh", incident="15", severity="page"}', value: 1}
          - {labels: '{alertname="LoopwatchStuckLoops", incident="16", severity="ticket"}', value: 1}
          - {labels: '{alertname="LoopwatchCoverageFalling", incident="17", severity="ticket"}', value: 1}
          - {labels: '{alertname="LoopwatchFeedbackVolumeLow", incident="18", severity="ticket"}', value: 1}
          - {labels: '{alertname="LoopwatchIncident", incident="19", severity="ticket"}', value: 1}

  # A symptom shows first, and its cause at 3m. It is a page from 5m, acknowledged at 7m, and has another cause from 9m.
  # One replica learns of each change a minute late. No processor answers from 11m to 19m, and at 22m it is muted.
  - name: it is one ticket and then one page, whatever else changes
    interval: 1m
    input_series:
      - {series: 'loopwatch_incident_open{job="lw", instance="a", service_name="shop", environment="prod", agent="support", incident="5f0c", kind="agent", step="support", measure="failed", summary="failed", severity="ticket", state="open"}', values: _ 1 1 stale}
      - {series: 'loopwatch_incident_open{job="lw", instance="b", service_name="shop", environment="prod", agent="support", incident="5f0c", kind="agent", step="support", measure="failed", summary="failed", severity="ticket", state="open"}', values: _ _ 1 1 stale}
      - {series: 'loopwatch_incident_open{job="lw", instance="a", service_name="shop", environment="prod", agent="support", incident="5f0c", kind="tool", step="refund", measure="empty", summary="found nothing", severity="ticket", state="open"}', values: _x3 1 1 stale}
      - {series: 'loopwatch_incident_open{job="lw", instance="b", service_name="shop", environment="prod", agent="support", incident="5f0c", kind="tool", step="refund", measure="empty", summary="found nothing", severity="ticket", state="open"}', values: _x4 1 1 stale}
      - {series: 'loopwatch_incident_open{job="lw", instance="a", service_name="shop", environment="prod", agent="support", incident="5f0c", kind="tool", step="refund", measure="empty", summary="found nothing", severity="page", state="open"}', values: _x5 1 1 stale}
      - {series: 'loopwatch_incident_open{job="lw", instance="b", service_name="shop", environment="prod", agent="support", incident="5f0c", kind="tool", step="refund", measure="empty", summary="found nothing", severity="page", state="open"}', values: _x6 1 1 stale}
      - {series: 'loopwatch_incident_open{job="lw", instance="a", service_name="shop", environment="prod", agent="support", incident="5f0c", kind="tool", step="refund", measure="empty", summary="found nothing", severity="page", state="acknowledged"}', values: _x7 1 1 stale}
      - {series: 'loopwatch_incident_open{job="lw", instance="a", service_name="shop", environment="prod", agent="support", incident="5f0c", kind="tool", step="log_in", measure="failed", summary="failed", severity="page", state="acknowledged"}', values: _x9 1 1 stale _x8 1 1 stale}
      - {series: 'loopwatch_incident_rate_ratio{incident="5f0c", period="before"}', values: 0.02x10 stale}
      - {series: 'loopwatch_incident_rate_ratio{incident="5f0c", period="after"}', values: 0.9x10 stale}
      - {series: 'loopwatch_processor_store_up{job="lw", instance="a"}', values: 1x10 stale _x8 1x5}
    alert_rule_test:
      - alertname: LoopwatchEmptyResultsHigh
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: page, incident: 5f0c, service_name: shop, environment: prod, agent: support, step: refund}
            exp_annotations:
              summary: "shop (prod): log_in: failed, 90% (usually 2%)"
              description: A tool or retriever finds nothing far more often than usual.
              incident_url: http://localhost:9464/incidents/5f0c
              runbook_url: http://localhost:9464/runbooks#loopwatchemptyresultshigh
              findings_url: http://localhost:9464/findings?service=shop&environment=prod&tool=refund&agent=support&code=FDB-002&since=12h
    promql_expr_test:
      # In how many evaluations each alert fired: from 1m to 4m, and from 5m to 21m.
      - expr: sum by (alertname, severity, step) (count_over_time(ALERTS{incident="5f0c"}[1h]))
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="LoopwatchRunsFailing", severity="ticket", step="support"}', value: 4}
          - {labels: '{alertname="LoopwatchEmptyResultsHigh", severity="page", step="refund"}', value: 17}

  - name: an open breaker makes its incident a page, and raises no alert of its own
    interval: 1m
    input_series:
      - {series: 'loopwatch_incident_open{environment="prod", step="pay", incident="1", kind="tool", measure="failed", severity="ticket"}', values: 1x9}
      - {series: 'loopwatch_incident_covers{environment="prod", step="pay", measure="failed", state="open"}', values: 1x9}
      - {series: 'loopwatch_breaker_state{environment="prod", step="pay", mode="enforce", state="open"}', values: 0 1x4 0x4}
      - {series: 'loopwatch_incident_open{environment="dev", step="pay", incident="2", kind="tool", measure="failed", severity="ticket"}', values: 1x9}
      - {series: 'loopwatch_incident_covers{environment="dev", step="pay", measure="failed", state="open"}', values: 1x9}
      - {series: 'loopwatch_breaker_state{environment="dev", step="pay", mode="enforce", state="open"}', values: 0 1x4 0x4}
    promql_expr_test:
      - expr: sum by (alertname, severity, environment) (count_over_time(ALERTS{step="pay"}[1h]))
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="LoopwatchToolDegraded", severity="ticket", environment="prod"}', value: 3}
          - {labels: '{alertname="LoopwatchBreakerOpen", severity="page", environment="prod"}', value: 7}
          - {labels: '{alertname="LoopwatchToolDegraded", severity="ticket", environment="dev"}', value: 10}
