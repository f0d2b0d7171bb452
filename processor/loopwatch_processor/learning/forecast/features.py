"""What the model is told about one hour. Nothing here looks at a later one."""

from collections import Counter
from math import nan

from loopwatch_processor.learning.forecast.history import DAY, WEEK, History, figures_of, part


def features(history: History, hour: int) -> dict[str, float]:
    """What has no data is NaN, which LightGBM takes as such."""
    tally, level = history.tallies[hour], history.level(hour).rate
    calls, runs = part(tally, "call"), part(tally, "run")
    return {
        **{name: nan if figure.rate is None else figure.rate for name, figure in figures_of(tally).items()},
        "empty_result_rate": _share(calls, "empty"),
        "silent_failure_rate": _share(calls, "silent"),
        "blocked_call_rate": _share(calls, "blocked"),
        "unheeded_signal_rate": _share(part(tally, "response"), "ignored", "repeated"),
        "failed_run_rate": _share(runs, "failed", "timeout"),
        "findings_per_run": part(tally, "finding").total() / runs.total() if runs else nan,
        "calls_per_run": calls.total() / runs.total() if runs else nan,
        "runs": runs.total(),
        "hour_of_day": history.hour_of_day(hour),
        "pass_rate_against_day": level - history.passed(hour, DAY).rate,
        "pass_rate_against_week": level - history.passed(hour, WEEK).rate,
    }


def _share(counts: Counter[str], *words: str) -> float:
    return sum(counts[word] for word in words) / counts.total() if counts else nan
