"""Other emitters' spans about a run that loopwatch, in the agent, describes too. They must not count twice."""

from operator import attrgetter
from typing import Final

from msgspec import Struct

from loopwatch_processor.pipeline.chains.same_call import are_close, slot_of
from loopwatch_processor.pipeline.record import Record

_RUNS_PER_GENERATION: Final = 50_000
_SLOTS_PER_GENERATION: Final = 10_000
_MAX_SERVICES: Final = 10_000

_is_ours = attrgetter("resolves_itself")


def yield_to_own_spans(records: list[Record]) -> None:
    """Within one trace. What other services did, or what ran at another time, is nobody else's and stays."""
    if all(map(_is_ours, records)):
        return
    extents: dict[str, tuple[int, int]] = {}
    for record in records:
        if record.resolves_itself and record.role == "step":
            start, end = extents.get(record.origin.service, (record.start, record.end))
            extents[record.origin.service] = min(start, record.start), max(end, record.end)
    for record in records:
        if not record.resolves_itself and not record.is_plain_code and record.origin.service in extents:
            start, end = extents[record.origin.service]
            if record.start <= end and record.end >= start:
                record.role = "plain"


def service_of(record: Record) -> tuple[str, str]:
    return record.origin.service, record.origin.environment


class OwnRuns(Struct):
    """Across traces: with an endpoint of our own, another instrumentor starts a trace of its own for the same run."""

    services: set[tuple[str, str]] = set()  # each with its environment
    newer: dict[tuple[str, str, int], list[int]] = {}  # the ends of runs, by service and slot of their start
    older: dict[tuple[str, str, int], list[int]] = {}
    count: int = 0

    def note(self, records: list[Record]) -> None:
        """The records are of one service."""
        if len(self.services) < _MAX_SERVICES:
            self.services.add(service_of(records[0]))
        for record in records:
            if record.signal_count is not None:
                if self.count >= _RUNS_PER_GENERATION or len(self.newer) >= _SLOTS_PER_GENERATION:
                    self.older, self.newer, self.count = self.newer, {}, 0
                self.newer.setdefault((*service_of(record), slot_of(record.start)), []).append(record.end)
                self.count += 1

    def has_duplicate_in(self, records: list[Record]) -> bool:
        """Whether these spans of another emitter began and ended when one of our runs in their service did."""
        return any(
            are_close(end, record.end)
            for record in records
            if not record.parent and service_of(record) in self.services
            for slot in range(slot_of(record.start) - 1, slot_of(record.start) + 2)
            for runs in (self.newer, self.older)
            for end in runs.get((*service_of(record), slot), ())
        )
