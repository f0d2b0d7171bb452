"""What is compared. Each measure is a share of runs within one step of one agent, so a shift of traffic moves none.

A size, a time or a length is measured as the share of runs in which it lies beyond a mark, well off the usual.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from math import isclose, sqrt
from typing import Final, Literal, NamedTuple

from msgspec import Struct

from loopwatch_core.outcome.profiles import HIDDEN, hide_path
from loopwatch_core.vocabulary import CALLERS_FAULTS
from loopwatch_processor.common.codes import title
from loopwatch_processor.pipeline.counts import OVERFLOWED, Amount, Counts, Facts, Place
from loopwatch_processor.pipeline.details import LISTED, bucket_of, least_in
from loopwatch_processor.pipeline.observations import AMONG

Direction = Literal["worse", "changed", "better"]
Family = Literal["outcomes", "loop", "results", "behaviour"]
Amounts = Mapping[str, Amount]  # by fact


class MeasureType(NamedTuple):
    family: Family
    words: str  # for what is counted
    unit: str  # what that is a share of
    rise: Direction = "worse"
    fall: Direction | None = "better"  # None where another measure's rise says it


# Causes first: of those that changed in one step, the earliest here is taken to explain the others.
TYPES: Final = {
    "presence": MeasureType("behaviour", "ran", "runs", "changed", "changed"),
    "blocked": MeasureType("outcomes", "blocked", "calls"),
    "failed": MeasureType("outcomes", "failed", "calls"),
    "reason": MeasureType("outcomes", "failed with {}", "calls"),
    "withheld": MeasureType("loop", "result {}", "calls"),
    "empty": MeasureType("outcomes", "found nothing", "calls"),
    "shape": MeasureType("results", "returned {}", "good results", fall=None),
    "same_result": MeasureType("results", "gave the same result for other arguments", "good results"),
    "fields_lost": MeasureType("results", "result lacks {}", "good results", fall=None),
    "fields_null": MeasureType("results", "result has null or blank {}", "good results"),
    "lists_empty": MeasureType("results", "result has no items in {}", "good results"),
    "fields_zero": MeasureType("results", "result has 0 for {}", "good results", fall="changed"),
    "fields_retyped": MeasureType("results", "result has another type for {}", "good results", fall=None),
    "fields_added": MeasureType("results", "result has {}", "good results", "changed", None),
    "shorter": MeasureType("results", "result has under {}", "good results", fall=None),
    "smaller": MeasureType("results", "result is under {} characters", "good results", fall=None),
    "larger": MeasureType("results", "result is {} characters or more", "good results", fall=None),
    "longer": MeasureType("results", "result has at least {}", "good results", "changed", None),
    "unverified": MeasureType("outcomes", "result cannot be seen", "calls", "changed", "changed"),
    "delivery": MeasureType("loop", "signal {}", "signals"),
    "trimmed": MeasureType("loop", "under {} of the result reached the prompt", "good results"),
    "silent": MeasureType("outcomes", "failed silently", "failures"),
    "response": MeasureType("loop", "response was {}", "delivered signals"),
    "skipped": MeasureType("behaviour", "was not called", "the agent's runs", fall="changed"),
    "finding": MeasureType("loop", "{}", "calls"),
    "missing_signals": MeasureType("loop", "signal never arrived", "runs"),
    "run_state": MeasureType("outcomes", "run ended as {}", "runs"),
    "more_calls": MeasureType("behaviour", "was called {} times or more", "its runs", fall=None),
    "fewer_calls": MeasureType("behaviour", "was called under {} times", "its runs", "changed", None),
    "more_turns": MeasureType("behaviour", "took {} turns or more", "runs", fall=None),
    "fewer_turns": MeasureType("behaviour", "took under {} turns", "runs", "changed", None),
    "more_tokens": MeasureType("behaviour", "used {} tokens or more", "its runs", fall=None),
    "fewer_tokens": MeasureType("behaviour", "used under {} tokens", "its runs", "changed", None),
    "slower": MeasureType("behaviour", "took {} or more", "calls", fall=None),
    "faster": MeasureType("behaviour", "took under {}", "calls", "better", None),
}
# For each kind of amount: the measures of what is below and above a mark, and the least mark that matters.
_AMOUNTS: Final = {
    "size": ("smaller", "larger", 2),
    "length": ("shorter", "longer", 2),
    "repeats": ("fewer_calls", "more_calls", 2),
    "turns": ("fewer_turns", "more_turns", 2),
    "tokens": ("fewer_tokens", "more_tokens", 2),
    "time": ("faster", "slower", 256),
}
OF_AMOUNTS: Final = frozenset(name for below, above, _ in _AMOUNTS.values() for name in (below, above))
OF_FIELDS: Final = frozenset(
    {"fields_lost", "fields_null", "lists_empty", "fields_zero", "fields_retyped", "fields_added"}
)
_COUNTED: Final = frozenset(TYPES) - OF_AMOUNTS - OF_FIELDS - {"presence", "skipped", "shape"}
_OF_THE_AGENTS_RUNS: Final = ("presence", "skipped")
_WHOLES: Final = AMONG | {"run_state": "ended", "missing_signals": "runs", "same_result": "varied", "trimmed": "shown"}
_TYPE_OF_STATE: Final = {"unread": "object", "none": "list", "zero": "number", "null": "", LISTED: ""}
_TYPE_WORDS: Final = {"object": "an object", "list": "a list", "array": "a list", "markup": "HTML or XML"}
_LACKING: Final = {"fields_null": ("null",), "lists_empty": ("none",), "fields_zero": ("zero",)}
_MARKS: Final = (0.1, -1), (0.5, -1), (0.5, 2), (0.9, 2)  # quantiles, and how many buckets from each a mark lies
_REMEMBERED: Final = 4096  # the detector works out the same measures in each round


class Sample(Struct, frozen=True, array_like=True, gc=False):
    """A measure over some runs. Each run adds the share of its calls that the measure held for, so at most 1."""

    hits: float = 0.0
    total: float = 0.0  # distinct runs
    squares: float = 0.0  # of the runs' shares
    runs_hit: float = 0.0
    # In the measure's own unit, such as calls.
    count: int = 0
    out_of: int = 0

    @property
    def rate(self) -> float:
        """The mean of the runs' shares, which no one run can move much."""
        return self.hits / self.total if self.total else 0.0


class Measure(NamedTuple):
    """How often any of the facts `hits` held, as a share of `among`. If `inverted`, how often none did."""

    place: Place
    name: str
    value: str
    hits: tuple[str, ...]
    among: tuple[str, ...]
    inverted: bool = False

    @property
    def type(self) -> MeasureType:
        return TYPES[self.name]

    @property
    def words(self) -> str:
        value = self.value
        if self.name == "finding":
            value = title(value)
        elif self.name == "shape":
            value = _TYPE_WORDS.get(value, f"a {value}" if value in ("number", "boolean") else value)
        elif self.name in OF_FIELDS and HIDDEN in value:
            named, _, more = value.removesuffix(" more").partition(" and ")
            value = f"{named.count(',') + 1 + int(more or 0)} field(s), unnamed as content capture is off"
        return self.type.words.format(value)

    def direction(self, rose: bool) -> Direction | None:
        if self.name == "response" and self.value in ("recovered", "escalated"):
            return "changed" if self.value == "escalated" else "better" if rose else "worse"
        return self.type.rise if rose else self.type.fall

    def may_hold(self, counts: Amounts) -> bool:
        """False if a sample of these counts is sure to have no hits."""
        return self.inverted or not counts.keys().isdisjoint(self.hits)

    def sample(self, counts: Amounts, of_runs: Amounts | None = None) -> Sample:
        """`of_runs` has the counts of the agent's runs, which only `skipped` and `presence` need."""
        wholes = (of_runs or {}) if self.name in _OF_THE_AGENTS_RUNS else counts
        total = all_runs = hits = spread = runs = 0.0
        out_of = count = 0
        for fact in self.among:  # plain loops, as the detector calls this for each measure of each slice
            if (each := wholes.get(fact)) is not None:
                total, out_of, all_runs = total + each.weight, out_of + each.count, all_runs + each.runs
        for fact in self.hits:
            if (each := counts.get(fact)) is not None:
                hits, count, spread = hits + each.weight, count + each.count, spread + sqrt(each.squares)
                runs = each.runs if each.runs > runs else runs
        if not (hits or count or self.inverted):
            return Sample(0.0, total, 0.0, runs and min(runs, total), 0, out_of)
        hits = min(hits, total)  # a signal may be counted in the minute before its step
        squares = spread**2  # which runs two facts share is not known, so this takes the case that proves least
        if self.inverted:
            is_of_whole_runs = isclose(total, all_runs)
            squares = total - 2 * hits + squares if is_of_whole_runs else total - hits
            hits, runs = round(total - hits, 6), 0.0
            count = max(0, out_of - count)
        if self.name in _OF_THE_AGENTS_RUNS:
            count = round(hits)
        squares = min(max(squares, hits * hits / total), hits) if hits else 0.0
        runs = max(runs, hits * hits / squares if hits else 0.0)
        return Sample(hits, total, squares, min(runs, total), min(count, out_of), out_of)

    def of_run(self, facts: Facts) -> float | None:
        """One run's share, or None if the measure does not apply to it. Not for `skipped`, which spans two places."""
        hits, whole = (
            sum(facts[fact][0] / facts[fact][1] for fact in part if fact in facts and facts[fact][1])
            for part in (self.hits, self.among)
        )
        if not whole:
            return None
        return max(0.0, 1 - hits / whole) if self.inverted else min(1.0, hits / whole)

    def first_hit(self, counts: Amounts, of_runs: Amounts | None = None) -> tuple[int, bytes] | None:
        """The time and the trace of a run that it held for, and as far as the counts can tell, of the first."""
        firsts = [(counts[fact].first_at, counts[fact].first_trace_id) for fact in self.hits if fact in counts]
        if not self.inverted:
            return min(firsts, default=None)
        wholes = (of_runs or {}) if self.name in _OF_THE_AGENTS_RUNS else counts
        among = ((wholes[fact].first_at, wholes[fact].first_trace_id) for fact in self.among if fact in wholes)
        return min((first for first in among if all(first[1] != hit[1] for hit in firsts)), default=None)


def measures_of(place: Place, usual: Counts, *others: Counts) -> Iterator[Measure]:
    """Every measure that these counts of one place give rise to. The first counts say what amounts are usual."""
    by_word: dict[str, list[str]] = defaultdict(list)
    for fact in sorted(set(usual).union(*others)):
        by_word[fact.partition(":")[0]].append(fact)
    for word in filter(_COUNTED.__contains__, by_word):
        for fact in by_word[word]:
            if fact not in ("response:continued", "response:not_applicable"):
                yield Measure(place, word, fact.partition(":")[2], (fact,), (_WHOLES.get(word, "calls"),))
    if place.kind not in ("", "agent"):
        yield Measure(place, "skipped", "", ("calls",), ("runs",), inverted=True)
    for word in ("field", LISTED):
        if word in by_word:
            yield from _of_fields(place, by_word[word], usual, are_all_known=OVERFLOWED not in by_word)
    for word in filter(by_word.__contains__, _AMOUNTS):
        for path, facts in _by_path(by_word[word]).items():
            yield from _of_amount(place, word, path, facts, usual)


def _by_path(facts: Iterable[str]) -> dict[str, list[str]]:
    """With content capture off, a field's name is a digest. Switching it on or off changes no field."""
    alike: dict[str, list[str]] = defaultdict(list)
    for fact in facts:
        alike[hide_path(_path_in(fact))].append(fact)
    return {max(map(_path_in, same), key=lambda path: HIDDEN not in path): same for same in alike.values()}


@lru_cache(maxsize=_REMEMBERED)
def _path_in(fact: str) -> str:
    return fact.partition(":")[2].partition(":")[2]


@lru_cache(maxsize=_REMEMBERED)
def _state_in(fact: str) -> str:
    return fact.split(":", 2)[1]


@lru_cache(maxsize=_REMEMBERED)
def _bucket_in(fact: str) -> int:
    return int(_state_in(fact))


def _of_fields(place: Place, facts: list[str], usual: Counts, are_all_known: bool) -> Iterator[Measure]:
    fields = _by_path(facts)
    # A field can be missing only from an object that was read, or from one that has no field left.
    objects = {
        hide_path(path): tuple(fact for fact in same if _state_in(fact) == "object") for path, same in fields.items()
    }
    for path, same in fields.items():
        every, by_type = tuple(same), defaultdict(list)
        for fact in same:
            by_type[_TYPE_OF_STATE.get(_state_in(fact), _state_in(fact))].append(fact)
        by_type.pop("", None)
        if not path:
            yield from (Measure(place, "shape", kind, tuple(of_it), every) for kind, of_it in by_type.items())
        elif len(by_type) > 1:
            commonest = max(by_type, key=lambda kind: sum(usual[f].weight for f in by_type[kind] if f in usual))
            odd = tuple(fact for kind, of_it in by_type.items() if kind != commonest for fact in of_it)
            yield Measure(place, "fields_retyped", path, odd, (*odd, *by_type[commonest]))
        for name, states in _LACKING.items():
            if lacking := tuple(fact for fact in same if _state_in(fact) in states):
                yield Measure(place, name, path or "its value", lacking, every)
        parent = objects.get(hide_path(path.rpartition(".")[0]))
        if path and parent and are_all_known and not path.endswith("[]"):
            yield Measure(place, "fields_lost", path, every, parent, inverted=True)
            yield Measure(place, "fields_added", path, every, parent)


def _of_amount(place: Place, word: str, path: str, facts: list[str], usual: Counts) -> Iterator[Measure]:
    """Marks lie a factor of 1.4 to 2 from a quantile of the usual, so that a slight drift crosses none."""
    if not (known := sorted([(_bucket_in(fact), usual[fact].weight) for fact in facts if fact in usual])):
        return
    runs, lowest, every = sum([weight for _, weight in known]), bucket_of(_AMOUNTS[word][2]), tuple(facts)
    for mark in sorted({max(_bucket_after(known, share * runs) + away, lowest) for share, away in _MARKS}):
        yield from _of_mark(place, word, path, every, mark)


@lru_cache(maxsize=_REMEMBERED)
def _of_mark(place: Place, word: str, path: str, facts: tuple[str, ...], mark: int) -> list[Measure]:
    (below, above, _), value = _AMOUNTS[word], _mark_words(word, path, mark)
    lower = tuple([fact for fact in facts if _bucket_in(fact) < mark])
    higher = tuple([fact for fact in facts if fact not in lower])
    return [Measure(place, name, value, hits, facts) for name, hits in ((above, higher), (below, lower)) if hits]


def _bucket_after(buckets: list[tuple[int, float]], left: float) -> int:
    """The bucket that so many runs, counted from the lowest, reach into."""
    for bucket, runs in buckets:
        if (left := left - runs) <= 0:
            return bucket
    return buckets[-1][0]


def _mark_words(word: str, path: str, mark: int) -> str:
    least = least_in(mark)
    if word == "time":
        return f"{least / 1000:,.1f} s" if least >= 1000 else f"{least:.0f} ms"
    number = f"{-int(-least // 1):,}"
    return f"{number} items" + (f" in {path}" if path and HIDDEN not in path else "") if word == "length" else number


_OF_THE_WHOLE: Final = ("", "agent")
_SYMPTOMS_IN_A_MODEL: Final = frozenset(
    {"finding", "skipped", "more_calls", "fewer_calls", "more_tokens", "fewer_tokens"}
)
_TIMES: Final = ("slower", "faster")


def explains(cause: Measure, symptom: Measure, of_cause: Amounts, of_symptom: Amounts) -> bool:
    """Whether a change of one measure is of a kind to bring about that of another, in another step.

    It takes the counts of their places since the change. Whether the cause is frequent enough is for the caller to say.
    """
    source, target = cause.place, symptom.place
    if source == target or source[:2] != target[:2] or not source.kind:
        return False
    if cause.name in _TIMES and symptom.name not in (*_TIMES, "failed", "reason", "run_state"):
        return False
    if f"within:{target.step}" in of_cause:  # it is called by the other
        return True
    if target.kind in _OF_THE_WHOLE:
        is_its_own = symptom.name in ("presence", "missing_signals", "delivery", "withheld")
        return not is_its_own and (source.kind != "agent" or not target.kind or cause.name == "delivery")
    if source.agent != target.agent or source.kind == "agent":
        return False
    if target.kind == "model":
        return symptom.name in _SYMPTOMS_IN_A_MODEL or (symptom.name == "slower" and cause.name == "larger")
    # A step is asked amiss, again, or not at all, because of what the model or an earlier step gave.
    is_earlier = source.kind == "model" or _position(of_cause) < _position(of_symptom)
    is_upstream = is_earlier and (cause.type.family != "behaviour" or cause.name == "skipped")
    return is_upstream and _is_up_to_the_caller(symptom, of_symptom)


def _position(counts: Amounts) -> float:
    """Where in its runs a step is first called, from 0 to 1. One that is no longer called counts as the last."""
    position = counts.get("position")
    return position.weight / position.runs if position and position.runs else 1.0


def _is_up_to_the_caller(symptom: Measure, counts: Amounts) -> bool:
    if symptom.name != "failed":
        return symptom.name in ("skipped", "more_calls", "fewer_calls", "finding")
    callers = sum(counts[fact].weight for reason in CALLERS_FAULTS if (fact := f"reason:{reason}") in counts)
    return "failed" in counts and 2 * callers > counts["failed"].weight
