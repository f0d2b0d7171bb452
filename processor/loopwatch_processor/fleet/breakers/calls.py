"""Which breaker a span speaks for, what it says, and whether another span has told of the same call.

Duplicates are told here as they arrive. The chains do that better, but only once a run has settled.
"""

from typing import Final

from msgspec import Struct

from loopwatch_core.breakers.fleet.policy import BreakerId, Effect, as_key, effect_of
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.text import literals
from loopwatch_core.vocabulary import DRILL
from loopwatch_processor.pipeline.chains.same_call import are_close, ids_differ, mostly_overlap, slot_of
from loopwatch_processor.pipeline.dialects.spans import read_deferred
from loopwatch_processor.pipeline.record import Record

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
    return BreakerCall(breaker, effect, record.start / 1e9, record.end / 1e9, trace_id, record.breaker.lease)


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
    read_deferred(record)
    arguments = literals.parse(excerpt) if (excerpt := record.arguments and record.arguments.excerpt.strip()) else None
    value = arguments.get(name) if isinstance(arguments, dict) else None
    return None if value is None or str(value).endswith("…") else as_key(value)


_NEIGHBOURS: Final = 16
_GENERATION_SECONDS: Final = 15.0  # SDKs batch for 5
_GENERATION_SIZE: Final = 10_000

_Place = tuple[str, str, str, bytes | int]  # service, environment and tool, then a trace or a slot of time


class Seen(Struct, gc=False):
    trace_id: bytes
    span_id: bytes
    parent: bytes
    call_id: str
    scope: str
    is_ours: bool
    start: int  # nanoseconds
    end: int
    effect: Effect
    met: tuple[str, ...] = ()  # the scopes of its duplicates


class Deduplicator:
    def __init__(self) -> None:
        self._newer: dict[_Place, list[Seen]] = {}
        self._older: dict[_Place, list[Seen]] = {}
        self._begun = 0.0

    def first_of(self, call: BreakerCall, record: Record, across_traces: bool, now: float) -> Seen | None:
        """The span that has told of this call already. If there is none, this one is remembered."""
        if now - self._begun > _GENERATION_SECONDS or len(self._newer) > _GENERATION_SIZE:
            self._older, self._newer, self._begun = self._newer, {}, now
        new = Seen(
            *(call.trace_id, record.span_id, record.parent, record.call_id, record.origin.scope),
            *(record.resolves_itself, record.start, record.end, call.effect),
        )
        tool, slot = call.breaker[:3], slot_of(record.start)
        first = next((seen for seen in self._at((*tool, call.trace_id)) if _in_one_trace(seen, new, record)), None)
        if first is None and across_traces:
            near = (seen for each in (slot, slot - 1, slot + 1) for seen in self._at((*tool, each)))
            first = next((seen for seen in near if _in_two_traces(seen, new)), None)
        if first is not None:
            first.met = (*first.met[-_NEIGHBOURS:], new.scope)
            return first
        for place in (call.trace_id, slot):
            neighbours = self._newer.setdefault((*tool, place), [])
            neighbours.append(new)
            del neighbours[:-_NEIGHBOURS]
        return None

    def _at(self, place: _Place) -> list[Seen]:
        """The latest first."""
        return [*self._older.get(place, ()), *self._newer.get(place, ())][::-1]


def _in_one_trace(seen: Seen, new: Seen, record: Record) -> bool:
    if ids_differ(seen, new):
        return False
    if seen.span_id == new.parent or seen.parent == new.span_id:
        return True
    if record.role == "remark":
        return seen.parent == new.parent and seen.start <= new.start
    if not mostly_overlap(seen, new):
        return False
    # Parallel calls overlap too, but one instrumentor sees those, under different ids.
    return bool(seen.call_id and new.call_id) or (seen.scope != new.scope and new.scope not in seen.met)


def _in_two_traces(seen: Seen, new: Seen) -> bool:
    """With an endpoint of our own, another instrumentor starts a trace of its own for the same run."""
    is_at_once = are_close(seen.start, new.start) and are_close(seen.end, new.end)
    return is_at_once and seen.is_ours != new.is_ours and new.scope not in seen.met
