"""A tool's recent calls, in time buckets. Windows of several replicas add up to what one would have counted."""

import math
from collections.abc import Iterable
from typing import Final

from msgspec import Struct

from loopwatch_core.breakers.fleet.policy import BreakerPolicy

_BUCKETS: Final = 20
FRESH: Final = 60.0  # older failures still count, but cannot be the last straw: the tool may be back since


class Bucket(Struct, array_like=True):
    """Of failures and their runs it keeps the latest few, which is all that the thresholds can ask about."""

    calls: int = 0
    failures: int = 0
    last_answer: float = 0.0
    failed_at: list[float] = []
    runs: dict[str, float] = {}  # by trace id, when each last failed


class Window(Struct, array_like=True):
    cleared: float = 0.0  # the breaker's, when this was begun
    buckets: dict[int, Bucket] = {}  # by their start, in milliseconds

    def add_answers(self, count: int, at: float, policy: BreakerPolicy) -> None:
        bucket = self._bucket(at, policy)
        bucket.calls += count
        bucket.last_answer = max(bucket.last_answer, at)

    def add_failure(self, run: str, at: float, policy: BreakerPolicy, is_new_call: bool = True) -> None:
        bucket = self._bucket(at, policy)
        bucket.failures += 1
        bucket.calls += is_new_call
        bucket.failed_at = sorted([*bucket.failed_at, at])[-policy.failures_running :]
        bucket.runs[run] = max(at, bucket.runs.get(run, at))
        if len(bucket.runs) > policy.min_runs:
            del bucket.runs[min(bucket.runs, key=bucket.runs.__getitem__)]

    def forget_old(self, now: float, policy: BreakerPolicy) -> None:
        self.buckets = dict(self.current(now, policy))

    def current(self, now: float, policy: BreakerPolicy) -> list[tuple[int, Bucket]]:
        oldest = (now - policy.window) * 1000
        return [(start, bucket) for start, bucket in self.buckets.items() if start >= oldest]

    def _bucket(self, at: float, policy: BreakerPolicy) -> Bucket:
        width = math.ceil(policy.window * 1000 / _BUCKETS)
        start = int(at * 1000) // width * width
        return self.buckets.get(start) or self.buckets.setdefault(start, Bucket())


class WindowTotals(Struct, frozen=True):
    """`running` and the counts of runs are exact up to their thresholds."""

    calls: int = 0
    failures: int = 0
    runs: int = 0  # that had a failure
    running: int = 0  # failures since the last answer
    running_runs: int = 0
    last_failure: float = 0.0
    last_run: str = ""

    def cause_to_trip(self, now: float, policy: BreakerPolicy) -> str | None:
        if now - self.last_failure > FRESH:
            return None
        if self.running >= policy.failures_running and self.running_runs >= policy.min_runs:
            return f"the last {policy.failures_running} calls failed"
        is_enough = self.calls >= policy.min_calls and self.runs >= policy.min_runs
        if is_enough and self.failures / self.calls >= policy.failure_rate:
            return f"{self.failures} of {self.calls} calls failed"
        return None


def add_up(windows: Iterable[Window], cleared: float, now: float, policy: BreakerPolicy) -> WindowTotals:
    """Windows begun before the breaker was last `cleared` are left out."""
    buckets = [bucket for window in windows if window.cleared >= cleared for _, bucket in window.current(now, policy)]
    last_answer = max((bucket.last_answer for bucket in buckets), default=0.0)
    by_time = sorted((at, run) for bucket in buckets for run, at in bucket.runs.items())
    last_failure, last_run = by_time[-1] if by_time else (0.0, "")
    return WindowTotals(
        calls=sum(bucket.calls for bucket in buckets),
        failures=sum(bucket.failures for bucket in buckets),
        runs=len({run for _, run in by_time}),
        running=sum(at > last_answer for bucket in buckets for at in bucket.failed_at),
        running_runs=len({run for at, run in by_time if at > last_answer}),
        last_failure=last_failure,
        last_run=last_run,
    )
