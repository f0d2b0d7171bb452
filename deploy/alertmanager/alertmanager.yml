# An example that runs as it is, and tells nobody. Add your own integrations to the receivers `page` and `ticket`.
route:
  receiver: ticket
  group_by: [service_name, environment]  # one message for a service; the processor's own alerts make one more
  group_wait: 5m  # time for a cause to arrive and inhibit its symptoms
  group_interval: 30m
  repeat_interval: 24h
  routes:
    # First, so that a drill wakes nobody even when it sets off a real alert.
    - matchers: [environment="drill"]
      receiver: drill
      group_wait: 1s
      group_interval: 10s
    - matchers: [severity="page"]
      receiver: page
      group_wait: 30s
      group_interval: 5m
      repeat_interval: 4h

receivers:
  - name: page
    # pagerduty_configs:
    #   - routing_key_file: /etc/alertmanager/pagerduty-key
    #     description: '{{ range .Alerts.Firing }}{{ .Annotations.summary }}. {{ end }}'
    #     links:
    #       - {text: Findings, href: '{{ (index .Alerts 0).Annotations.findings_url }}'}
    #       - {text: Runbook, href: '{{ (index .Alerts 0).Annotations.runbook_url }}'}
  - name: ticket
    # slack_configs:
    #   - api_url_file: /etc/alertmanager/slack-url
    #     text: >-
    #       {{ range .Alerts.Firing }}{{ .Annotations.summary }}
    #       {{ with .Annotations.findings_url }}<{{ . }}|findings>{{ end }} <{{ .Annotations.runbook_url }}|runbook>
    #       {{ end }}
  - name: drill

# A cause silences its symptoms. A ticket never silences a page.
inhibit_rules:
  # With no spans coming in, every service seems to have stopped.
  - source_matchers: [alertname=~"LoopwatchProcessorDown|LoopwatchProcessorPushingBack"]
    target_matchers:
      - alertname=~"LoopwatchServiceQuiet|LoopwatchFeedbackVolumeLow|LoopwatchCoverageFalling"
      - severity="ticket"
  - source_matchers: [alertname="LoopwatchProcessorDown"]
    target_matchers: [alertname="LoopwatchReplicaDown", severity="ticket"]
  - source_matchers: [alertname="LoopwatchLimitReached", limit=~"open_traces|spans_per_trace"]
    target_matchers: [alertname="LoopwatchCoverageFalling", severity="ticket"]
  - source_matchers: [alertname="LoopwatchForwardingStalled"]
    target_matchers: [alertname="LoopwatchProcessorLagging", consumer="forward", severity="ticket"]
    equal: [instance]

  # One broken tool is one message.
  - source_matchers: [alertname="LoopwatchBreakerOpen", severity="page"]
    target_matchers: [alertname="LoopwatchToolFailing"]
    equal: [service_name, environment, step]
  - source_matchers: [alertname=~"LoopwatchBreakerOpen|LoopwatchToolFailing"]
    target_matchers:
      - alertname=~"Loopwatch(ToolDegraded|BreakerWouldOpen|SilentFailuresRising|IgnoredFailuresRising|StuckLoops)"
      - severity="ticket"
    equal: [service_name, environment, step]

  # A page covers the ticket on the same figure.
  - source_matchers: [alertname="LoopwatchFeedbackReturnLow"]
    target_matchers: [alertname="LoopwatchFeedbackReturnDegraded", severity="ticket"]
    equal: [service_name, environment]
  - source_matchers: [alertname="LoopwatchMemoryWritesFailing"]
    target_matchers: [alertname="LoopwatchMemoryWritesDegraded", severity="ticket"]
    equal: [service_name, environment]

  # What a guardrail blocks piles up for review.
  - source_matchers: [alertname="LoopwatchGuardrailBlocksHigh"]
    target_matchers: [alertname="LoopwatchQuarantineBacklog", kind="blocked", severity="ticket"]
    equal: [service_name, environment]
