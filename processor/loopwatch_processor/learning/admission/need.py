"""Whether a change is called for: only when the last 100 outcomes are significantly worse than before."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Final

from msgspec import Struct

from loopwatch_processor.learning.admission.feedback import Feedback, Place
from loopwatch_processor.rates import SIGNIFICANCE, Share, p_value, pooled
from loopwatch_processor.store.rows import SECOND, Count, StoredEvaluation
from loopwatch_processor.wording import p_text

LATEST: Final = 100
_FEWEST_BEFORE: Final = 20
_MINUTE: Final = 60 * SECOND
# Behaviour is recorded only when it is bad, so it gives no rate. The other two are not credible.
_NO_OUTCOME: Final = ("behaviour", "agent", "model")


class Need(Struct, frozen=True):
    service: str
    environment: str
    called_for: bool
    outcomes: str  # `evaluations`, `runs` or `test cases`
    reason: str
    p_value: float | None = None


def need_of(
    place: Place, evaluations: Iterable[StoredEvaluation], runs: Iterable[Count], feedback: Iterable[Feedback]
) -> Need:
    """All three are of that place. `evaluations` come newest first, and `runs` by the minute."""
    judged = [each for each in evaluations if each.good is not None and each.source not in _NO_OUTCOME]
    # Live outcomes and test cases have different rates, so they are never mixed.
    kinds = {
        "evaluations": _evaluated(each for each in judged if not each.case_name),
        "runs": _by_minute(runs, feedback),
        "test cases": _evaluated(each for each in judged if each.case_name),
    }
    enough = (name for name, shares in kinds.items() if _split(shares)[1].total >= _FEWEST_BEFORE)
    outcomes = next(enough, max(kinds, key=lambda name: pooled(kinds[name]).total))
    return _compare(place, outcomes, *_split(kinds[outcomes]))


def _evaluated(evaluations: Iterable[StoredEvaluation]) -> list[Share]:
    """A run that was evaluated several times is one outcome, and bad if any of them was."""
    is_bad: dict[object, bool] = defaultdict(bool)
    for number, each in enumerate(evaluations):
        run = each.trace_id or ((each.case_name, each.run) if each.case_name and each.run else number)
        is_bad[run] |= not each.good
    return [Share(bad, 1) for bad in is_bad.values()]


def _by_minute(runs: Iterable[Count], feedback: Iterable[Feedback]) -> list[Share]:
    """A run is bad if it failed or there is feedback against it. Failed runs are known only by their number."""
    totals: Counter[int] = Counter()
    failed: Counter[int] = Counter()
    for count in runs:
        if count.labels.outcome != "paused":
            totals[count.start] += count.total
            failed[count.start] += count.total if count.labels.outcome in ("failed", "timeout") else 0
    latest = sorted(feedback, key=lambda each: each.at, reverse=True)
    began = {each.run: each.at for each in latest if each.source not in ("agent", "model", "reviewer")}
    faulted = Counter(at - at % _MINUTE for at in began.values())
    minutes, carried = [], 0
    for start in sorted(totals.keys() | faulted.keys()):
        # A run is counted when it ends, which may be in the minute after its finding.
        waiting = faulted[start] + carried
        carried = min(faulted[start], max(0, waiting - totals[start]))
        minutes.append(Share(max(failed[start], min(waiting, totals[start])), totals[start]))
    return minutes[::-1]


def _split(newest_first: Sequence[Share]) -> tuple[Share, Share]:
    cut, seen = 0, 0.0
    while cut < len(newest_first) and seen < LATEST:
        cut, seen = cut + 1, seen + newest_first[cut].total
    return pooled(newest_first[:cut]), pooled(newest_first[cut:])


def _compare(place: Place, outcomes: str, latest: Share, before: Share) -> Need:
    if before.total < _FEWEST_BEFORE:
        have = f"{latest.total:,.0f} recent ones and {before.total:,.0f} before them"
        reason = f"too few {outcomes} to tell: {have}, where {LATEST} and {_FEWEST_BEFORE} are needed"
        return Need(*place, False, outcomes, reason)
    p = p_value(before, latest) / 2 if latest.rate > before.rate else None
    is_worse = p is not None and p < SIGNIFICANCE
    rates = (
        f"{latest.rate:.0%} of the last {latest.total:,.0f} {outcomes} were bad, "
        f"against {before.rate:.0%} of the {before.total:,.0f} before"
    )
    if p is None:
        return Need(*place, False, outcomes, f"{rates}, which is no worse")
    return Need(*place, is_worse, outcomes, f"{rates} ({p_text(p)}{'' if is_worse else ', which may be chance'})", p)
