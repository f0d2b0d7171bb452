"""Shrinks a conversation to the turns and the context without which a finding no longer appears.

This is delta debugging: it tries to remove large pieces, then ever smaller ones. An agent may show its fault only now
and then, so a candidate is run until it does, or until it would have with 95% certainty. A miss by chance only keeps a
piece that was not needed; it never gives a case that has not failed.
"""

import logging
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Final, NamedTuple

from msgspec.structs import replace

from loopwatch_core.errors import UsageError
from loopwatch_core.model.findings import rank
from loopwatch_processor.learning.scoring.cases import Case, FindingAt

log = logging.getLogger(__name__)

_SAMPLE: Final = 5  # runs that measure how often the finding appears
_MOST_TRIES: Final = 15
_MISS: Final = 0.05

_Part = tuple[str, Any]  # ("message", its index), or ("context", its index or key)
_Piece = frozenset[_Part]


class Minimized(NamedTuple):
    case: Case
    finding: FindingAt
    hits: int  # of `tries` runs of that case
    tries: int
    runs: int  # of the program, in all
    is_cut_short: bool


class Minimizer:
    """`findings_of` runs the agent once on a case. `on_progress` gets each smaller case that still fails."""

    def __init__(
        self, case: Case, findings_of: Callable[[Case], Collection[FindingAt]], on_progress: Callable[[Case], None]
    ) -> None:
        self._case, self._findings_of, self._on_progress = case, findings_of, on_progress
        keys = case.context if isinstance(case.context, dict) else range(len(case.context or ()))
        parts = {("message", at) for at in range(len(case.messages))} | {("context", key) for key in keys}
        self._context = [frozenset({("context", key)}) for key in keys]
        self._failing: list[_Piece] = [frozenset(parts)]  # each has failed, and the last is the smallest
        self._seen: dict[_Piece, list[Collection[FindingAt]]] = {}
        self._finding = FindingAt("", "")

    def run(self) -> Minimized:
        self._finding = self._choose_finding()
        whole, is_cut_short = self._failing[0], False
        try:
            tries, needed = 0, _tries_for(*self._count(whole))
            while tries < needed:  # the smaller case may prove flakier than the first sample said
                tries = needed
                for pieces in (_turns(self._case.messages), _exchanges(self._case.messages)):
                    self._shrink([*pieces, *self._context], tries)
                self._step_back_from_flukes()
                needed = _tries_for(*self._count(self._failing[-1]))
        except KeyboardInterrupt:
            log.debug("interrupted; the smallest case so far has cost runs, and is kept")
            is_cut_short = True
        hits, tries = self._count(smallest := self._failing[-1])
        case = replace(self._case_of(smallest), no_findings=(self._finding,), repeat=_tries_for(hits, tries))
        return Minimized(case, self._finding, hits, tries, sum(map(len, self._seen.values())), is_cut_short)

    def _choose_finding(self) -> FindingAt:
        """Of those that the case forbids, or else of all: the most frequent, and then the nearest to a root cause."""
        wanted, whole = self._case.no_findings, self._failing[0]
        for runs in range(_SAMPLE, _MOST_TRIES + 1, _SAMPLE):
            counts = Counter(found for findings in self._runs(whole, runs) for found in findings)
            if fitting := [found for found in counts if not wanted or any(each.covers(found) for each in wanted)]:
                return min(fitting, key=lambda found: (-counts[found], rank(found.code), found.step))
        others = f" They gave {', '.join(sorted(map(str, counts)))}." if counts else ""
        what = " or ".join(map(str, wanted)) or "a finding"
        raise UsageError(f"None of {_MOST_TRIES} runs of the whole conversation gave {what}.{others}")

    def _shrink(self, pieces: Sequence[_Piece], tries: int) -> None:
        size = len(pieces)
        while True:
            size, before = math.ceil(size / 2), self._failing[-1]
            left = [piece for piece in pieces if piece & before]
            for at in range(0, len(left), size):
                candidate = self._failing[-1].difference(*left[at : at + size])
                if self._is_conversation(candidate) and self._fails(candidate, tries):
                    self._failing.append(candidate)
                    self._on_progress(self._case_of(candidate))
            if size == 1 and self._failing[-1] == before:
                return

    def _step_back_from_flukes(self) -> None:
        """A case that fails far less often than the whole one did would guard against little."""
        hits, runs = self._count(self._failing[0])
        while len(self._failing) > 1:
            again = len(self._seen[self._failing[-1]]) + max(_SAMPLE, _tries_for(hits, runs))
            if sum(self._finding in each for each in self._runs(self._failing[-1], again)) / again >= hits / runs / 3:
                return
            self._failing.pop()

    def _is_conversation(self, parts: _Piece) -> bool:
        return any(kind == "message" and _is_question(self._case.messages[at]) for kind, at in parts)

    def _fails(self, parts: _Piece, tries: int) -> bool:
        return any(self._finding in findings for findings in self._runs(parts, tries))

    def _runs(self, parts: _Piece, count: int) -> Iterator[Collection[FindingAt]]:
        """The findings of that many runs, of which none is made twice or before it is asked for."""
        seen = self._seen.setdefault(parts, [])
        for at in range(count):
            if at == len(seen):
                seen.append(self._findings_of(self._case_of(parts)))
            yield seen[at]

    def _count(self, parts: _Piece) -> tuple[int, int]:
        return sum(self._finding in findings for findings in self._seen[parts]), len(self._seen[parts])

    def _case_of(self, parts: _Piece) -> Case:
        case, context = self._case, self._case.context
        if isinstance(context, dict):
            context = {key: item for key, item in context.items() if ("context", key) in parts}
        elif context is not None:
            context = [item for at, item in enumerate(context) if ("context", at) in parts]
        messages = tuple(message for at, message in enumerate(case.messages) if ("message", at) in parts)
        # What else the case expects was written for the whole conversation.
        return Case(case.name, messages=messages, context=context, timeout=case.timeout, golden=case.golden)


def _tries_for(hits: int, runs: int) -> int:
    return 1 if hits == runs else min(_MOST_TRIES, math.ceil(math.log(_MISS) / math.log(1 - hits / (runs + 1))))


def _is_result(message: dict[str, Any]) -> bool:
    """In OpenAI's two formats, and in those of Anthropic, Bedrock and Gemini, which put results in a user's message."""
    blocks = message.get("content") or message.get("parts")
    marks = {"tool_use_id", "toolResult", "functionResponse", "function_response"}
    return (
        message.get("role") in ("tool", "function")
        or str(message.get("type")).endswith("_output")
        or (isinstance(blocks, list) and any(isinstance(block, dict) and block.keys() & marks for block in blocks))
    )


def _is_question(message: dict[str, Any]) -> bool:
    return message.get("role") in ("user", "human") and not _is_result(message)


def _is_instruction(message: dict[str, Any]) -> bool:
    return message.get("role") in ("system", "developer")


def _turns(messages: Sequence[dict[str, Any]]) -> list[_Piece]:
    """A user's message with all that answers it. An instruction stands alone."""
    return _pieces(
        messages, lambda last, message: _is_question(message) or _is_instruction(message) or _is_instruction(last)
    )


def _exchanges(messages: Sequence[dict[str, Any]]) -> list[_Piece]:
    """Single messages, but a call stays with its result, since model APIs refuse one without the other."""
    return _pieces(
        messages, lambda last, message: not _is_result(message) and not str(last.get("type")).endswith("_call")
    )


def _pieces(
    messages: Sequence[dict[str, Any]], starts_one: Callable[[dict[str, Any], dict[str, Any]], bool]
) -> list[_Piece]:
    pieces: list[set[_Part]] = []
    for at, message in enumerate(messages):
        if not at or starts_one(messages[at - 1], message):
            pieces.append(set())
        pieces[-1].add(("message", at))
    return list(map(frozenset, pieces))
