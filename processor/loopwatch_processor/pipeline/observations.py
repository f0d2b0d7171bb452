"""Turns a judged run into one observation for each place that it touched, which is what comparisons count.

Outcomes, signals and findings are counted in every run. Details, which are the profile of a result, times and tokens,
are taken from a few calls in a run, and under load from a sample of the runs.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from math import log2
from operator import attrgetter
from typing import Any, Final

from loopwatch_core.bounded import put_bounded
from loopwatch_core.model.findings import findings_of_verdict
from loopwatch_core.model.steps import Origin, Step
from loopwatch_core.outcome import result_profile
from loopwatch_core.outcome.profiles import RunSampler, read_profile
from loopwatch_core.outcome.verdicts import OK, Verdict
from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor.common.codes import is_tag
from loopwatch_processor.pipeline.chains.judged import Judged, JudgedRun
from loopwatch_processor.pipeline.counts import Facts, Observation, Place
from loopwatch_processor.pipeline.dialects.spans import read_deferred
from loopwatch_processor.pipeline.record import Record

MILLISECOND: Final = 10**6
LISTED: Final = "listed"  # stands for `field` where only a result's shape is known, as from an older agent
# What each fact is a share of, by its word. For any other it is the calls.
AMONG: Final = {"silent": "failures", "delivery": "signals", "response": "delivered"}
_ONCE: Final = 1, 1
_MAX_OPEN_RUNS: Final = 10_000
_MAX_REMEMBERED: Final = 20_000
_MAX_FACTS_OF_A_RUN: Final = 2_000
_MINUTE: Final = 60_000 * MILLISECOND
_MINUTES_KEPT: Final = 4
_CALLS_IN_DETAIL: Final = 6  # of one step in one run
_PERCENTS_SHOWN: Final = 50, 90
_PROMPTS_SEARCHED: Final = 3

_Key = tuple[Any, ...]  # an origin, an agent, a kind and a step
_key_and_verdict: Final = attrgetter("origin", "agent", "kind", "name", "verdict")


def bucket_of(number: float) -> int:
    """The step of a scale on which two steps up is twice as much. Below 1 it is 0."""
    return int(2 * log2(number)) + 1 if number >= 1 else 0


def least_in(bucket: int) -> float:
    return 2 ** ((bucket - 1) / 2) if bucket else 0.0


def facts_of_verdict(kind: str, outcome: str, reason: str, silent: bool) -> Iterator[str]:
    if outcome in ("failed", "empty", "blocked") or (outcome == "unverified" and kind in ACTIONS):
        yield outcome
    if outcome == "failed":
        yield "failures"
    if outcome == "failed" and reason:
        yield f"reason:{reason}"
    if outcome == "failed" and silent:
        yield "silent"


def facts_of_signal(outcome: str, delivery: str, response: str) -> Iterator[str]:
    if delivery in ("dropped", "quarantined"):  # a good result is a signal only then, so that is a share of all calls
        yield f"withheld:{delivery}"
    if outcome in ("failed", "empty") and delivery != "unknown":
        yield "signals"
        if delivery != "delivered":
            yield f"delivery:{delivery}"
    if delivery == "delivered" and response != "unknown":
        yield from ("delivered", f"response:{response}")


def facts_of_shape(shape: str) -> Iterator[str]:
    """A shape names only the fields at the top, and does not say what they hold."""
    kind, _, fields = shape.partition(":")
    yield f"{LISTED}:{kind}:"
    yield from (f"{LISTED}:{LISTED}:{field}" for field in fields.split(",") if field)


class _Uneventful:
    """The runs of one minute in which all went well, and whose details are not wanted. They are only added up."""

    def __init__(self, at: int, trace_id: bytes) -> None:
        self.first = at, trace_id
        self.sampled: set[_Key] = set()  # steps that have given all their details for the minute, with the verdict OK
        self.calls: Counter[_Key] = Counter()
        self.runs: dict[
            tuple[frozenset[_Key], Origin, str], int
        ] = {}  # by their steps, and their root's origin and agent

    def take(self) -> Iterator[tuple[_Key, Facts, int]]:
        runs: Counter[_Key] = Counter()
        ended: Counter[_Key] = Counter()
        for (steps, *root), times in self.runs.items():
            ended[tuple(root)] += times
            for key in steps | {step[:2] for step in steps} | {tuple(root)}:
                runs[key] += times
        for key, times in runs.items():
            if calls := self.calls[key]:
                yield key[:4], {"calls": (calls, calls)}, times
                continue
            if ends := ended[key]:
                yield (*key, "", ""), {"runs": (ends, ends), "roots": (ends, ends), "ended": (ends, ends)}, ends
            if others := times - ends:
                yield (*key, "", ""), {"runs": (others, others)}, others
        self.calls, self.runs = Counter(), {}


class Observer:
    """Makes the observations of the judged traces, for one thread. Unless it `samples`, every run gives its details."""

    def __init__(self, samples: bool = False) -> None:
        self._sampler = RunSampler() if samples else None
        self._uneventful: dict[int, _Uneventful] = {}  # by the minute
        self._places: dict[_Key, Place] = {}
        self._told: dict[bytes, set[tuple[Place, str]]] = {}  # by the earlier parts of the runs that are still going
        self._last_results: dict[tuple[Place, str], tuple[object, object]] = {}  # with their arguments, as digests

    def observe(self, judged: Judged) -> list[Observation]:
        """None for a run that is left to `take_uneventful`, or whose steps come again with the rest of it."""
        if judged.is_early or (self._uneventful and self._add_up(judged)):
            return []
        by_key: dict[_Key, list[Record]] = {}
        for step in judged.context:
            key = step.origin, step.agent, step.kind, step.name
            if (same := by_key.get(key)) is None:
                by_key[key] = [step]
            else:
                same.append(step)
        found = {
            key: self._of_calls(key, calls, judged, (position, len(by_key)))
            for position, (key, calls) in enumerate(by_key.items())
        }
        if judged.findings or judged.signals or judged.stated_signals or len(judged.steps) < len(judged.context):
            self._add_the_loop(judged, found)
        self._add_runs(judged, found)
        observations = [each for each in found.values() if each.facts]
        if not judged.runs or judged.trace_id in self._told:
            self._count_once(judged, observations)
        return observations

    def take_uneventful(self) -> list[Observation]:
        """The runs that were only added up since the last call."""
        taken = [
            Observation(self._place_of(key), key[0], *minute.first, "", facts, runs)
            for minute in self._uneventful.values()
            for key, facts, runs in minute.take()
        ]
        self._uneventful = dict(sorted(self._uneventful.items())[-_MINUTES_KEPT:])
        return taken

    def _add_up(self, judged: Judged) -> bool:
        """All that an uneventful run costs under load, so no Python code runs for each of its steps."""
        if (
            judged.findings
            or judged.signals
            or judged.stated_signals
            or judged.missing_signals
            or judged.tenant  # what is added up has none
            or len(judged.runs) != 1
        ):
            return False
        root = judged.runs[0].record
        if (minute := self._uneventful.get(root.end // _MINUTE)) is None or judged.runs[0].state != "completed":
            return False
        steps = frozenset(calls := list(map(_key_and_verdict, judged.context)))
        if not steps <= minute.sampled or self._draws(root.span_id) or judged.trace_id in self._told:
            return False
        minute.calls.update(calls)
        alike = steps, root.origin, root.agent
        minute.runs[alike] = minute.runs.get(alike, 0) + 1
        return True

    def _place_of(self, key: _Key) -> Place:
        if (place := self._places.get(key)) is None:
            place = Place(key[0].service, key[0].environment, *key[1:])
            put_bounded(self._places, key, place, _MAX_REMEMBERED)
        return place

    def _begin(self, key: _Key, step: Step, trace_id: bytes, facts: Facts) -> Observation:
        return Observation(self._place_of(key), key[0], step.end, trace_id, step.conversation, facts)

    def _draws(self, run: bytes) -> bool:
        return self._sampler is None or self._sampler.draws(run)

    def _takes(self, key: _Key, step: Step, trace_id: bytes) -> bool:
        """Whether the step's details are wanted of this run."""
        if self._sampler is None or self._sampler.has_room(key, step.end):
            return True
        if (minute := self._uneventful.get(step.end // _MINUTE)) is None:
            minute = self._uneventful[step.end // _MINUTE] = _Uneventful(step.end, trace_id)
        minute.sampled.add((*key, OK))
        return self._draws(step.run or step.span_id)

    def _of_calls(self, key: _Key, calls: list[Record], judged: Judged, position: tuple[int, int]) -> Observation:
        observation = self._begin(key, calls[0], judged.trace_id, facts := {"calls": (len(calls), len(calls))})
        for call in calls:
            if call.verdict is not OK:
                calls = _add_outcomes(calls, facts)
                break
        if calls and self._takes(key, calls[0], judged.trace_id):
            facts["position"] = position
            self._add_details(observation, calls, judged.context)
        return observation

    def _add_details(self, observation: Observation, calls: list[Record], steps: list[Record]) -> None:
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

    def _add_the_loop(self, judged: Judged, found: dict[_Key, Observation]) -> None:
        events: list[tuple[Step, str]] = [
            (signal.step, fact)
            for signal in judged.signals + judged.stated_signals
            for fact in facts_of_signal(signal.step.verdict.outcome, signal.delivery, signal.response)
        ]
        codes = {(id(finding.step), finding.code): finding.step for finding in judged.findings}
        if len(judged.steps) < len(judged.context):  # steps that were counted early gave their findings then
            for step in judged.context:
                own = [finding.code for finding in findings_of_verdict(step)]
                codes.update(((id(step), code), step) for code in (*own, *dict(step.stated_findings)))
        events += ((step, f"finding:{code}") for (_, code), step in codes.items() if not is_tag(code))
        tallies: dict[_Key, dict[str, int]] = {}
        for source, fact in events:
            key = source.origin, source.agent, source.kind, source.name
            if key not in found:
                found[key] = self._begin(key, source, judged.trace_id, {})
            tally = tallies.setdefault(key, {})
            tally[fact] = tally.get(fact, 0) + 1
        for key, tally in tallies.items():
            _add_shares(tally, found[key].facts)

    def _add_runs(self, judged: Judged, found: dict[_Key, Observation]) -> None:
        """Every agent that took part has had a run, though only the outermost one's end is known."""
        for origin, agent in {key[:2] for key in found}:
            first = next(each for key, each in found.items() if key[1] == agent and key[0] == origin)
            about = first.at, first.trace_id, first.conversation
            found[origin, agent, "", ""] = Observation(first.place.runs, origin, *about, {"runs": _ONCE})
        for run in judged.runs:
            root = run.record
            key = root.origin, root.agent, "", ""
            observation = found[key] = found.get(key) or self._begin(key, root, judged.trace_id, {"runs": _ONCE})
            _add_end(run, observation.facts, self._takes(key, root, judged.trace_id))
        for root, _ in judged.missing_signals:
            if (owed := found.get((root.origin, root.agent, "", ""))) is not None:
                owed.facts["missing_signals"] = _ONCE

    def _count_once(self, judged: Judged, observations: list[Observation]) -> None:
        """A very long run is judged in parts, and is still only one run."""
        told = self._told.pop(judged.trace_id, set())
        for observation in observations:
            place, facts = observation.place, observation.facts
            has_details = (place, "calls") in told
            for fact, (hits, _) in list(facts.items()):
                if has_details and is_detail(fact):
                    del facts[fact]
                elif (place, fact) in told:
                    facts[fact] = hits if place.kind else 0, 0
                elif len(told) < _MAX_FACTS_OF_A_RUN and not is_detail(fact):
                    told.add((place, fact))
        if not judged.runs:
            put_bounded(self._told, judged.trace_id, told, _MAX_OPEN_RUNS)


_DETAILS: Final = (
    *("field:", "length:", "size:", "shown", "trimmed:", "time:", "tokens:", "turns:", "repeats:"),
    *("varied", "same_result", "position", "within:", LISTED),
)


def is_detail(fact: str) -> bool:
    """Whether the fact is taken from a sample of the runs."""
    return fact.startswith(_DETAILS)


def _add_outcomes(calls: list[Record], facts: Facts) -> list[Record]:
    """Gives the calls that were made: one that paused will be made again."""
    calls = [call for call in calls if call.verdict.outcome != "paused"]
    facts["calls"] = len(calls), len(calls)
    if not calls:
        facts.clear()
    verdicts: dict[Verdict, int] = {}
    for call in calls:
        verdicts[call.verdict] = verdicts.get(call.verdict, 0) + 1
    tally: dict[str, int] = {}
    for verdict, times in verdicts.items():
        for fact in facts_of_verdict(calls[0].kind, verdict.outcome, verdict.reason or "", verdict.silent):
            tally[fact] = tally.get(fact, 0) + times
    _add_shares(tally, facts)
    return calls


def _add_shares(tally: dict[str, int], facts: Facts) -> None:
    for fact, hits in tally.items():
        whole = fact if fact in AMONG.values() else AMONG.get(fact.partition(":")[0], "calls")
        facts[fact] = hits, max(hits, tally.get(whole) or facts.get(whole, _ONCE)[0])


def _add_end(run: JudgedRun, facts: Facts, with_details: bool) -> None:
    roots = facts.get("roots", (0, 0))[0] + 1  # the runs in which it was the outermost agent, however they ended
    facts["roots"] = roots, roots
    if with_details and run.turns and "ended" not in facts and run.state not in ("paused", "unknown"):
        facts[f"turns:{bucket_of(run.turns)}"] = _ONCE
        if run.tokens:
            facts[f"tokens:{bucket_of(run.tokens)}"] = _ONCE
    if run.state not in ("paused", "unknown"):
        facts["ended"] = _ONCE
    if run.state in ("failed", "timeout"):
        facts[f"run_state:{run.state}"] = _ONCE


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
    facts = []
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
