"""One test for every alert on a fixed floor: are there more bad events among the trials than it and chance allow?

A check names its events, its trials and its floor. The rules that judge them are shared, and keep them apart by the
label `check`.
"""

from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from loopwatch_processor.alerts.rules import RecordingRule, quoted
from loopwatch_processor.alerts.thresholds import Thresholds, ToolFloor

_TRIALS: Final = "loopwatch:check_trials:increase"
_EVENTS: Final = "loopwatch:check_events:increase"
_LIMIT: Final = "loopwatch:check_limit:ratio"
_EXCESS: Final = "loopwatch:check_excess:sigmas"
_BREACH: Final = "loopwatch:check_breach:ratio"
_FAILING: Final = "loopwatch:check_failing:ratio"

# A shorter window that is this far on the good side of the limit shows that the trouble is over.
_RECOVERED_SIGMAS: Final = 2


class SuccessCheck(NamedTuple):
    """The share of good trials must stay above `success`, or above a tool's own floor."""

    name: str
    events: str
    trials: str
    success: float
    tools: Sequence[ToolFloor] = ()

    def failing(self, windows: str = "long") -> str:
        """An alert's expression. Its value is the share of bad events."""
        return f'max without (window) ({_FAILING}{{check="{self.name}", window=~"{windows}"}})'


def records(checks: Sequence[SuccessCheck], thresholds: Thresholds) -> Iterator[RecordingRule]:
    for check in checks:
        own, labels = f'check="{check.name}"', {"check": check.name}
        yield RecordingRule(_TRIALS, f"({check.trials}) > 0", labels)
        yield RecordingRule(_EVENTS, f"{check.events}\nor ignoring (check) 0 * {_TRIALS}{{{own}}}", labels)
        yield RecordingRule(_LIMIT, _limit(own, check), labels)
    yield from _verdicts(thresholds)


def _limit(own: str, check: SuccessCheck) -> str:
    def limit(success: float, *matchers: str) -> str:
        return f"{1 - success:g} * group without (window) ({_TRIALS}{{{', '.join([own, *matchers])}}})"

    def matchers(rule: ToolFloor) -> list[str]:
        return [f"step={quoted(rule.tool)}", *([f"service_name={quoted(rule.service)}"] if rule.service else [])]

    return "\nor ".join([*(limit(rule.success, *matchers(rule)) for rule in check.tools), limit(check.success)])


def _verdicts(thresholds: Thresholds) -> Iterator[RecordingRule]:
    evidence, windows = thresholds.evidence, thresholds.windows
    yield RecordingRule(
        _EXCESS,
        f"({_EVENTS} / {_TRIALS} - ignoring (window) group_left () {_LIMIT})\n"
        f"* sqrt({_TRIALS} / ignoring (window) group_left () ({_LIMIT} * (1 - {_LIMIT})))",
    )
    # One run's retries come together, and are not the independent trials that the sigmas assume.
    spread_out = (
        f'{_EVENTS}{{window="{name}"}} - ignoring (window) group_left ()\n'
        f'    max_over_time({_EVENTS}{{window="short"}}[{length}]) >= {evidence.min_spread_events}'
        for name, length in (("medium", windows.medium), ("long", windows.long))
    )
    enough = "\n  or ".join([f"{_EVENTS} >= {evidence.min_events}", *spread_out])
    yield RecordingRule(
        _BREACH,
        f"clamp_max({_EVENTS} / ({_TRIALS} >= {evidence.min_calls}), 1)\n"
        f"and {_EXCESS} > {evidence.sigmas:g}\nand (\n  {enough}\n)",
    )
    still = (
        f'({_BREACH}{{window="{name}"}}\n'
        f'  unless ignoring (window) {_EXCESS}{{window=~"{shorter}"}} < -{_RECOVERED_SIGMAS})'
        for name, shorter in (("medium", "short"), ("long", "short|medium"))
    )
    yield RecordingRule(_FAILING, "\nor ".join([f'{_BREACH}{{window="short"}}', *still]))
