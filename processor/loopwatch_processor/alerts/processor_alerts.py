"""Alerts on the processor itself. They find it by its metrics, so its scrape job may have any name."""

from collections.abc import Iterator
from typing import Final

from loopwatch_processor.alerts.counts import select
from loopwatch_processor.alerts.rules import PERCENT, Alert
from loopwatch_processor.alerts.thresholds import Duration, Thresholds, Windows
from loopwatch_processor.metrics import catalogue
from loopwatch_processor.metrics.catalogue import Metric

_REPLICA: Final = "The processor at {{ $labels.instance }}"
_BY: Final = "job, instance"
_SIGNS_OF_LIFE: Final = (
    catalogue.BUILD,
    catalogue.STEPS,
    catalogue.SIGNALS,
    catalogue.SIGNALS_MISSING,
    catalogue.FINDINGS,
    catalogue.RUNS,
    catalogue.BREAKER_STATE,
)


def alerts(thresholds: Thresholds) -> Iterator[Alert]:
    yield from _availability(thresholds.windows)
    yield from _backlogs(thresholds)
    yield from _losses(thresholds.windows)


def _availability(windows: Windows) -> Iterator[Alert]:
    build, hold, long_hold = catalogue.BUILD.name, windows.hold, windows.long_hold
    text = "No loopwatch processor answers, so no new alert about agents can fire"
    # A relabelling or a federation may keep the series about agents and drop the processor's own.
    silence = "\nand ".join(f"absent({metric.name})" for metric in _SIGNS_OF_LIFE)
    yield Alert("LoopwatchProcessorDown", "page", silence, text, long_hold)
    down = f"max by ({_BY}) (up == 0 and on (job) last_over_time({build}[1d]))"
    yield Alert("LoopwatchReplicaDown", "ticket", down, f"{_REPLICA} does not answer", long_hold)
    store = f"max by ({_BY}) ({catalogue.STORE_UP.name}) == 0"
    yield Alert("LoopwatchStoreDown", "ticket", store, f"{_REPLICA} cannot write to its store", hold)
    text = "No loopwatch processor can write to its store, so no incident can open"
    yield Alert("LoopwatchStoreDown", "page", f"max by (job) ({catalogue.STORE_UP.name}) == 0", text, long_hold)


def _backlogs(thresholds: Thresholds) -> Iterator[Alert]:
    limits, windows, lag = thresholds.processor, thresholds.windows, catalogue.JOURNAL_LAG.name
    # The journal's size would count what has been read already, and is only waiting to be deleted.
    filled = f"max by ({_BY}) ({lag}) / max by ({_BY}) ({catalogue.JOURNAL_LIMIT.name} > 0) > {limits.journal_full:g}"
    yield Alert(
        "LoopwatchJournalFilling", "ticket", filled, f"{_REPLICA} has filled {PERCENT} of its journal", windows.hold
    )
    yield Alert(
        "LoopwatchProcessorLagging",
        "ticket",
        f"max by ({_BY}, consumer) ({lag}) > {limits.max_lag_mb} * 1024 * 1024",
        f"{_REPLICA} has {{{{ $value | humanize1024 }}}}B still to {{{{ $labels.consumer }}}}",
        windows.long_hold,
    )
    delivered = select(catalogue.FORWARDED.name, 'result="delivered"')
    yield Alert(
        "LoopwatchForwardingStalled",
        "ticket",
        f"sum by ({_BY}) (increase({catalogue.FORWARD_RETRIES.name}[{windows.short}])) > 0\n"
        f"unless sum by ({_BY}) (increase({delivered}[{windows.short}])) > 0",
        f"{_REPLICA} cannot reach its trace backend",
        windows.long_hold,
    )


def _losses(windows: Windows) -> Iterator[Alert]:
    def alert(name: str, text: str, metric: Metric, *matchers: str, by: str = "", page: str = "") -> Alert:
        series, window = select(metric.name, *matchers), windows.medium
        # These counters have no warm-up, so increase() alone would miss the event that creates a series.
        scrapes = f"sum by ({_BY}) (count_over_time({catalogue.BUILD.name}[{window}]))"
        is_new = f"count_over_time({series}[{window}])\n    < on ({_BY}) group_left () {scrapes}"
        labels = ", ".join(filter(None, (_BY, by)))
        expr = f"sum by ({labels}) (\n  increase({series}[{window}]) > 0\n  or ({series} > 0 and {is_new})\n)"
        return Alert(name, "ticket", expr, f"{_REPLICA} {text}", windows.hold, page=page)

    def often(name: str, text: str, result: str) -> Alert:
        """Once is a restart or a stray request. Held for longer than its window, it has to keep happening."""
        series = select(catalogue.REQUESTS.name, f'result=~"{result}"')
        expr = f"sum by ({_BY}, result) (increase({series}[{windows.long_hold}])) > 0"
        return Alert(name, "ticket", expr, f"{_REPLICA} {text}", Duration(windows.long_hold + windows.hold))

    yield often("LoopwatchProcessorPushingBack", "keeps telling senders to try again later", "pushed_back")
    yield often("LoopwatchUnauthenticatedSenders", "keeps refusing senders for their token", "unauthenticated")
    yield often("LoopwatchRequestsRefused", "keeps refusing requests as {{ $labels.result }}", "invalid|too_large")
    text = "has lost telemetry on its way to the trace backend: {{ $labels.result }}"
    yield alert("LoopwatchForwardsLost", text, catalogue.FORWARDED, 'result=~"dropped|refused"', by="result")
    text = "has removed quarantined items that nobody reviewed, for their {{ $labels.cause }}"
    removed = catalogue.STORE_REMOVED, 'what="unreviewed"'
    yield alert("LoopwatchUnreviewedItemsRemoved", text, *removed, by="cause", page="/review")
    # The other limits cost only detail, or one request, which its sender retries.
    costly = 'limit=~"open_traces|spans_per_trace|watchers|connections|monitors"'
    text = "has reached its limit on {{ $labels.limit }}"
    yield alert("LoopwatchLimitReached", text, catalogue.LIMIT_HITS, costly, by="limit")
    yield alert(
        "LoopwatchProcessorErrors", "has had errors in its {{ $labels.stage }} stage", catalogue.ERRORS, by="stage"
    )
    text = "has too many label values for {{ $labels.metric }}, and counts the rest as __overflow__"
    yield alert("LoopwatchLabelOverflow", text, catalogue.OVERFLOWS, by="metric")
