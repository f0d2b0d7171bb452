"""The baseline and the candidate, and the cases that they share."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Final

from msgspec import Struct

from loopwatch_core.errors import UsageError
from loopwatch_processor.common.wording import named
from loopwatch_processor.learning.results.model import CONTENT, CaseResult

_BLIND_ONE_IN: Final = 5
_DECIMALS: Final = range(2, 10)  # with fewer, a score was meant as it stands
_NOISE: Final = 1e-12
_NUMERIC: Final = re.compile(r"\d{1,40}([.,]\d{1,40})?([eE]\+?\d{1,2})?", re.ASCII)


@dataclass
class GateSide:
    name: str
    results: list[CaseResult]
    scale: float = 1.0
    cases: dict[str, list[CaseResult]] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        for result in self.results:
            self.cases.setdefault(result.case, []).append(result)

    def share(self, result: CaseResult) -> float:
        return result.score if result.is_share else result.score / self.scale

    @cached_property
    def means(self) -> dict[str, float]:
        return {case: sum(map(self.share, runs)) / len(runs) for case, runs in self.cases.items()}

    @cached_property
    def decimals(self) -> int:
        """How many it takes to write each score as a share."""
        shares = set(map(self.share, self.results))
        fitting = (count for count in _DECIMALS if all(abs(round(share, count) - share) < _NOISE for share in shares))
        return next(fitting, _DECIMALS.stop)

    @cached_property
    def golden(self) -> set[str]:
        return {result.case for result in self.results if result.golden}

    @cached_property
    def labels(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for result in self.results:
            for name, value in result.labels.items():
                found.setdefault(name, set()).add(value)
        return found

    def label(self, name: str) -> str:
        """Its value, if the whole side has just one."""
        values = self.labels.get(name, ())
        return next(iter(values)) if len(values) == 1 else ""

    def content(self, case: str, columns: Iterable[str] = CONTENT) -> list[str]:
        labels = self.cases[case][0].labels
        return [" ".join(labels.get(column, "").split()) for column in columns] if labels else []

    @cached_property
    def set_hash(self) -> str:
        """Of the cases, what they ask and expect, and which are golden; not of their order or their scores."""
        described = [(case, case in self.golden, *filter(None, self.content(case))) for case in sorted(self.cases)]
        return hashlib.sha256(ascii(described).encode()).hexdigest()[:12]


class Pair(Struct, frozen=True, gc=False):
    case: str
    before: float
    after: float
    difficulty: str
    blind: bool
    rounding: float = 0.0  # a difference up to this may come from how a file was saved

    @property
    def change(self) -> float:
        change = self.after - self.before
        return change if abs(change) > self.rounding else 0.0


def pair_up(baseline: GateSide, candidate: GateSide) -> list[Pair]:
    shared = sorted(baseline.cases.keys() & candidate.cases.keys())
    if not shared:
        before, after = named(list(baseline.cases), 5), named(list(candidate.cases), 5)
        raise UsageError(f"No case is on both sides. The baseline has {before}; the candidate has {after}.")
    both = candidate.results + baseline.results
    difficulties = {result.case: result.difficulty for result in reversed(both) if result.difficulty}
    marked = {result.case for result in both if result.blind}
    blind = marked or set(filter(_is_blind_by_hash, shared))
    rounding = _rounding(baseline, candidate)
    return [
        Pair(case, baseline.means[case], candidate.means[case], difficulties.get(case, ""), case in blind, rounding)
        for case in shared
    ]


def only_in(side: GateSide, other: GateSide) -> list[str]:
    return sorted(side.cases.keys() - other.cases.keys())


def match_numeric_ids(before: Sequence[CaseResult], after: Sequence[CaseResult]) -> list[str]:
    """A spreadsheet saves 007 as 7. Gives `after` the ids of `before` where only one fits, and returns those pairs."""
    old, new = _by_number(before), _by_number(after)
    renamed = {new[number]: old[number] for number in new if number in old and new[number] != old[number]}
    for result in after:
        result.case = renamed.get(result.case, result.case)
    return [f"{was} and {now}" for now, was in renamed.items()]


def _by_number(results: Sequence[CaseResult]) -> dict[str, str]:
    """Without a number that is spelled in two ways, as 1.1 and 1.10 are then two cases."""
    spellings: dict[str, list[str]] = {}
    for case in dict.fromkeys(result.case for result in results):
        spellings.setdefault(_as_number(case), []).append(case)
    return {number: cases[0] for number, cases in spellings.items() if len(cases) == 1}


def _as_number(case: str) -> str:
    return f"{Decimal(case.replace(',', '.')).normalize():f}" if _NUMERIC.fullmatch(case) and len(case) < 28 else case


def _rounding(baseline: GateSide, candidate: GateSide) -> float:
    """A spreadsheet saves 2/3 as it shows it, such as 0.67. In enough cases, that would be a significant gain."""
    fewer, more = sorted((baseline.decimals, candidate.decimals))
    return 0.5 / 10.0**fewer + _NOISE if fewer < more else 0.0


def _is_blind_by_hash(case: str) -> bool:
    return int.from_bytes(hashlib.sha256(case.encode()).digest()[:8], "big") % _BLIND_ONE_IN == 0
