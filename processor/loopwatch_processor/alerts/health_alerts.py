"""Tickets for the three health figures that come from traffic, where one is below its floor and no incident says so.

That is a figure which was always low, or which sank too slowly to be news. Counters cannot tell one run from many, nor
what is normal for a tool, so only incidents page.
"""

from collections.abc import Iterator
from typing import Final

from loopwatch_core.vocabulary import ACTIONS, CALLERS_FAULTS
from loopwatch_processor.alerts.checks import SuccessCheck, records
from loopwatch_processor.alerts.counts import SIGNALS, STEPS, select, signals_that_count, total
from loopwatch_processor.alerts.figures import RATED
from loopwatch_processor.alerts.incident_alerts import covered
from loopwatch_processor.alerts.rules import (
    PERCENT,
    SERVICE,
    THE_SERVICE,
    THE_STEP,
    Alert,
    Findings,
    RecordingRule,
    commonest,
    one_of,
)
from loopwatch_processor.alerts.thresholds import Thresholds

_NOT_THE_CALLERS: Final = f"reason!~{one_of(CALLERS_FAULTS)}"
_TOOLS: Final = f"kind=~{one_of(ACTIONS - {'memory_write'})}, {_NOT_THE_CALLERS}"
_WRITES: Final = f'kind="memory_write", {_NOT_THE_CALLERS}'
_FAILURES: Final = "failed|reason:.*|blocked|finding:FDB-005"
# More failures lower the return rate too, where that step's signals never did get through.
_LOSSES: Final = f"{_FAILURES}|empty|(delivery|withheld):.*|missing_signals|finding:FDB-00[678]"


def rules(thresholds: Thresholds) -> Iterator[RecordingRule | Alert]:
    health, hold, long = thresholds.health, thresholds.windows.hold, thresholds.windows.long

    # An incident's failures stay in the long window after it has ended.
    def failures(steps: str, by: str) -> tuple[str, str]:
        failed, rated = (
            total(f"{select(STEPS, steps, outcomes)}\n  unless {covered(_FAILURES, long)}", by=by)
            for outcomes in ('outcome="failed"', RATED)
        )
        return failed, rated

    lost, counted = (signals_that_count(but=but, unless=covered(_LOSSES, long)) for but in ("delivered", ""))
    returns = SuccessCheck("undelivered", f"clamp_min({lost}, 0)", counted, health.feedback_return)
    tools = SuccessCheck("tool_failures", *failures(_TOOLS, f"{SERVICE}, step"), health.tool_success, thresholds.tools)
    writes = SuccessCheck("memory_failures_ticket", *failures(_WRITES, SERVICE), health.memory_write_ticket)
    yield from records((returns, tools, writes), thresholds)

    astray = 'delivery!~"delivered|unknown|quarantined"'
    text = f"{THE_SERVICE}: {PERCENT} of feedback signals do not reach the agent that has to act"
    text += commonest(SIGNALS, astray, ", mostly from {} ({})", "step", "delivery", of_step=False)
    yield Alert("LoopwatchFeedbackReturnDegraded", "ticket", returns.failing(), text, hold, Findings(long))

    text = f"{THE_SERVICE}: {THE_STEP} fails {PERCENT} of its calls"
    text += commonest(STEPS, f'{_TOOLS}, outcome="failed"', ", mostly with {}", "reason")
    yield Alert("LoopwatchToolDegraded", "ticket", tools.failing(), text, hold, Findings(long, "FDB-001"))

    text = f"{THE_SERVICE}: {PERCENT} of memory writes fail"
    text += commonest(STEPS, f'{_WRITES}, outcome="failed"', ", mostly {} with {}", "step", "reason", of_step=False)
    lost_writes = writes.failing("short|medium|long")  # unlike failed calls, they do not come in bursts of retries
    yield Alert("LoopwatchMemoryWritesDegraded", "ticket", lost_writes, text, hold, Findings(long, "FDB-005"))
