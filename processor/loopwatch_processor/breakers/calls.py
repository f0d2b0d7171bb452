"""Which breaker a span speaks for, and what it says."""

from typing import Final

from msgspec import Struct

from loopwatch_core.fleet.names import BreakerId, as_key
from loopwatch_core.fleet.policy import Effect, effect_of
from loopwatch_core.results import literals
from loopwatch_core.rules import Rules
from loopwatch_core.vocabulary import DRILL
from loopwatch_processor.dialects.spans import finish_reading
from loopwatch_processor.record import Record

# A tool that hands off is a `tool` only when it fails, and its good calls have to count too.
CALL_KINDS: Final = frozenset({"tool", "handoff"})


class BreakerCall(Struct, gc=False):
    """Times are seconds. It is a copy, since the record changes when its trace is judged."""

    breaker: BreakerId
    effect: Effect
    began: float
    ended: float
    trace_id: bytes = b""
    lease: str = ""
    count: int = 1  # answers may come as one; 0 if this only corrects a call that was counted as an answer


def call_of(trace_id: bytes, record: Record, rules: Rules) -> BreakerCall | None:
    breaker = breaker_of(record, rules)
    if breaker is None:
        return None
    effect = effect_of(record.verdict, rules.for_tool(breaker.tool))
    return BreakerCall(breaker, effect, record.start / 1e9, record.end / 1e9, trace_id, record.breaker_probe)


def breaker_of(record: Record, rules: Rules) -> BreakerId | None:
    origin = record.origin
    if record.kind not in CALL_KINDS or record.role not in ("step", "remark") or origin.environment == DRILL:
        return None
    tool = (record.tool_name if record.kind == "handoff" else "") or record.name
    argument, key = rules.for_tool(tool).breaker_key, record.breaker_key
    if argument and not key:
        found = _argument(record, argument)
        if found is None and not record.resolves_itself:  # it could be any tenant's
            return None
        key = found or ""
    return BreakerId(origin.service, origin.environment, tool, key)


def _argument(record: Record, name: str) -> str | None:
    """None if the span does not show it."""
    finish_reading(record)
    arguments = literals.parse(excerpt) if (excerpt := record.arguments and record.arguments.excerpt.strip()) else None
    value = arguments.get(name) if isinstance(arguments, dict) else None
    return None if value is None or str(value).endswith("…") else as_key(value)
