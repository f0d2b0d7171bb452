"""Alerts on counts: stuck loops, and what has stopped coming, which no incident can be about."""

from collections.abc import Iterator
from typing import Final

from loopwatch_core.vocabulary import DRILL
from loopwatch_processor.alerts.counts import EVALUATIONS, FINDINGS, RUNS, SIGNALS, STEPS, total
from loopwatch_processor.alerts.incident_alerts import covered
from loopwatch_processor.alerts.rules import NUMBER, SERVICE, THE_SERVICE, THE_STEP, Alert, Findings, RecordingRule
from loopwatch_processor.alerts.thresholds import Duration, Thresholds, Windows

_ACTIVITY: Final = "loopwatch:activity:increase"
_USUAL: Final = "loopwatch:activity_usual:increase"
_DAY: Final = Duration(86400)
_WEEK: Final = Duration(7 * 86400)
_STEADY_FOR: Final = 6  # short windows; a script that ran once is not a service that stopped


def rules(thresholds: Thresholds) -> Iterator[RecordingRule | Alert]:
    windows, volume, loops = thresholds.windows, thresholds.volume, thresholds.stuck_loops
    yield RecordingRule(_ACTIVITY, total(STEPS, 'window!="long"', f'environment!="{DRILL}"'))
    yield RecordingRule(_USUAL, _usual_activity(windows))
    yield Alert(
        "LoopwatchServiceQuiet",
        "ticket",
        f"max without (window) (\n  {_USUAL} >= {volume.quiet_min_steps}\n"
        f"  unless {_ACTIVITY} > {volume.quiet_below:g} * {_USUAL}\n)",
        f"{THE_SERVICE} has gone quiet: it sends next to none of the steps that are usual at this time",
        windows.long_hold,
        Findings(windows.long),
    )
    medium = 'window="medium"'
    ratings = _dried_up(total(EVALUATIONS, medium), total(RUNS, medium), thresholds)
    text = f"{THE_SERVICE}: far fewer of its runs than usual get an evaluation or a user's rating"
    yield Alert("LoopwatchFeedbackVolumeLow", "ticket", ratings, text, windows.long_hold, Findings(windows.long))
    followed = _dried_up(total(SIGNALS, medium, 'delivery!="unknown"'), total(SIGNALS, medium), thresholds)
    text = f"{THE_SERVICE}: far fewer of its signals than usual can be followed to a prompt"
    yield Alert("LoopwatchCoverageFalling", "ticket", followed, text, windows.long_hold, Findings(windows.long))
    stuck = f'sum by ({SERVICE}, agent, step) ({FINDINGS}{{window="medium", code="FDB-010"}})'
    yield Alert(
        "LoopwatchStuckLoops",
        "ticket",
        f"{stuck} >= {loops.min_count}\nunless {stuck}\n"
        f'  < on ({SERVICE}) group_left () {loops.min_share:g} * {RUNS}{{window="medium"}}\n'
        f"unless {covered('finding:FDB-010', windows.medium)}",
        f"{THE_SERVICE}: {{{{ $labels.agent }}}} got stuck in a loop on {THE_STEP} {NUMBER} times in {windows.medium}",
        windows.hold,
        Findings(windows.medium, "FDB-010"),
    )


def _dried_up(part: str, whole: str, thresholds: Thresholds) -> str:
    """Where `part` is far below its median share of `whole`, and enough of it was to be expected."""
    windows, evidence = thresholds.windows, thresholds.evidence
    shares = f"({part} or 0 * {whole})\n    / ({whole} >= {evidence.min_calls})"
    usual = f"quantile_over_time(0.5, ({shares})[{windows.history}:{windows.medium}] offset {windows.medium})"
    return (
        f"max without (window) (\n  {whole} * {usual} >= {evidence.min_events}\n"
        f"  unless {part}\n    >= {thresholds.volume.feedback_below:g} * {whole} * {usual}\n)"
    )


def _usual_activity(windows: Windows) -> str:
    """The same time last week. A younger service has only yesterday to go by, or on its first day the hours before."""
    medium, short = windows.medium, windows.short

    def around(ago: int) -> str:  # the least of either side, as clocks change and people are not punctual
        return f"min_over_time({_ACTIVITY}[{Duration(2 * medium)}] offset {Duration(ago - medium)})"

    def idle_if_older_than(age: Duration) -> str:  # an idle series expires, so having none then means 0
        return f"0 * count_over_time({_ACTIVITY}[{_WEEK}:{medium}] offset {age})"

    busy = f'({_ACTIVITY}{{window="short"}} > 0)[{_DAY}:{short}]'
    return "\nor ".join(
        [
            around(_WEEK),
            idle_if_older_than(_WEEK),
            f"({around(_DAY)} unless on () day_of_week() % 6 == 0)",  # Friday says nothing about the weekend
            idle_if_older_than(_DAY),
            f"(quantile_over_time(0.25, {_ACTIVITY}[{_DAY}:{short}] offset {short})\n"
            f"  and ignoring (window) count_over_time({busy}) >= {_STEADY_FOR})",
        ]
    )
