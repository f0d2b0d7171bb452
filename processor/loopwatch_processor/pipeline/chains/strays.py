"""Spans that came in a trace of their own, since their instrumentor could not see the span around them.

A client's instrumentor repeats each model call of the framework's in this way. In Node, a provider without a context
manager does it to every span of a run.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Final, NamedTuple

from loopwatch_core.bounded import put_bounded
from loopwatch_core.model.steps import Origin
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.pipeline.chains.same_call import ROUNDING, Request, is_same_request, request_of
from loopwatch_processor.pipeline.record import Record

_CALLS_PER_GENERATION: Final = 20_000
_CALLS_SEARCHED: Final = 32
_MAX_ORIGINS: Final = 10_000
_MAX_LONE: Final = 10_000

_Slot = tuple[str, int, int]  # the service, the tokens, and the second in which the call ended


class _Call(NamedTuple):
    request: Request
    trace_id: bytes
    is_lone: bool


class Echoes:
    """Finds the lone model calls that another instrumentor of their service describes too."""

    def __init__(self) -> None:
        self.services: set[str] = set()  # that have sent a lone model call; no other's calls are remembered
        self._newer: dict[_Slot, list[_Call]] = {}
        self._older: dict[_Slot, list[_Call]] = {}
        self._count = 0

    def watch(self, service: str) -> bool:
        """Whether the service is new."""
        if service in self.services or len(self.services) >= _MAX_ORIGINS:
            return False
        self.services.add(service)
        return True

    def see(self, trace_id: bytes, records: Iterable[Record]) -> Iterator[bytes]:
        """The ids of the traces that these records show to be echoes. Either of the two spans may come first."""
        for record in records:
            if record.kind == "model" and record.role == "step" and record.origin.service in self.services:
                call = _Call(request_of(record), trace_id, not (record.parent or record.resolves_itself))
                slot = record.origin.service, record.tokens, record.end // SECOND
                if echo := self._take_twin(call, slot):
                    yield echo
                else:
                    self._remember(call, slot)

    def _take_twin(self, call: _Call, slot: _Slot) -> bytes:
        for second in range(slot[2] - 1, slot[2] + 2):
            for generation in (self._newer, self._older):
                others = generation.get((*slot[:2], second), [])
                for other in others[-_CALLS_SEARCHED:]:
                    if other.request.scope != call.request.scope and other.trace_id != call.trace_id:
                        for outer, inner in ((other, call), (call, other)):
                            if inner.is_lone and is_same_request(outer.request, inner.request):
                                others.remove(other)
                                return inner.trace_id
        return b""

    def _remember(self, call: _Call, slot: _Slot) -> None:
        if self._count >= _CALLS_PER_GENERATION:
            self._older, self._newer, self._count = self._newer, {}, 0
        self._newer.setdefault(slot, []).append(call)
        self._count += 1


class ScatteredRuns:
    """Finds the one-span traces that make up one run. Runs that overlap cannot be told apart, and are left alone."""

    def __init__(self) -> None:
        self.lone: dict[bytes, Record] = {}  # by trace
        self.news = 0  # scattered spans since the runs were last taken
        self._kinds: dict[Origin, set[str]] = {}  # of the lone spans so far

    @property
    def is_filling(self) -> bool:
        """Whether the runs have to be taken before their spans are forgotten."""
        return 2 * self.news >= _MAX_LONE

    def note(self, trace_id: bytes, record: Record) -> None:
        if record.resolves_itself or not (record.role == "workflow" or record.kind in ("model", "tool")):
            return
        put_bounded(self.lone, trace_id, record, _MAX_LONE)
        if record.origin not in self._kinds:
            put_bounded(self._kinds, record.origin, set(), _MAX_ORIGINS)
        self._kinds[record.origin].add(record.kind)
        self.news += self.is_scattered(trace_id)

    def is_scattered(self, trace_id: bytes) -> bool:
        """Lone calls of one kind are ordinary, as from a model's client or an MCP server."""
        record = self.lone.get(trace_id)
        return record is not None and {"model", "tool"} <= self._kinds.get(record.origin, set())

    def forget(self, trace_id: bytes) -> None:
        """Its chain is being closed. A model call that is still alone must not stand in for its tools' spans."""
        if self.is_scattered(trace_id) and (record := self.lone[trace_id]).kind == "model" and not record.parent:
            record.flaw = "own_trace"
        self.lone.pop(trace_id, None)

    def take_runs(self) -> Iterator[list[tuple[bytes, Record]]]:
        """Each run's spans with their traces, the outermost first."""
        self.news = 0
        by_origin: dict[Origin, list[tuple[bytes, Record]]] = defaultdict(list)
        for trace_id in filter(self.is_scattered, self.lone):
            by_origin[self.lone[trace_id].origin].append((trace_id, self.lone[trace_id]))
        for spans in by_origin.values():
            for group in _overlapping(spans):
                outer_id, outer = max(group, key=lambda span: span[1].end - span[1].start)
                if _is_one_run(outer, [record for _, record in group]):
                    del self.lone[outer_id]
                    yield sorted(group, key=lambda span: span[0] != outer_id)


def _overlapping(spans: list[tuple[bytes, Record]]) -> list[list[tuple[bytes, Record]]]:
    groups: list[list[tuple[bytes, Record]]] = []
    end = 0
    for span in sorted(spans, key=lambda span: (span[1].start, -span[1].end)):
        if not groups or (span[1].start >= end - ROUNDING and span[1].end > end + ROUNDING):
            groups.append([])
        groups[-1].append(span)
        end = max(end, span[1].end)
    return groups


def _is_one_run(outer: Record, records: list[Record]) -> bool:
    """One span lies around all, and the model calls take turns in one conversation. The records are in order."""
    calls = [record for record in records if record.kind == "model"]
    if outer.role != "workflow" or not calls or not any(record.kind == "tool" for record in records):
        return False
    return (
        all(outer.start - ROUNDING <= record.start and record.end <= outer.end + ROUNDING for record in records)
        and all(earlier.end <= later.start + ROUNDING for earlier, later in pairwise(calls))
        and len({call.prompt.opening for call in calls if call.prompt is not None}) <= 1
    )
