"""Whether the feedback with one signature may drive a change, and why."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Final, NamedTuple

from msgspec import Struct

from loopwatch_core.config import Settings
from loopwatch_processor.common.nanoseconds import MINUTE, SECOND
from loopwatch_processor.common.periods import length
from loopwatch_processor.common.wording import counted, p_text
from loopwatch_processor.compare.rates import SIGNIFICANCE, Share, p_value, pooled
from loopwatch_processor.learning.admission.feedback import Feedback, Place, Signature
from loopwatch_processor.learning.admission.golden import GoldenExample, GoldenSet
from loopwatch_processor.store.rows import Count, StoredEvaluation

LATEST: Final = 100
_FEWEST_BEFORE: Final = 20
# Behaviour is recorded only when it is bad, so it gives no rate. The other two are not credible.
_NO_OUTCOME: Final = ("behaviour", "agent", "model")


class Need(Struct, frozen=True):
    """Whether a service's results in one environment call for a change, and why."""

    service: str
    environment: str
    called_for: bool
    outcomes: str  # `evaluations`, `runs` or `test cases`
    reason: str
    p_value: float | None = None


def need_of(
    place: Place, evaluations: Iterable[StoredEvaluation], runs: Iterable[Count], feedback: Iterable[Feedback]
) -> Need:
    """The need for a change in one service and environment.

    All three are of that place. `evaluations` come newest first, and `runs` by the minute.
    """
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
    faulted = Counter(at - at % MINUTE for at in began.values())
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
    p = p_value(before, latest) if latest.rate > before.rate else None
    is_worse = p is not None and p < SIGNIFICANCE
    rates = (
        f"{latest.rate:.0%} of the last {latest.total:,.0f} {outcomes} were bad, "
        f"against {before.rate:.0%} of the {before.total:,.0f} before"
    )
    if p is None:
        return Need(*place, False, outcomes, f"{rates}, which is no worse")
    return Need(*place, is_worse, outcomes, f"{rates} ({p_text(p)}{'' if is_worse else ', which may be chance'})", p)


class FeedbackSource(NamedTuple):
    credibility: float
    words: str


_SOURCES: Final = {
    "behaviour": FeedbackSource(1.0, "what users did"),
    "user": FeedbackSource(0.9, "what users said"),
    "reviewer": FeedbackSource(0.9, "a reviewer's decision"),
    "test": FeedbackSource(0.7, "tests"),
    "trace": FeedbackSource(0.6, "what the traces show"),
    "evaluator": FeedbackSource(0.5, "an evaluator"),
    "model": FeedbackSource(0.3, "a model's judgement"),
    "agent": FeedbackSource(0.1, "the agent's own account"),
}
_CREDIBLE: Final = 0.5


class AdmissionCheck(Struct, frozen=True):
    """The result of one check of admission."""

    name: str
    passed: bool
    reason: str


class Candidate(NamedTuple):
    """The feedback with one signature, and the checks that admit it or hold it back."""

    signature: Signature
    feedback: list[Feedback]  # what counts, newest first
    checks: list[AdmissionCheck]

    @property
    def is_admitted(self) -> bool:
        return all(check.passed for check in self.checks)


def source_of(feedback: Feedback) -> FeedbackSource:
    return _SOURCES.get(feedback.source) or FeedbackSource(0.0, "an unknown source")


def runs_in(feedback: Iterable[Feedback]) -> int:
    return len({each.run for each in feedback})


def admit(feedback: Iterable[Feedback], golden: GoldenSet | None, settings: Settings, now: int) -> list[Candidate]:
    """The feedback grouped by signature, each group with its checks."""
    alike: dict[Signature, list[Feedback]] = defaultdict(list)
    for each in sorted(feedback, key=lambda each: (-each.at, each.run)):
        alike[each.signature].append(each)
    return [_judge(signature, group, golden, settings, now) for signature, group in alike.items()]


def _judge(
    signature: Signature, group: list[Feedback], golden: GoldenSet | None, settings: Settings, now: int
) -> Candidate:
    """Each check narrows what the next one counts, so old or doubtful feedback never makes up the number."""
    max_age = int(settings.admit_max_age * SECOND)
    fresh = [each for each in group if now - each.at <= max_age]
    credible = [each for each in fresh or group if source_of(each).credibility >= _CREDIBLE]
    considered = credible or fresh or group
    agreeing, agreement = _against(golden, considered, settings.admit_repeats)
    runs, age = runs_in(considered), length(max(SECOND, now - group[0].at))
    sources = " and ".join(source.words for source in sorted(set(map(source_of, considered)), reverse=True))
    checks = [
        AdmissionCheck(
            "repeats",
            runs >= settings.admit_repeats,
            f"in {counted(runs, 'run')}; the least is {settings.admit_repeats}",
        ),
        _one_step(signature),
        AdmissionCheck("fresh", bool(fresh), f"last seen {age} ago; the limit is {length(max_age)}"),
        AdmissionCheck("credible", bool(credible), f"it rests on {sources}" + ("" if credible else " alone")),
        agreement,
    ]
    return Candidate(signature, agreeing if agreement.passed else considered, checks)


def _one_step(signature: Signature) -> AdmissionCheck:
    if signature.step:
        return AdmissionCheck("one step", True, f"it traces to {signature.step} in {signature.agent}")
    return AdmissionCheck("one step", False, "in those runs no step went wrong, or several did")


def _against(golden: GoldenSet | None, group: list[Feedback], needed: int) -> tuple[list[Feedback], AdmissionCheck]:
    if golden is None:
        return group, AdmissionCheck("golden set", True, "there is none to contradict")
    worded = {(each.message, each.quote): each for each in group}
    verdicts: dict[tuple[str, str], GoldenExample | None] = {
        key: golden.contradiction(each) for key, each in worded.items()
    }
    agreeing = [each for each in group if verdicts[each.message, each.quote] is None]
    example = next(filter(None, verdicts.values()), None)
    if example is None:
        return group, AdmissionCheck(
            "golden set", True, f"no similar example in version {golden.version} calls it good"
        )
    left = runs_in(agreeing)
    leaves = f"{counted(left, 'run')} of {runs_in(group)}"
    reason = f"{example.id} in version {golden.version} calls it good, which leaves {leaves}"
    return agreeing, AdmissionCheck("golden set", left >= needed, reason)
