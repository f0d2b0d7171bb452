# Every number that the alerts use; incidents need none. Give what differs to: loopwatch rules --thresholds FILE
# Shares are written 80% or 0.8, and times 90s, 15m, 12h or 7d.

links:
  page: http://localhost:9464  # the processor's page, as the reader of an alert reaches it
  runbooks:  # by default the page's own /runbooks; or where you publish docs/runbooks.md

windows:
  short: 15m  # at least 4 scrapes
  medium: 1h  # also the window of the recorded health figures
  long: 12h
  history: 7d  # what the usual volume of feedback is learnt from
  evaluate_every: 1m
  hold: 2m  # how long a condition must last; keep it above the processor's --warmup
  long_hold: 5m  # the same, for conditions that often pass by themselves; at least 4 scrapes

# No floor raises a ticket without this much behind it.
evidence:
  min_calls: 10  # calls, signals or runs in the window
  min_events: 15  # bad ones: more than one confused run makes
  min_spread_events: 5  # or this many outside the worst short window
  sigmas: 3  # how far past its limit the share must be, in standard deviations of chance

health:
  feedback_return: 60%
  tool_success: 80%
  memory_write_ticket: 97%
  policy_effectiveness: 50%
  min_policy_changes: 4
  evaluation_spread: 5  # points of 100
  loop_latency: 7d

# Tools with a success floor of their own. The first match counts, and `service` may be left out.
tools:
  # - {service: shop, tool: fetch_page, success: 50%}

volume:
  feedback_below: 25%  # of the usual evaluations per run, or of the usual share of signals that can be followed
  quiet_below: 5%  # of the usual steps at this time of the week
  quiet_min_steps: 60  # that are usual for the window

stuck_loops:
  min_count: 3  # on one tool, in the medium window
  min_share: 1%  # of the service's runs

breakers:
  forced_open_for: 1d

quarantine:
  max_items: 100
  max_age: 3d

processor:
  journal_full: 80%
  max_lag_mb: 64

# Gives an alert another severity: page, ticket or none, which leaves it out. Only production ever pages.
severities:
  # LoopwatchEmptyResultsHigh: page

# Added to the PrometheusRule, to match your Prometheus's ruleSelector.
kubernetes_labels:
  app.kubernetes.io/name: loopwatch
