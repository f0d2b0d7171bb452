"""Tells a second span of one call as it arrives. The chains do that better, but only once a run has settled."""

from typing import Final

from msgspec import Struct

from loopwatch_core.fleet.policy import Effect
from loopwatch_processor.breakers.calls import BreakerCall
from loopwatch_processor.record import Record

_SLACK: Final = 0.1  # seconds between two instrumentors' start or end of one call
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
    began: float
    ended: float
    effect: Effect
    met: tuple[str, ...] = ()  # the scopes of its twins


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
            *(record.resolves_itself, call.began, call.ended, call.effect),
        )
        tool, slot = call.breaker[:3], int(call.began / _SLACK)
        first = next((seen for seen in self._at((*tool, call.trace_id)) if _in_one_trace(seen, new, record)), None)
        if first is None and across_traces:
            near = (seen for each in (slot, slot - 1, slot + 1) for seen in self._at((*tool, each)))
            first = next((seen for seen in near if _is_shadow(seen, new)), None)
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
    if seen.call_id and new.call_id and seen.call_id != new.call_id:
        return False
    if seen.span_id == new.parent or seen.parent == new.span_id:
        return True
    if record.role == "remark":
        return seen.parent == new.parent and seen.began <= new.began
    overlap = min(seen.ended, new.ended) - max(seen.began, new.began)
    if 2 * overlap <= min(seen.ended - seen.began, new.ended - new.began):
        return False
    # Parallel calls overlap too, but one instrumentor sees those, under different ids.
    return bool(seen.call_id and new.call_id) or (seen.scope != new.scope and new.scope not in seen.met)


def _is_shadow(seen: Seen, new: Seen) -> bool:
    """With an endpoint of our own, another instrumentor starts a trace of its own for the same run."""
    is_at_once = abs(seen.began - new.began) <= _SLACK and abs(seen.ended - new.ended) <= _SLACK
    return is_at_once and seen.is_ours != new.is_ours and new.scope not in seen.met
