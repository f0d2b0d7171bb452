"""Whether the feedback with one signature may drive a change, and why."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Final, NamedTuple

from msgspec import Struct

from loopwatch_core.settings import Settings
from loopwatch_processor.learning.admission.feedback import Feedback, Signature
from loopwatch_processor.learning.admission.golden import GoldenExample, GoldenSet
from loopwatch_processor.periods import length
from loopwatch_processor.store.rows import SECOND
from loopwatch_processor.wording import counted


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
    name: str
    passed: bool
    reason: str


class Candidate(NamedTuple):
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
