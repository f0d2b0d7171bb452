"""Cuts the observations into short slices of time, which is how the detector of incidents reads them."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter
from typing import Final, NamedTuple

import msgspec
from msgspec import Struct

from loopwatch_core.bounded import put_bounded
from loopwatch_core.model.findings import cause_in
from loopwatch_core.model.steps import Origin
from loopwatch_core.text.fingerprints import digest
from loopwatch_processor.common import limits
from loopwatch_processor.pipeline.chains.judged import Judged
from loopwatch_processor.pipeline.counts import Amount, Counts, Observation, Place
from loopwatch_processor.pipeline.details import is_detail

MINUTE: Final = 60 * 10**9
MAX_TENANTS: Final = 1_000  # in an hour
MAX_NEW_STEPS_PER_SERVICE: Final = 2_000  # in an hour
MAX_NEW_STEPS: Final = 20_000
CONVERSATIONS_KEPT: Final = 256  # those with the lowest digests, from which their number can be estimated

_RUNS_IN_A_SLICE: Final = 16
_MAX_CUTS: Final = 40  # in one stretch of an agent's time, so that the detector's work does not grow with the traffic
_MAX_STRETCHES: Final = 10_000
_TROUBLES: Final = frozenset({"failed", "empty", "blocked", "withheld", "finding", "run_state", "missing_signals"})
_OF_EVERY_RUN: Final = frozenset({"calls", "runs", "ended"})
_end: Final = attrgetter("end")


class SlicePart(Struct, array_like=True):
    """One step's part of a slice. The kind and the step are empty for the agent's runs."""

    kind: str
    step: str
    counts: dict[str, Amount]
    conversations: dict[str, set[int]] = {}  # their digests, by the facts that tell of trouble
    caught: str = ""


class Slice(Struct, array_like=True):
    """Some runs of one agent that ended close together. With no tenant, it holds those of all tenants."""

    origin: Origin
    agent: str
    tenant: str
    end: int
    parts: dict[tuple[str, str], SlicePart] = {}
    conversations: set[int] = set()
    runs: int = 0
    is_troubled: bool = False


class ObservedTrace(NamedTuple):
    """The observations of one trace, with what else an incident tells of it."""

    end: int
    observations: list[Observation]
    tenant: str = ""
    caught: tuple[tuple[str, str], ...] = ()  # a step's name, and the exception that it swallowed

    @classmethod
    def of(cls, judged: Judged, observations: list[Observation]) -> "ObservedTrace":
        end = judged.runs[0].record.end if judged.runs else max(each.at for each in observations)
        caught = {each.step.name: cause for each in judged.findings if (cause := cause_in(each))}
        return cls(end, observations, judged.tenant, tuple(caught.items()))


decode_slices: Final = msgspec.msgpack.Decoder(list[Slice]).decode
_Key = tuple[Origin, str, str, int]  # an origin, an agent, a tenant and a stretch of time


class _Admissions:
    """Bounds the tenants and the steps of an hour. Names that never repeat would each cost a monitor."""

    def __init__(self) -> None:
        self._hour = 0
        self._tenants: set[str] = set()
        self._places: dict[Place, bool] = {}  # and whether each came again, which admits it in the next hour too
        self._new: Counter[str | None] = Counter()  # by service, and in all

    def advance(self, at: int) -> None:
        if (hour := at // (60 * MINUTE)) not in (self._hour, self._hour - 1):
            self._hour, self._tenants, self._new = hour, set(), Counter()
            self._places = {place: False for place, came_again in self._places.items() if came_again}

    def admits_tenant(self, tenant: str) -> bool:
        if len(self._tenants) >= MAX_TENANTS and tenant not in self._tenants:
            limits.hit("tenants")
            return False
        self._tenants.add(tenant)
        return True

    def admits_run(self, observations: list[Observation]) -> bool:
        """All of an agent's run or none of it, since a step that was left out would seem to be skipped."""
        places, service = self._places, observations[0].place.service
        if new := {each.place for each in observations if each.place not in places}:
            if self._new[service] >= MAX_NEW_STEPS_PER_SERVICE or self._new[None] >= MAX_NEW_STEPS:
                limits.hit("monitors")
                return False
            self._new.update({service: len(new), None: len(new)})
        for each in observations:
            places[each.place] = each.place not in new
        return True


class Slicer:
    """Gathers slices, for one thread. It cuts where trouble starts or stops, to keep the moment of a change sharp."""

    def __init__(self, width: int = MINUTE) -> None:
        self._width = width
        self._slices: dict[_Key, list[Slice]] = {}
        self._cuts: dict[_Key, int] = {}
        self._admissions = _Admissions()

    def add(self, trace: ObservedTrace) -> None:
        by_agent: dict[tuple[Origin, str], list[Observation]] = {}
        for observation in trace.observations:
            by_agent.setdefault((observation.origin, observation.place.agent), []).append(observation)
        self._admissions.advance(trace.end)
        tenants = ("", trace.tenant) if trace.tenant and self._admissions.admits_tenant(trace.tenant) else ("",)
        for (origin, agent), observations in by_agent.items():
            if not self._admissions.admits_run(observations):
                continue
            told = [[fact for fact in each.facts if _is_eventful(fact)] for each in observations]
            is_troubled = any(fact.partition(":")[0] in _TROUBLES for facts in told for fact in facts)
            for tenant in tenants:
                current = self._slice_for((origin, agent, tenant, trace.end // self._width), is_troubled)
                current.end, current.runs = max(current.end, trace.end), current.runs + 1
                for observation, facts in zip(observations, told, strict=True):
                    _add(current, observation, facts, trace.caught)

    def take(self, uneventful: Iterable[Observation] = ()) -> list[Slice]:
        """What has gathered since the last call, with the runs that the observer has only added up."""
        for observation in uneventful:
            # They ran between the others, so a slice without them would show more trouble than there was.
            key = observation.origin, observation.place.agent, "", observation.at // self._width
            whole, *others = self._slices.get(key) or [Slice(*key[:3], observation.at)]
            self._slices[key] = [whole]
            for other in others:
                _merge(whole, other)
            _add(whole, observation, [], ())
        taken, self._slices = [each for slices in self._slices.values() for each in slices], {}
        for each in taken:
            each.conversations = _lowest(each.conversations)
            for part in each.parts.values():
                part.conversations = {fact: _lowest(digests) for fact, digests in part.conversations.items()}
        return taken

    def _slice_for(self, key: _Key, is_troubled: bool) -> Slice:
        if slices := self._slices.setdefault(key, []):
            last, cuts = slices[-1], self._cuts.get(key, 0)
            if cuts >= _MAX_CUTS or (last.is_troubled == is_troubled and last.runs < _RUNS_IN_A_SLICE):
                return last
            put_bounded(self._cuts, key, cuts + 1, _MAX_STRETCHES)
        slices.append(Slice(*key[:3], 0, is_troubled=is_troubled))
        return slices[-1]


def coarsened(slices: list[Slice], most: int) -> list[Slice]:
    """The slices in the order of time. If they are more than `most`, neighbours within a minute become one."""
    slices, size = sorted(slices, key=_end), -(-len(slices) // most)
    if size <= 1:
        return slices
    alike: dict[_Key, list[Slice]] = {}
    for each in slices:
        alike.setdefault((each.origin, each.agent, each.tenant, each.end // MINUTE), []).append(each)
    merged = []
    for key, neighbours in alike.items():
        if len(neighbours) == 1:
            merged += neighbours
            continue
        for at, each in enumerate(neighbours):
            if at % size == 0:
                merged.append(Slice(*key[:3], 0))
            _merge(merged[-1], each)
    return sorted(merged, key=_end)


def _lowest(digests: set[int]) -> set[int]:
    return digests if len(digests) <= CONVERSATIONS_KEPT else set(sorted(digests)[:CONVERSATIONS_KEPT])


@lru_cache(maxsize=4096)
def _is_eventful(fact: str) -> bool:
    return fact not in _OF_EVERY_RUN and not is_detail(fact)


def _part_of(whole: Slice, key: tuple[str, str]) -> tuple[SlicePart, Counts]:
    if (part := whole.parts.get(key)) is None:
        part = whole.parts[key] = SlicePart(*key, Counts())
    assert isinstance(part.counts, Counts)
    return part, part.counts


def _add(whole: Slice, observation: Observation, eventful: list[str], caught: tuple[tuple[str, str], ...]) -> None:
    part, counts = _part_of(whole, observation.place[3:])
    counts.add(observation)
    if caught:
        part.caught = part.caught or dict(caught).get(part.step, "")
    if observation.conversation and (eventful or not part.kind):
        conversation = digest(observation.conversation)
        whole.conversations.add(conversation)
        for fact in eventful:
            part.conversations.setdefault(fact, set()).add(conversation)


def _merge(whole: Slice, other: Slice) -> None:
    whole.end, whole.runs = max(whole.end, other.end), whole.runs + other.runs
    whole.conversations |= other.conversations
    for key, more in other.parts.items():
        part, counts = _part_of(whole, key)
        counts.merge(more.counts)
        part.caught = part.caught or more.caught
        for fact, digests in more.conversations.items():
            part.conversations.setdefault(fact, set()).update(digests)
