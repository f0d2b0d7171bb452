"""How far repeated runs of one set differ."""

from collections.abc import Iterable
from statistics import fmean, stdev
from typing import Final

_COMPLETE: Final = 0.9
_LATEST_RUNS: Final = 20


def spread(scores: Iterable[tuple[str, str, float]]) -> float | None:
    """Of (run, case, score), newest first: the standard deviation of the runs' means. None without two whole runs.

    A run that is still going, or that took only some cases, would look like noise. So it is left out, and the others
    are compared on the cases that all of them have.
    """
    runs: dict[str, dict[str, float]] = {}
    for run, case, score in scores:
        runs.setdefault(run, {}).setdefault(case, score)
    latest = list(runs.values())[:_LATEST_RUNS]
    largest = max(latest, key=len, default={})
    whole = [run for run in latest if len(run.keys() & largest.keys()) >= _COMPLETE * len(largest)]
    shared = [case for case in largest if all(case in run for run in whole)]
    if len(whole) < 2 or not shared:
        return None
    return stdev(fmean(run[case] for case in shared) for run in whole)
