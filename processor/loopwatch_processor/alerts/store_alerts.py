"""Alerts on what the store holds. Replicas all report the same, so these take the `max`."""

from collections.abc import Iterator

from loopwatch_processor.alerts import figures
from loopwatch_processor.alerts.counts import STEPS
from loopwatch_processor.alerts.incident_alerts import covered
from loopwatch_processor.alerts.rules import (
    NUMBER,
    PAGE_IN_PRODUCTION,
    PERCENT,
    SERVICE,
    THE_SERVICE,
    THE_STEP,
    Alert,
    Findings,
    commonest,
)
from loopwatch_processor.alerts.thresholds import Thresholds
from loopwatch_processor.metrics.catalogue import BREAKER_STATE, REVIEW_AGE, REVIEW_BACKLOG


def alerts(thresholds: Thresholds) -> Iterator[Alert]:
    yield from _breakers(thresholds)
    yield _quarantine(thresholds)
    yield from _learning(thresholds)


def _breakers(thresholds: Thresholds) -> Iterator[Alert]:
    def breakers(matchers: str) -> str:
        return f"max by ({SERVICE}, step) ({BREAKER_STATE.name}{{{matchers}}}) == 1"

    hold, findings = thresholds.windows.hold, Findings(thresholds.windows.medium, "FDB-001")
    tripped = 'state=~"open|half_open"'  # a breaker whose probes fail goes to and fro between the two
    breaker = f"{THE_SERVICE}: the breaker of {THE_STEP}"
    reason = commonest(STEPS, 'outcome="failed"', "; the commonest reason is {}", "reason")
    # A breaker closes a little after its tool's incident has ended.
    told = covered("failed|reason:.*|blocked", thresholds.windows.long_hold, 'state!="accepted"')
    enforced, observed = (
        breakers(f"{tripped}, {mode}") + f"\nunless {told}" for mode in ('mode="enforce"', 'mode!="enforce"')
    )
    text = f"{breaker} is open, and stops its calls{reason}"
    yield Alert("LoopwatchBreakerOpen", PAGE_IN_PRODUCTION, enforced, text, hold, findings, "/breakers")
    text = f"{breaker} is open, and would stop its calls in enforce mode{reason}"
    yield Alert("LoopwatchBreakerWouldOpen", "ticket", observed, text, hold, findings, "/breakers")
    too_long = thresholds.breakers.forced_open_for
    text = f"{breaker} has been forced open for over {too_long}"
    forced = breakers('state="forced_open"')
    yield Alert("LoopwatchBreakerLeftForcedOpen", "ticket", forced, text, too_long, findings, "/breakers")


def _quarantine(thresholds: Thresholds) -> Alert:
    limits = thresholds.quarantine
    waiting = f"sum by ({SERVICE}, kind) (max by ({SERVICE}, kind, rule) ({REVIEW_BACKLOG.name}))"
    oldest = f"max by ({SERVICE}, kind) ({REVIEW_AGE.name})"
    return Alert(
        "LoopwatchQuarantineBacklog",
        "ticket",
        f"{waiting} > {limits.max_items}\nor ({waiting} > 0\n  and {oldest} > {int(limits.max_age)})",
        f"{THE_SERVICE}: {NUMBER} items of the kind {{{{ $labels.kind }}}} wait for review: "
        f"over {limits.max_items}, or one for over {limits.max_age}",
        thresholds.windows.long_hold,
        Findings(thresholds.windows.history),
        "/review",
    )


def _learning(thresholds: Thresholds) -> Iterator[Alert]:
    health, hold, findings = thresholds.health, thresholds.windows.long_hold, Findings(thresholds.windows.history)
    yield Alert(
        "LoopwatchPolicyEffectivenessLow",
        "ticket",
        f"{figures.POLICY_EFFECTIVENESS} < {health.policy_effectiveness:g}\n"
        f"and {figures.POLICY_CHANGES} >= {health.min_policy_changes}",
        f"{THE_SERVICE}: only {PERCENT} of policy changes raised the evaluation score",
        hold,
        findings,
    )
    yield Alert(
        "LoopwatchEvaluationSpreadHigh",
        "ticket",
        f"{figures.EVALUATION_SPREAD} > {health.evaluation_spread:g}",
        f"{THE_SERVICE}: runs of {{{{ $labels.evaluation }}}} on version {{{{ $labels.version }}}} "
        'differ by {{ $value | printf "%.1f" }} points',
        hold,
        findings,
    )
    yield Alert(
        "LoopwatchLoopLatencyHigh",
        "ticket",
        f"{figures.LOOP_LATENCY} > {int(health.loop_latency)}",
        f"{THE_SERVICE}: a signal waits {{{{ $value | humanizeDuration }}}} for the policy change that answers it",
        hold,
        findings,
    )
