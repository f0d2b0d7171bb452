"""Events in each `window`, summed over replicas and versions. The rules about agents start from these."""

from collections.abc import Iterator
from typing import Final

from loopwatch_processor.alerts.rules import SERVICE, RecordingRule
from loopwatch_processor.alerts.thresholds import Windows
from loopwatch_processor.metrics import catalogue

STEPS: Final = "loopwatch:steps:increase"
SIGNALS: Final = "loopwatch:signals:increase"
MISSING: Final = "loopwatch:signals_missing:increase"
EXPECTED: Final = "loopwatch:signals_expected:increase"
FINDINGS: Final = "loopwatch:findings:increase"
RUNS: Final = "loopwatch:runs:increase"
EVALUATIONS: Final = "loopwatch:evaluations:increase"

_SOURCES: Final[dict[str, tuple[catalogue.Metric, str]]] = {
    STEPS: (catalogue.STEPS, "kind, step, outcome, reason"),
    SIGNALS: (catalogue.SIGNALS, "step, feedback_to, delivery"),
    MISSING: (catalogue.SIGNALS_MISSING, "agent"),
    EXPECTED: (catalogue.SIGNALS_EXPECTED, "step, rule"),
    FINDINGS: (catalogue.FINDINGS, "agent, step, code"),
    RUNS: (catalogue.RUNS, ""),
    EVALUATIONS: (catalogue.EVALUATIONS, ""),
}


def records(windows: Windows) -> Iterator[RecordingRule]:
    for name, (metric, labels) in _SOURCES.items():
        by = ", ".join(filter(None, (SERVICE, labels)))
        for window, length in (("short", windows.short), ("medium", windows.medium)):
            yield RecordingRule(name, f"sum by ({by}) (increase({metric.name}[{length}]))", {"window": window})
        # Short windows laid end to end: far fewer samples to read than the raw series have.
        yield RecordingRule(
            name, f'sum_over_time({name}{{window="short"}}[{windows.long}:{windows.short}])', {"window": "long"}
        )


def total(series: str, *matchers: str, by: str = SERVICE) -> str:
    return f"sum by (window, {by}) ({select(series, *matchers)})"


def select(series: str, *matchers: str) -> str:
    return f"{series}{{{', '.join(matchers)}}}" if matchers else series


def signals_that_count(*matchers: str, but: str = "", unless: str = "") -> str:
    """The return rate's denominator, less the delivery `but`. With `or`, a term that has no series is just left out."""
    left_out = "|".join(filter(None, ("unknown", "quarantined", but)))
    signals = select(SIGNALS, f'delivery!~"{left_out}"', *matchers)
    terms = f"{signals} or {select(MISSING, *matchers)} or -{select(EXPECTED, *matchers)}"
    return total(f"({terms})\n  unless {unless}" if unless else terms)
