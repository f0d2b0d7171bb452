"""Scores what an agent did against what a case expects. What cannot be seen is `unknown`, and never wrong."""

import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, Final, Literal, NamedTuple

from msgspec import Struct

from loopwatch_core.text.excerpts import GAP
from loopwatch_core.vocabulary import RunState

TaskState = Literal["success", "partial", "failed", "timed_out", "unknown"]
Share = float | Literal["unknown"] | None  # None where the case expects nothing of the kind

_NUMBER: Final = re.compile(r"-?(?:0|[1-9]\d{0,99})(\.\d+)?", re.ASCII)
_HIDING: Final = ("***", GAP, "[REDACTED]", "__REDACTED__")


class ExpectedCall(Struct, frozen=True):
    tool: str
    arguments: dict[str, Any] = {}
    required: tuple[str, ...] = ()  # arguments that may have any value
    may_fail: bool = False


class FindingAt(NamedTuple):
    """A finding's code, and its step. In a case, no step stands for any."""

    code: str
    step: str

    def __str__(self) -> str:
        return f"{self.code}:{self.step}" if self.step else self.code

    def covers(self, other: "FindingAt") -> bool:
        return self.code == other.code and self.step in ("", other.step)


class Case(Struct, frozen=True):
    name: str
    calls: tuple[ExpectedCall, ...] | None = None  # None leaves the calls open, and () expects none
    ordered: bool = False
    allowed: tuple[str, ...] = ()  # patterns of tools that may be called besides
    answer_contains: tuple[str, ...] = ()
    timeout: float | None = None
    input: str = ""
    golden: bool = False
    blind: bool | None = None
    difficulty: str = ""
    conversation: str = ""
    trace_id: str = ""
    no_findings: tuple[FindingAt, ...] = ()
    messages: tuple[dict[str, Any], ...] = ()  # these three are for a program that `evaluate` runs
    context: dict[str, Any] | list[Any] | None = None
    repeat: int = 1


class ObservedCall(Struct, frozen=True):
    tool: str
    arguments: Mapping[str, Any] | None  # None if they cannot be seen by name
    failed: bool = False
    incidental: bool = False  # the model did not choose it, so it counts only if it is expected


class Conduct(Struct, frozen=True):
    """What the agent did in one run of a case."""

    calls: Sequence[ObservedCall] | None  # in order; None if the trace would not show them
    ending: RunState = "completed"
    answer: str | None = None
    seconds: float = 0.0
    findings: frozenset[FindingAt] = frozenset()


class Scores(Struct, frozen=True):
    state: TaskState
    tool_choice: Share = None
    argument_completeness: Share = None
    argument_accuracy: Share = None
    notes: tuple[str, ...] = ()  # made of the case's words and of names, never of a trace's content
    order: Share = None
    phrases: Share = None
    has_died: bool = False


class _Fit(NamedTuple):
    """How one call meets one expectation, by the names of the arguments."""

    absent: list[str]
    right: list[str]
    wrong: list[str]
    hidden: list[str]  # given, with a value that was masked
    present: int
    unseen: bool
    failed: bool

    @property
    def faults(self) -> int:
        return len(self.absent) + len(self.wrong) + self.failed

    @property
    def flaws(self) -> tuple[int, bool]:
        return self.faults, self.unseen or bool(self.hidden)


class _Review(Struct):
    achieved: int = 0
    faults: list[str] = []
    doubts: list[str] = []
    order: Share = None


def score(case: Case, conduct: Conduct) -> Scores:
    review = _Review()
    shares: tuple[Share, Share, Share] = None, None, None
    if case.calls is not None and conduct.calls is None:
        review.doubts.append("the trace does not show calls")
        has_values = any(each.arguments for each in case.calls)
        has_names = has_values or any(each.required for each in case.calls)
        shares = "unknown", "unknown" if has_names else None, "unknown" if has_values else None
    elif case.calls is not None and conduct.calls is not None:
        shares = _review_calls(case, case.calls, conduct.calls, review)
    phrases = _review_answer(case.answer_contains, conduct.answer, review)
    review.faults += [
        f"{found.code} was found at {found.step}"
        for found in sorted(conduct.findings)
        if any(forbidden.covers(found) for forbidden in case.no_findings)
    ]
    state, why = _state(case, conduct, review)
    notes = tuple(dict.fromkeys(filter(None, (why, *review.faults, *review.doubts))))
    return Scores(state, *shares, notes, review.order, phrases, conduct.ending in ("failed", "timeout"))


def _state(case: Case, conduct: Conduct, review: _Review) -> tuple[TaskState, str]:
    if conduct.ending == "timeout":
        return "timed_out", "the run timed out"
    if case.timeout is not None and conduct.seconds > case.timeout:
        return "timed_out", f"the run took {conduct.seconds:.1f} s, and {case.timeout:g} s are allowed"
    if conduct.ending == "failed":
        return "failed", "the run failed"
    if conduct.ending != "completed":
        return "unknown", "the run is paused" if conduct.ending == "paused" else "the run's end is not in the traces"
    if review.faults:
        return "partial" if review.achieved else "failed", ""
    return "unknown" if review.doubts else "success", ""


def _review_calls(
    case: Case, expected: Sequence[ExpectedCall], calls: Sequence[ObservedCall], review: _Review
) -> tuple[Share, Share, Share]:
    options = [{at: _fit(each, call) for at, call in enumerate(calls) if call.tool == each.tool} for each in expected]
    chosen = _assign(options)
    fits = {wanted: options[wanted][at] for wanted, at in sorted(chosen.items())}
    for wanted, each in enumerate(expected):
        if wanted in fits:
            _review_fit(each.tool, fits[wanted], review)
        else:
            review.faults.append(f"{each.tool} was not called" + " often enough" * bool(options[wanted]))
    unexpected = list(_unexpected(case, calls, set(chosen.values())))
    review.faults += unexpected
    if case.ordered and len(fits) > 1:
        review.order = float(_in_order(options, fits))
    if review.order == 0:
        review.faults.append("the calls are not in the listed order")
    choices = len(expected) + len(unexpected)
    valued = [fit for wanted, fit in fits.items() if expected[wanted].arguments]
    return len(fits) / choices if choices else 1.0, _completeness(list(fits.values())), _accuracy(valued)


def _review_fit(tool: str, fit: _Fit, review: _Review) -> None:
    review.achieved += not fit.faults
    review.faults += [f"{tool} lacks `{name}`" for name in fit.absent]
    review.faults += [f"{tool} has another `{name}`" for name in fit.wrong]
    review.faults += [f"{tool} failed"] * fit.failed
    review.doubts += [f"`{name}` of {tool} is masked or cut" for name in fit.hidden]
    review.doubts += [f"the arguments of {tool} were not captured"] * fit.unseen


def _completeness(fits: Sequence[_Fit]) -> Share:
    """Only of the calls that were made, so that a missing call costs once, in the tool choice."""
    if any(fit.unseen for fit in fits):
        return "unknown"
    return _share(sum(fit.present for fit in fits), sum(len(fit.absent) for fit in fits))


def _accuracy(fits: Sequence[_Fit]) -> Share:
    """Only of the arguments that were given, likewise."""
    if any(fit.unseen or fit.hidden for fit in fits):
        return "unknown"
    return _share(sum(len(fit.right) for fit in fits), sum(len(fit.wrong) for fit in fits))


def _share(good: int, bad: int) -> Share:
    return good / (good + bad) if good + bad else None


def _fit(expected: ExpectedCall, call: ObservedCall) -> _Fit:
    names = list(dict.fromkeys((*expected.arguments, *expected.required)))
    failed, given = call.failed and not expected.may_fail, call.arguments
    if given is None:
        return _Fit([], [], [], [], 0, bool(names), failed)
    absent = [
        name for name in names if given.get(name) in (None, "") and expected.arguments.get(name, ...) not in (None, "")
    ]
    same = {name: _same(value, given.get(name)) for name, value in expected.arguments.items() if name not in absent}
    right, wrong, hidden = ([name for name in same if same[name] is each] for each in (True, False, None))
    return _Fit(absent, right, wrong, hidden, len(names) - len(absent), False, failed)


def _same(expected: Any, given: Any) -> bool | None:
    """An object may have more fields than expected. None if the part that decides is masked or cut."""
    if isinstance(given, str) and given != expected and any(mark in given for mark in _HIDING):
        return None
    if isinstance(expected, dict) and isinstance(given, dict):
        parts = [_same(value, given.get(name)) for name, value in expected.items()]
    elif isinstance(expected, list) and isinstance(given, list) and len(expected) == len(given):
        parts = list(map(_same, expected, given))
    elif isinstance(expected, str) and isinstance(given, str):
        return expected.strip() == given.strip()
    else:
        return bool(_scalar(expected) == _scalar(given))
    return False if False in parts else None if None in parts else True


def _scalar(value: Any) -> Any:
    """Emitters and case files both write numbers as text. A truth value stays apart from 0 and 1."""
    if isinstance(value, bool) or value in ("true", "True", "false", "False"):
        return str(value).lower()
    if isinstance(value, str) and (number := _NUMBER.fullmatch(value)):
        return float(value) if number[1] else int(value)
    return value


def _assign(options: Sequence[Mapping[int, _Fit]]) -> dict[int, int]:
    """For each expectation, the place of its call: as many faultless pairs as there can be, then the nearest."""
    owners: dict[int, int] = {}

    def claim(wanted: int, tried: set[int]) -> bool:
        faultless = [at for at, fit in options[wanted].items() if not fit.faults]
        for at in sorted(faultless, key=lambda at: (options[wanted][at].flaws, at in owners)):
            if at not in tried:
                tried.add(at)
                if at not in owners or claim(owners[at], tried):
                    owners[at] = wanted
                    return True
        return False

    left = [wanted for wanted in range(len(options)) if not claim(wanted, set())]
    chosen = {wanted: at for at, wanted in owners.items()}
    nearest = sorted((fit.flaws, wanted, at) for wanted in left for at, fit in options[wanted].items())
    for _, wanted, at in nearest:
        if wanted not in chosen and at not in owners:
            chosen[wanted], owners[at] = at, wanted
    return chosen


def _in_order(options: Sequence[Mapping[int, _Fit]], fits: Mapping[int, _Fit]) -> bool:
    """Any call that fits as well as the chosen one may stand in for it."""
    last = -1
    for wanted, chosen in fits.items():
        later = [at for at, fit in options[wanted].items() if at > last and fit.faults <= chosen.faults]
        if not later:
            return False
        last = later[0]
    return True


def _unexpected(case: Case, calls: Sequence[ObservedCall], used: set[int]) -> Iterator[str]:
    expected = {each.tool for each in case.calls or ()}
    for at, call in enumerate(calls):
        if at in used or call.incidental or any(fnmatchcase(call.tool, pattern) for pattern in case.allowed):
            continue
        if call.tool not in expected:
            yield f"{call.tool} was not expected"
        elif not call.failed:  # trying again is fine, but refunding twice is not
            yield f"{call.tool} was called too often"


def _review_answer(phrases: Sequence[str], answer: str | None, review: _Review) -> Share:
    """The share of the phrases that the answer holds."""
    if not phrases:
        return None
    if answer is None:
        review.doubts.append("the answer was not captured")
        return "unknown"
    lacking = [phrase for phrase in phrases if not _says(answer, phrase)]
    review.achieved += len(phrases) - len(lacking)
    if lacking and GAP in answer:
        review.doubts.append("the answer is cut")
        return "unknown"
    review.faults += [f"the answer lacks {phrase!r}" for phrase in lacking]
    return 1 - len(lacking) / len(phrases)


def _says(answer: str, phrase: str) -> bool:
    """Whatever the case and the spacing, but 12 is not in 120 or 12.5, nor `no` in `know`."""
    answer, phrase = (" ".join(text.casefold().split()) for text in (answer, phrase))
    before = r"(?<!\d)(?<!\d[.,])" if phrase[:1].isdigit() else "(?<![a-z])" if "a" <= phrase[:1] <= "z" else ""
    after = r"(?![.,]?\d)" if phrase[-1:].isdigit() else "(?![a-z])" if "a" <= phrase[-1:] <= "z" else ""
    return re.search(before + re.escape(phrase) + after, answer) is not None
