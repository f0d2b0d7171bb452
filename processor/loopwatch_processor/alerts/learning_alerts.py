"""Alerts on the forecast and on policies. Replicas all report the same, so these take the `max`."""

from collections.abc import Iterator

from loopwatch_processor.alerts.rules import PERCENT, SERVICE, THE_SERVICE, Alert, Findings
from loopwatch_processor.alerts.thresholds import Thresholds
from loopwatch_processor.learning.forecast.model import HORIZON, LOW_PERIODS_TO_ALERT
from loopwatch_processor.metrics.catalogue import FORECAST, FORECAST_LOW, POLICY_FLAGGED, POLICY_ROLLBACKS


def alerts(thresholds: Thresholds) -> Iterator[Alert]:
    windows = thresholds.windows
    # The method is no label of the alert, which would end it and start another whenever that changed.
    selector = f"{FORECAST.name}{{service_name=%q, environment=%q}}"
    query = f"printf `{selector}` $labels.service_name $labels.environment | query"
    method = f'{{{{ with {query} }}}}, by the {{{{ . | first | label "method" }}}}{{{{ end }}}}'
    yield Alert(
        "LoopwatchPassRateForecastLow",
        "ticket",
        f"max by ({SERVICE}) ({FORECAST.name})\nand max by ({SERVICE}) ({FORECAST_LOW.name}) >= {LOW_PERIODS_TO_ALERT}",
        f"{THE_SERVICE}: the pass rate in {HORIZON} hours is forecast at {PERCENT}{method}",
        findings=Findings(windows.long),
        page="/forecast",
    )
    policy = f"{THE_SERVICE}: the policy {{{{ $labels.policy }}}}"
    rollbacks = f'{POLICY_ROLLBACKS.name}{{by="canary"}}'
    yield Alert(
        "LoopwatchCanaryRolledBack",
        "ticket",
        f"max by ({SERVICE}, policy) ({rollbacks} - min_over_time({rollbacks}[{windows.medium}])) > 0",
        f"{policy} had a canary that was significantly worse, and was rolled back",
        findings=Findings(windows.long),
        page="/policies",
    )
    yield Alert(
        "LoopwatchPolicyUnproven",
        "ticket",
        f"max by ({SERVICE}, policy) ({POLICY_FLAGGED.name}) == 1",
        f"{policy} has expired, and was never shown to help",
        windows.long_hold,
        Findings(windows.history),
        "/policies",
    )
