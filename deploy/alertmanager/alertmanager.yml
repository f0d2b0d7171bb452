# An example that runs as it is, and tells nobody. Add your own integrations to the receivers `page` and `ticket`.
route:
  receiver: ticket
  # One message for each incident, one for a service's other alerts, and one for the processor's own.
  group_by: [service_name, environment, incident]
  group_wait: 5m  # so a ticket that soon becomes a page is not sent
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
    #       - {text: Incident, href: '{{ (index .Alerts 0).Annotations.incident_url }}'}
    #       - {text: Findings, href: '{{ (index .Alerts 0).Annotations.findings_url }}'}
    #       - {text: Runbook, href: '{{ (index .Alerts 0).Annotations.runbook_url }}'}
  - name: ticket
    # slack_configs:
    #   - api_url_file: /etc/alertmanager/slack-url
    #     text: >-
    #       {{ range .Alerts.Firing }}{{ .Annotations.summary }}
    #       {{ with .Annotations.incident_url }}<{{ . }}|incident>{{ end }}
    #       {{ with .Annotations.findings_url }}<{{ . }}|findings>{{ end }} <{{ .Annotations.runbook_url }}|runbook>
    #       {{ end }}
  - name: drill

# A cause silences its symptoms. Nothing silences an incident, which has its symptoms within it.
inhibit_rules:
  # With no spans coming in, every service seems to have stopped.
  - source_matchers: [alertname=~"LoopwatchProcessorDown|LoopwatchProcessorPushingBack"]
    target_matchers:
      - alertname=~"LoopwatchServiceQuiet|LoopwatchFeedbackVolumeLow|LoopwatchCoverageFalling"
      - severity="ticket"
      - incident=""
  - source_matchers: [alertname="LoopwatchProcessorDown"]
    target_matchers: [alertname="LoopwatchReplicaDown", severity="ticket"]
  - source_matchers: [alertname="LoopwatchStoreDown", severity="page"]
    target_matchers: [alertname="LoopwatchStoreDown", severity="ticket"]
    equal: [job]
  - source_matchers: [alertname="LoopwatchLimitReached", limit=~"open_traces|spans_per_trace"]
    target_matchers: [alertname="LoopwatchCoverageFalling", severity="ticket", incident=""]
  - source_matchers: [alertname="LoopwatchForwardingStalled"]
    target_matchers: [alertname="LoopwatchProcessorLagging", consumer="forward", severity="ticket"]
    equal: [instance]

  # One broken tool is one message.
  - source_matchers: [alertname="LoopwatchBreakerOpen"]
    target_matchers: [alertname=~"Loopwatch(ToolDegraded|StuckLoops)", severity="ticket", incident=""]
    equal: [service_name, environment, step]

  # What a guardrail blocks piles up for review.
  - source_matchers: [alertname="LoopwatchGuardrailBlocksHigh"]
    target_matchers: [alertname="LoopwatchQuarantineBacklog", kind="blocked", severity="ticket"]
    equal: [service_name, environment]
