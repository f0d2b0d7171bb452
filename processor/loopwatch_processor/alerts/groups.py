"""Puts the rules in groups that do not depend on each other's order."""

from typing import Final

from loopwatch_core.vocabulary import DRILL
from loopwatch_processor.alerts import (
    counts,
    figures,
    health_alerts,
    incident_alerts,
    learning_alerts,
    processor_alerts,
    store_alerts,
    traffic_alerts,
)
from loopwatch_processor.alerts.rules import SERVICE, THE_STEP, Alert, Findings, Group, RecordingRule
from loopwatch_processor.alerts.thresholds import Duration, Thresholds
from loopwatch_processor.metrics import catalogue

_PROMPTLY: Final = 10  # seconds, for rules that cost little and that somebody waits for
_DRILL_WINDOW: Final = Duration(180)


def groups(thresholds: Thresholds) -> list[Group]:
    every = thresholds.windows.evaluate_every
    promptly = Duration(min(every, _PROMPTLY))
    agents: list[RecordingRule | Alert] = [
        *counts.records(thresholds.windows),
        *figures.from_counts(),
        *health_alerts.rules(thresholds),
        *traffic_alerts.rules(thresholds),
    ]
    stored: list[RecordingRule | Alert] = [
        *figures.from_the_store(),
        *store_alerts.alerts(thresholds),
        *learning_alerts.alerts(thresholds),
    ]
    return [
        Group("loopwatch-incidents", promptly, [*incident_alerts.rules(thresholds)]),
        Group("loopwatch-agents", every, agents),
        Group("loopwatch-store", every, stored),
        Group("loopwatch-processor", every, [*processor_alerts.alerts(thresholds)]),
        Group("loopwatch-drill", promptly, [_drill(thresholds)]),
    ]


def alerts_in(groups: list[Group]) -> list[Alert]:
    return [rule for group in groups for rule in group.rules if isinstance(rule, Alert)]


def _drill(thresholds: Thresholds) -> Alert:
    """Only a finding creates its series, so a new one fires at once, while it still reads 0 for the warm-up."""
    found = f'{catalogue.FINDINGS.name}{{environment="{DRILL}"}}'
    return Alert(
        "LoopwatchDrillFinding",
        "info",
        f"group by ({SERVICE}, step, code) (\n  increase({found}[{_DRILL_WINDOW}]) > 0\n"
        f"  or ({found} unless {found} offset {_DRILL_WINDOW})\n)",
        f"A drill of {{{{ $labels.service_name }}}} caused {{{{ $labels.code }}}} on {THE_STEP}",
        findings=Findings(thresholds.windows.medium, "{{ $labels.code | urlquery }}"),
    )
