"""The details of a step's calls in one run: their results' profiles, their times and their tokens."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from math import log2
from typing import Final

from loopwatch_core.bounded import put_bounded
from loopwatch_core.outcome import result_profile
from loopwatch_core.outcome.profiles import read_profile
from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor.pipeline.counts import Facts, Observation, Place
from loopwatch_processor.pipeline.dialects.spans import read_deferred
from loopwatch_processor.pipeline.record import Record

MILLISECOND: Final = 10**6
LISTED: Final = "listed"  # stands for `field` where only a result's shape is known, as from an older agent
_CALLS_IN_DETAIL: Final = 6  # of one step in one run
_PERCENTS_SHOWN: Final = 50, 90
_PROMPTS_SEARCHED: Final = 3
_ONCE: Final = 1, 1
_MAX_REMEMBERED: Final = 20_000
_DETAILS: Final = (
    *("field:", "length:", "size:", "shown", "trimmed:", "time:", "tokens:", "turns:", "repeats:"),
    *("varied", "same_result", "position", "within:", LISTED),
)


@lru_cache(maxsize=4096)
def is_detail(fact: str) -> bool:
    """Whether the fact is taken from a sample of the runs."""
    return fact.startswith(_DETAILS)


def bucket_of(number: float) -> int:
    """The step of a scale on which two steps up is twice as much. Below 1 it is 0."""
    return int(2 * log2(number)) + 1 if number >= 1 else 0


def least_in(bucket: int) -> float:
    return 2 ** ((bucket - 1) / 2) if bucket else 0.0


def facts_of_shape(shape: str) -> Iterator[str]:
    """A shape names only the fields at the top, and does not say what they hold."""
    kind, _, fields = shape.partition(":")
    yield f"{LISTED}:{kind}:"
    yield from (f"{LISTED}:{LISTED}:{field}" for field in fields.split(",") if field)


class Details:
    """Adds details to observations, for one thread."""

    def __init__(self) -> None:
        self._last_results: dict[tuple[Place, str], tuple[object, object]] = {}  # with their arguments, as digests

    def add(self, observation: Observation, calls: list[Record], steps: list[Record]) -> None:
        facts, first = observation.facts, calls[0]
        facts[f"repeats:{bucket_of(len(calls))}"] = _ONCE
        if first.outer and (outer := next((step for step in steps if step.span_id == first.outer), None)) is not None:
            facts[f"within:{outer.name}"] = _ONCE
        some = _some_of(calls)
        _add_each(facts, [[f"time:{bucket_of((c.end - c.start) / MILLISECOND)}"] for c in some if not c.inferred])
        if first.kind not in ACTIONS:
            _add_each(facts, [[f"tokens:{bucket_of(call.tokens)}"] for call in some if call.tokens])
            return
        good = [call for call in calls if call.verdict.outcome == "ok"]
        good = _some_of([call for call in good if call.reported.profile] or good)  # an agent profiles only a sample
        profiles = [(call, *_facts_of_profile(profile)) for call in good if (profile := _profile_of(call))]
        _add_each(facts, [found for _, _, found in profiles] or [facts_of_shape(c.shape) for c in good if c.shape])
        _add_each(facts, [found for call, size, _ in profiles if (found := _facts_of_prompt(call, size, steps))])
        _add_each(facts, [found for call in good if (found := self._sameness(observation.place, call))])

    def _sameness(self, place: Place, call: Record) -> tuple[str, ...]:
        """Whether its result is that of the step's last call, if that had other arguments."""
        if (digests := _digests_of(call)) is None:
            return ()
        key, arguments, result = digests
        last = self._last_results.get((place, key))
        put_bounded(self._last_results, (place, key), (arguments, result), _MAX_REMEMBERED)
        if last is None or last[0] == arguments:
            return ()
        return ("varied", "same_result") if last[1] == result else ("varied",)


def _some_of(calls: list[Record]) -> list[Record]:
    """A few, spread evenly over the run."""
    return calls[:: -(-len(calls) // _CALLS_IN_DETAIL) or 1]


def _add_each(facts: Facts, by_call: Sequence[Iterable[str]]) -> None:
    """Adds the facts of some calls, each as a share of those calls."""
    if len(by_call) == 1:
        facts.update(dict.fromkeys(by_call[0], _ONCE))
    elif by_call:
        facts.update({fact: (hits, len(by_call)) for fact, hits in Counter(chain(*by_call)).items()})


def _profile_of(call: Record) -> str:
    if call.trusted and call.resolves_itself:  # the content on its span, if it has any, is masked and cut
        return call.reported.profile
    return result_profile(call.result) if call.result is not None and call.result.content_verdict.state == "ok" else ""


def _facts_of_profile(profile: str) -> tuple[int, tuple[str, ...]]:
    """The result's size, and its facts."""
    size, _, fields = profile.partition(" ")
    number = read_profile(size)[0]
    return number, (f"size:{bucket_of(number)}", *_facts_of_fields(fields))


@lru_cache(maxsize=1024)
def _facts_of_fields(fields: str) -> list[str]:
    facts: list[str] = []
    for path, state in read_profile(f"0 {fields}")[1].items():
        if state.isdecimal() and int(state):
            facts += f"length:{bucket_of(int(state))}:{path}", f"field:list:{path}"
        else:
            facts.append(f"field:{'none' if state.isdecimal() else 'null' if state == 'blank' else state}:{path}")
    return facts


def _facts_of_prompt(call: Record, size: int, steps: list[Record]) -> tuple[str, ...]:
    if not size or call.revealed or call.inferred or (shown := _size_in_prompt(call, steps)) is None:
        return ()
    return ("shown", *(f"trimmed:{percent}%" for percent in _PERCENTS_SHOWN if 100 * shown < percent * size))


def _size_in_prompt(call: Record, steps: list[Record]) -> int | None:
    """Of the message that stands for the call's result in one of the next prompts. None if none has one."""
    searched = 0
    for step in steps if call.call_id and not call.inner else ():
        if step.kind == "model" and step.start >= call.end and step.invocation == call.invocation:
            if step.resolves_itself:
                shown = dict(step.reported.shown).get(call.call_id)
            else:
                in_prompt = step.prompt and step.prompt.result_of(call.call_id)
                shown = in_prompt.summary.size if in_prompt else None
            if shown is not None or (searched := searched + 1) == _PROMPTS_SEARCHED:
                return shown
    return None


def _digests_of(call: Record) -> tuple[str, object, object] | None:
    """The key that they were made with, and the digests of its arguments and its result."""
    if call.resolves_itself:
        given, returned = call.reported.fingerprints
        return (given.partition(":")[0], given, returned) if given and returned else None
    read_deferred(call)
    arguments, result = call.arguments, call.result
    if arguments is None or result is None or not (arguments.comparable and result.comparable):
        return None
    return "", arguments.digest, result.digest
