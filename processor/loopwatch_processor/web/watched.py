"""What the detector of incidents is watching, and every reason why its silence may not mean that all is well."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Final, NamedTuple

import msgspec
from msgspec import Struct
from sqlalchemy import func, select

from loopwatch_core.model.findings import CATALOGUE
from loopwatch_core.vocabulary import ACTIONS, DRILL
from loopwatch_processor.common.nanoseconds import DAY, HOUR, SECOND
from loopwatch_processor.common.wording import counted, named, service_name
from loopwatch_processor.compare.sequential import Point
from loopwatch_processor.incidents.monitor import STALE_AFTER, Subject
from loopwatch_processor.pipeline.counts import Amount, Place
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.schema import incident_monitors, incident_slices
from loopwatch_processor.store.store import Store
from loopwatch_processor.web.rendering import duration

log = logging.getLogger(__name__)

ENOUGH_RUNS: Final = 40  # in a step's past, for a few bad ones to stand out
_GONE_AFTER: Final = 7 * DAY
_BEHIND_AFTER: Final = 120 * SECOND
_MOSTLY: Final = 0.5
_OFTEN: Final = 0.1
_RUNS_MISSED: Final = 20  # that the quietest hour would have had in a silence
_NAMED: Final = 3
_ERRORS: Final = [f"finding:{code}" for code, finding in CATALOGUE.items() if finding.severity == "error"]
_FACTS: Final = frozenset({"calls", "runs", "failed", "run_state:failed", "unverified", *_ERRORS})


class _Monitor(Struct):
    """The few fields of a stored monitor that are shown. Skipping the others makes reading it many times as quick."""

    subject: Subject
    past: dict[str, msgspec.Raw] = {}
    hours: list[Point] = []
    live_at: int = 0


_decode: Final = msgspec.msgpack.Decoder(_Monitor).decode
_decode_amount: Final = msgspec.msgpack.Decoder(Amount).decode


class WatchedStep(NamedTuple):
    place: Place
    runs: int  # in its past
    usually_failed: float
    usually_wrong: float  # the share of its calls with a finding that is an error
    unseen: float  # the share of its results
    last_run: int  # 0 if all its runs came late
    longest_pause: int  # in its last busy hours
    is_alarmed: bool

    @property
    def is_learning(self) -> bool:
        return self.runs < ENOUGH_RUNS

    @property
    def is_usually_bad(self) -> bool:
        return not self.is_alarmed and (self.usually_failed > _MOSTLY or self.usually_wrong > _OFTEN)

    @property
    def is_blind(self) -> bool:
        return self.place.kind in ACTIONS and self.unseen > _MOSTLY


class Precondition(NamedTuple):
    """One thing that must hold for the absence of incidents to mean anything."""

    name: str
    holds: bool
    text: str


def watched_steps(store: Store, now: int) -> list[WatchedStep]:
    """Those that ran in the last week. An agent's runs are among them, with an empty kind and step."""
    column = incident_monitors.c
    query = select(column.document, column.alarmed).where(column.stored_at >= (now - _GONE_AFTER) // SECOND)
    with store.database.read() as connection:
        rows = connection.execute(query).all()
    found = []
    for document, is_alarmed in rows:
        try:
            monitor = _decode(document)
        except msgspec.DecodeError as error:
            log.warning("a step's past cannot be read, and is left off the page: %s", error)
            continue
        if not monitor.subject.tenant:
            found.append(_step_of(monitor, is_alarmed))
    return sorted(found)


def narrowed(steps: Sequence[WatchedStep], wanted: Filter) -> list[WatchedStep]:
    """Those of the service and the environment. Drills count only where they are asked for."""
    steps = [step for step in steps if wanted.service in (None, step.place.service)]
    if wanted.environment:
        return [step for step in steps if step.place.environment == wanted.environment]
    return [step for step in steps if step.place.environment != DRILL]


def _step_of(monitor: _Monitor, is_alarmed: bool) -> WatchedStep:
    past = {fact: _decode_amount(monitor.past[fact]) for fact in _FACTS & monitor.past.keys()}
    whole = past.get("calls") or past.get("runs")

    def share(*facts: str) -> float:
        most = max((past[fact].weight for fact in facts if fact in past), default=0.0)
        return min(1.0, most / whole.weight) if whole and whole.weight else 0.0

    return WatchedStep(
        monitor.subject.place,
        round(whole.runs) if whole else 0,
        share("failed", "run_state:failed"),
        share(*_ERRORS),
        share("unverified"),
        monitor.live_at,
        longest_pause(monitor.hours),
        is_alarmed,
    )


def longest_pause(hours: Sequence[Point]) -> int:
    """The longest silence that these hours of traffic would explain. The last one is not over."""
    gap = max((later.start - earlier.start for earlier, later in pairwise(hours)), default=HOUR)
    fewest = min((hour.total for hour in hours[:-1]), default=0.0)
    return gap if gap > HOUR else max(STALE_AFTER, round(HOUR * _RUNS_MISSED / max(fewest, _RUNS_MISSED)))


def checks_of(store: Store, steps: Sequence[WatchedStep], now: int) -> list[Precondition]:
    """For at least one step."""
    with store.database.read() as connection:
        waiting_since = connection.scalar(select(func.min(incident_slices.c.stored_at)))
    own = [step for step in steps if step.place.kind] or steps
    return [*_arrivals(steps, now), _testing(waiting_since, now), _pasts(own), *_results(own), *_standing_faults(steps)]


def _arrivals(steps: Sequence[WatchedStep], now: int) -> Iterator[Precondition]:
    services: dict[str, list[WatchedStep]] = defaultdict(list)
    for step in steps:
        services[service_name(*step.place[:2])].append(step)
    latest = {name: max(step.last_run for step in its) for name, its in services.items()}
    late = [name for name, at in latest.items() if not at]
    silent = [
        f"{name} for {duration(now - at)}"
        for name, at in latest.items()
        if at and now - at > max(services[name], key=lambda step: step.runs).longest_pause
    ]
    if late:
        why = f"over {duration(STALE_AFTER)} old, and such runs open no incident. Check the agent's clock."
        yield Precondition("Runs come late", False, f"All runs of {named(late, _NAMED)} were {why}")
    if silent:
        yield Precondition("Runs have stopped", False, f"Nothing has come from {named(silent, _NAMED)}.")
    if not (late or silent):
        ago = duration(max(now - max(latest.values()), SECOND))
        yield Precondition(
            "Runs are arriving", True, f"From {named(list(services), _NAMED)}. The latest ended {ago} ago."
        )


def _testing(waiting_since: int | None, now: int) -> Precondition:
    if waiting_since is not None and (behind := now - waiting_since * SECOND) > _BEHIND_AFTER:
        text = f"Runs have waited for {duration(behind)} to be tested. See the processor's log."
        return Precondition("The tests are behind", False, text)
    return Precondition(
        "The tests are up to date", True, "Every stored run is compared with its steps' past within seconds."
    )


def _pasts(steps: Sequence[WatchedStep]) -> Precondition:
    learning = [step for step in steps if step.is_learning]
    if not learning:
        return Precondition(
            "What is usual is known", True, f"Every step has {ENOUGH_RUNS} runs or more to compare with."
        )
    text = (
        f"{len(learning):,} of {counted(len(steps), 'step')} had under {ENOUGH_RUNS} runs: {_names(learning)}. "
        "There, only a gross fault stands out."
    )
    holds = len(learning) <= _MOSTLY * len(steps)
    return Precondition("What is usual is mostly known" if holds else "It is still learning what is usual", holds, text)


def _results(steps: Sequence[WatchedStep]) -> Iterator[Precondition]:
    if blind := [step for step in steps if step.is_blind]:
        text = (
            f"Most results of {_names(blind)} are not in the spans, so a hidden failure there goes unnoticed. "
            "Turn on the emitter's content capture, or use `loopwatch run`."
        )
        yield Precondition("Results cannot be seen", False, text)
    elif any(step.place.kind in ACTIONS for step in steps):
        yield Precondition("Results can be seen", True, "So a call that hides its failure counts as failed.")
    else:
        yield Precondition("No tool calls are seen", False, "If the agent has tools, `loopwatch doctor` says why.")


def _standing_faults(steps: Sequence[WatchedStep]) -> Iterator[Precondition]:
    if bad := [step for step in steps if step.is_usually_bad]:
        text = f"Failures or serious findings have always been common at {_names(bad)}. Only a change is an incident."
        yield Precondition("Some faults are usual", False, text)


def _names(steps: Sequence[WatchedStep]) -> str:
    return named(list(dict.fromkeys(step.place.step or step.place.agent for step in steps)), _NAMED)
