"""Accepts or rejects a candidate. It reads nothing and writes nothing."""

from collections.abc import Sequence
from statistics import fmean
from typing import Final

from msgspec import Struct

from loopwatch_processor.learning.gate import checks
from loopwatch_processor.learning.gate.checks import Background, Caution, GateCheck, GateLimits, GoldenCase
from loopwatch_processor.learning.gate.paired import ALPHA, Paired, paired
from loopwatch_processor.learning.gate.sides import GateSide, Pair, only_in, pair_up
from loopwatch_processor.learning.results.model import spread

_LEVELS: Final = ("easy", "medium", "hard")


class SideSummary(Struct, frozen=True):
    name: str
    mean: float  # over the shared cases
    runs: int  # of the case that has most
    spread: float | None
    set_hash: str
    unmatched: list[str]


class CaseGroup(Struct, frozen=True):
    name: str
    cases: int
    baseline: float
    candidate: float
    better: int
    worse: int


class GateVerdict(Struct, frozen=True):
    baseline: SideSummary
    candidate: SideSummary
    scale: float
    test: Paired
    checks: list[GateCheck]
    cautions: list[Caution]
    pairs: list[Pair]
    golden: list[GoldenCase]

    @property
    def accepted(self) -> bool:
        return not self.failed

    @property
    def failed(self) -> list[GateCheck]:
        return [check for check in self.checks if check.state == "failed"]

    @property
    def gain_shown(self) -> bool:
        return self.test.p_gain < ALPHA and all(check.name != "missing cases" for check in self.failed)

    @property
    def worse(self) -> list[str]:
        """The largest loss first."""
        return [pair.case for pair in sorted(self.pairs, key=lambda pair: pair.change) if round(pair.change, 9) < 0]

    def by_difficulty(self) -> list[CaseGroup]:
        levels: dict[str, list[Pair]] = {}
        for pair in self.pairs:
            levels.setdefault(pair.difficulty, []).append(pair)
        order = sorted(levels, key=lambda level: (not level, (*_LEVELS, level).index(level), len(level), level))
        return [_group(level or "unrated", levels[level]) for level in order] if any(levels) else []

    def blind(self) -> CaseGroup | None:
        pairs = [pair for pair in self.pairs if pair.blind]
        return _group("blind subset", pairs) if pairs else None

    def whole(self) -> CaseGroup:
        return _group("all", self.pairs)


def decide(baseline: GateSide, candidate: GateSide, limits: GateLimits, background: Background) -> GateVerdict:
    pairs = pair_up(baseline, candidate)
    test = paired([pair.change for pair in pairs])
    before, after = _summary(baseline, candidate, pairs), _summary(candidate, baseline, pairs)
    golden = checks.golden_cases(baseline, candidate, background.best_means)
    made = [checks.score(test, limits)]
    if before.unmatched and made[0].state == "passed":
        made.append(checks.missing(pairs, baseline, before.unmatched, limits))
    made += [
        checks.golden(golden, baseline),
        checks.ignored(pairs, baseline, candidate),
        *(checks.cost(pairs, baseline, candidate, column, limits.cost_rise) for column in ("tokens", "turns")),
    ]
    doubts = [
        *checks.about_the_set(baseline, candidate, background),
        *checks.about_the_change(baseline, candidate, background),
        *checks.about_the_scores(pairs, test.p_gain < ALPHA, (before.spread, after.spread)),
    ]
    return GateVerdict(before, after, candidate.scale, test, made, doubts, pairs, golden)


def _summary(side: GateSide, other: GateSide, pairs: Sequence[Pair]) -> SideSummary:
    return SideSummary(
        side.name,
        fmean(side.means[pair.case] for pair in pairs),
        max(map(len, side.cases.values())),
        spread((result.run, result.case, side.share(result)) for result in side.results),
        side.set_hash,
        only_in(side, other),
    )


def _group(name: str, pairs: Sequence[Pair]) -> CaseGroup:
    changes = [round(pair.change, 9) for pair in pairs]
    means = fmean(pair.before for pair in pairs), fmean(pair.after for pair in pairs)
    return CaseGroup(
        name, len(pairs), *means, sum(change > 0 for change in changes), sum(change < 0 for change in changes)
    )
