"""Tells the span and the log that a run's breaker has tripped."""

import logging
from typing import TYPE_CHECKING

from loopwatch._export.span import Span
from loopwatch._faults import log
from loopwatch._runtime.carrying import remote
from loopwatch_core import attributes as names
from loopwatch_core.breakers.invocation import Trip
from loopwatch_core.model.steps import Step

if TYPE_CHECKING:
    from loopwatch._runtime.runs.run import Run


def report(run: "Run", trip: Trip, step: Step, span: Span) -> None:
    if trip.ends_run:
        is_enforced = bool(run.rules.default.block and (run.answers_models or run.can_stop))
    else:
        is_enforced = bool(run.rules.for_tool(step.name).block and step.name in run.can_stop)
    span.attributes[names.BREAKER_TRIP] = trip.cause
    span.attributes.setdefault(names.BREAKER_MODE, "enforce" if is_enforced else "observe")
    what = "tripped" if is_enforced else "would have tripped"
    log_event(span, is_enforced, f"a breaker {what} at {step.name} in {step.agent} ({trip.cause}): {trip.why}")


def log_event(span: Span, is_enforced: bool, event: str) -> None:
    """Names may come from a model, so they are kept to one plain line."""
    level, trace_id = logging.WARNING if is_enforced else logging.INFO, remote.span_context(span).trace_id
    where = f"; trace {trace_id:032x}" if trace_id else ""  # spans that go nowhere have none
    log.log(level, "loopwatch: %s%s", "".join(filter(str.isprintable, event)), where)
