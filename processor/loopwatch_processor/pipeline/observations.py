"""Turns a judged run into one observation for each place that it touched, which is what comparisons count.

Outcomes, signals and findings are counted in every run. Details, which are the profile of a result, times and tokens,
are taken from a few calls in a run, and under load from a sample of the runs.
"""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter, countOf
from typing import Any, Final

from loopwatch_core.bounded import put_bounded
from loopwatch_core.model.findings import findings_of_verdict
from loopwatch_core.model.steps import Origin, Step
from loopwatch_core.outcome.profiles import RunSampler
from loopwatch_core.outcome.verdicts import OK, OVERRULED, Verdict
from loopwatch_core.vocabulary import ACTIONS, UNKNOWN
from loopwatch_processor.common.codes import is_tag
from loopwatch_processor.common.nanoseconds import MINUTE
from loopwatch_processor.pipeline.chains.judged import Judged, JudgedRun
from loopwatch_processor.pipeline.counts import Facts, Observation, Place
from loopwatch_processor.pipeline.details import Details, bucket_of, is_detail
from loopwatch_processor.pipeline.record import Record

# What each fact is a share of, by its word. For any other it is the calls.
AMONG: Final = {"silent": "failures", "delivery": "signals", "response": "delivered"}
EXPECTED_BLOCK: Final = "expected"  # the fact that a rule in `expected_guardrails` blocked it
_ONCE: Final = 1, 1
_MAX_OPEN_RUNS: Final = 50_000
_MAX_REMEMBERED: Final = 20_000
_MAX_FACTS_OF_A_RUN: Final = 2_000
_MINUTES_KEPT: Final = 4


_Key = tuple[Any, ...]  # an origin, an agent, a kind and a step
_agent_of: Final = attrgetter("origin", "agent")
_key_of: Final = attrgetter("origin", "agent", "kind", "name")
_verdict_of: Final = attrgetter("verdict")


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


class _Uneventful:
    """The runs of one minute in which all went well, and whose details are not wanted. They are only added up."""

    def __init__(self, at: int, trace_id: bytes) -> None:
        self.first = at, trace_id
        self.sampled: set[_Key] = set()  # steps that have given all their details for the minute
        # How many runs, and their calls, by their steps and their root's origin and agent.
        self.runs: dict[tuple[frozenset[_Key], Origin, str], tuple[list[int], Counter[_Key]]] = {}

    def take(self) -> Iterator[tuple[_Key, Facts, int]]:
        runs: Counter[_Key] = Counter()
        calls: Counter[_Key] = Counter()
        ended: Counter[_Key] = Counter()
        for (steps, root, agent), ([times], made) in self.runs.items():
            origins = _origins([key[:2] for key in steps], [(root, agent)])
            for key, amount in made.items():
                calls[(origins[key[:2]], *key[1:4])] += amount
            agents = {(origin, key[1], "", "") for key, origin in origins.items()}
            for key in agents.union((origins[key[:2]], *key[1:4]) for key in steps):
                runs[key] += times
            ended[origins[root, agent], agent, "", ""] += times
        for key, times in runs.items():
            if amount := calls[key]:
                yield key, {"calls": (amount, amount)}, times
                continue
            if ends := ended[key]:
                yield key, dict.fromkeys(("runs", "roots", "ended"), (ends, ends)), ends
            if others := times - ends:
                yield key, {"runs": (others, others)}, others
        self.runs = {}


def _origins(agents: Iterable[_Key], roots: Iterable[_Key]) -> dict[_Key, Origin]:
    """One origin for each agent of a run, or it would count as several runs.

    Its spans may come from several libraries, and only those that end after a policy was read bear its version.
    """
    every = {*agents, *roots}
    chosen: dict[tuple[str, str, str], Origin] = {}
    for origin, agent in every if len(every) == 1 else sorted(every, key=_by_fullness):
        chosen[origin.service, origin.environment, agent] = origin
    return {(origin, agent): chosen[origin.service, origin.environment, agent] for origin, agent in every}


def _by_fullness(key: _Key) -> tuple[object, ...]:
    origin = key[0]
    return len(origin.policy), origin.policy, origin.version != UNKNOWN, origin.version, origin.scope


class Observer:
    """Makes the observations of the judged traces, for one thread. Unless it `samples`, every run gives its details."""

    def __init__(self, samples: bool = False, expected: frozenset[str] = frozenset()) -> None:
        self._expected = expected  # guardrails' rules
        self._sampler = RunSampler() if samples else None
        self._uneventful: dict[int, _Uneventful] = {}  # by the minute
        self._details = Details()
        self._places: dict[_Key, Place] = {}
        # The hashes of the facts, with their places, that the earlier parts of each run that is still going had.
        self._told: dict[bytes, Sequence[int]] = {}

    def observe(self, judged: Judged) -> list[Observation]:
        """None for a run that is left to `take_uneventful`, or whose steps come again with the rest of it."""
        if judged.is_early or (self._uneventful and self._add_up(judged)):
            return []
        by_key: dict[_Key, list[Record]] = {}
        sources = [each.step for each in judged.findings] + [
            each.step for each in judged.signals + judged.stated_signals
        ]
        roots = [*(run.record for run in judged.runs), *(root for root, _ in judged.missing_signals)]
        origins = _origins(map(_agent_of, chain(judged.context, sources)), map(_agent_of, roots))
        for step in judged.context:
            key = origins[step.origin, step.agent], step.agent, step.kind, step.name
            if (same := by_key.get(key)) is None:
                by_key[key] = [step]
            else:
                same.append(step)
        found = {
            key: self._of_calls(key, calls, judged, (position, len(by_key)))
            for position, (key, calls) in enumerate(by_key.items())
        }
        if judged.findings or judged.signals or judged.stated_signals or len(judged.steps) < len(judged.context):
            self._add_the_loop(judged, found, origins)
        for blocked in chain(judged.context, sources) if self._expected else ():
            if blocked.blocked_by in self._expected:
                key = origins[blocked.origin, blocked.agent], blocked.agent, blocked.kind, blocked.name
                if key in found:
                    found[key].facts[EXPECTED_BLOCK] = _ONCE
        self._add_runs(judged, found, origins)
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
        if (minute := self._uneventful.get(root.end // MINUTE)) is None or judged.runs[0].state != "completed":
            return False
        if countOf(map(_verdict_of, judged.context), OK) < len(judged.context):
            return False
        steps = frozenset(calls := list(map(_key_of, judged.context)))
        if not steps <= minute.sampled or self._draws(root.span_id) or judged.trace_id in self._told:
            return False
        if (alike := minute.runs.get(key := (steps, root.origin, root.agent))) is None:
            alike = minute.runs[key] = [0], Counter()
        alike[0][0] += 1
        alike[1].update(calls)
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
        if (minute := self._uneventful.get(step.end // MINUTE)) is None:
            minute = self._uneventful[step.end // MINUTE] = _Uneventful(step.end, trace_id)
        minute.sampled.add((step.origin, *key[1:]))
        return self._draws(step.run or step.span_id)

    def _of_calls(self, key: _Key, calls: list[Record], judged: Judged, position: tuple[int, int]) -> Observation:
        observation = self._begin(key, calls[0], judged.trace_id, facts := {"calls": (len(calls), len(calls))})
        for call in calls:
            if call.verdict is not OK:
                calls = _add_outcomes(calls, facts)
                break
        if calls and self._takes(key, calls[0], judged.trace_id):
            facts["position"] = position
            self._details.add(observation, calls, judged.context)
        return observation

    def _add_the_loop(self, judged: Judged, found: dict[_Key, Observation], origins: dict[_Key, Origin]) -> None:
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
            key = origins[source.origin, source.agent], source.agent, source.kind, source.name
            if key not in found:
                found[key] = self._begin(key, source, judged.trace_id, {})
            tally = tallies.setdefault(key, {})
            tally[fact] = tally.get(fact, 0) + 1
        for key, tally in tallies.items():
            _add_shares(tally, found[key].facts)

    def _add_runs(self, judged: Judged, found: dict[_Key, Observation], origins: dict[_Key, Origin]) -> None:
        """Every agent that took part has had a run, though only the outermost one's end is known."""
        for origin, agent in {key[:2] for key in found}:
            first = next(each for key, each in found.items() if key[1] == agent and key[0] == origin)
            about = first.at, first.trace_id, first.conversation
            found[origin, agent, "", ""] = Observation(first.place.runs, origin, *about, {"runs": _ONCE})
        for run in judged.runs:
            root = run.record
            key = origins[root.origin, root.agent], root.agent, "", ""
            observation = found[key] = found.get(key) or self._begin(key, root, judged.trace_id, {"runs": _ONCE})
            _add_end(run, observation.facts, self._takes(key, root, judged.trace_id))
        for root, _ in judged.missing_signals:
            if (owed := found.get((origins[root.origin, root.agent], root.agent, "", ""))) is not None:
                owed.facts["missing_signals"] = _ONCE

    def _count_once(self, judged: Judged, observations: list[Observation]) -> None:
        """A very long run is judged in parts, and is still only one run."""
        told = set(self._told.pop(judged.trace_id, ()))
        for observation in observations:
            place, facts = observation.place, observation.facts
            has_details = hash((place, "calls")) in told
            for fact, (hits, _) in list(facts.items()):
                if has_details and is_detail(fact):
                    del facts[fact]
                elif (key := hash((place, fact))) in told:
                    facts[fact] = hits if place.kind else 0, 0
                elif len(told) < _MAX_FACTS_OF_A_RUN and not is_detail(fact):
                    told.add(key)
        if not judged.runs:
            put_bounded(self._told, judged.trace_id, array("q", told), _MAX_OPEN_RUNS)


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
    verdicts.pop(OVERRULED, None)  # or marking a false alarm would read as a loss of coverage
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
