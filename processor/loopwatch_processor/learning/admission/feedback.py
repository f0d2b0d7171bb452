"""What the store holds against an agent: findings, negative evaluations and released blocks, each on its step."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Final, NamedTuple

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import select

from loopwatch_core.vocabulary import DRILL
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.store.rows import Filter, Review, ReviewState, StoredEvaluation, StoredFinding
from loopwatch_processor.store.schema import series, signals
from loopwatch_processor.store.store import Store

MOST_READ: Final = 50_000  # of each kind
FALSE_BLOCK: Final = "false block"

_ONLY_FAILED: Final = ("FDB-001", "FDB-003")  # these say nothing of what came of it
_DROPPED: Final = "FDB-007"
_NOT_THE_AGENTS: Final = "FDB-017"  # about how `feedback()` was called
_SAME_VISIT: Final = 3600 * SECOND
_AT_ONCE: Final = 500

Place = tuple[str, str]  # service and environment
_StepKey = tuple[str, str]  # trace id and step id


class Signature(NamedTuple):
    """What makes two pieces of feedback the same complaint: the place, the code and the reason."""

    service: str
    environment: str
    agent: str
    step: str  # empty if no one step is to blame
    code: str  # a finding's, FALSE_BLOCK, or the name of an evaluation that has no step
    reason: str  # of a false block, the guardrail's rule

    @property
    def place(self) -> Place:
        return self.service, self.environment


class Feedback(Struct, frozen=True):
    """One finding, negative evaluation or released block."""

    signature: Signature
    source: str  # an evaluation's source, `trace` for a finding, or `reviewer`
    at: int
    run: str  # what tells one occasion from another: the trace's id if there is one
    trace_id: str
    message: str
    quote: str = ""  # the failure's own words


class Gathered(NamedTuple):
    """The feedback that was read from the store, and the time since which it is complete."""

    feedback: list[Feedback]
    evaluations: list[StoredEvaluation]  # good ones too, newest first
    complete_since: int  # 0 unless there was too much to read


def gather(store: Store, wanted: Filter) -> Gathered:
    page = store.findings(wanted, MOST_READ)
    findings = [found for found in page.items if found.labels.environment != DRILL]
    findings = [found for found in findings if found.labels.code != _NOT_THE_AGENTS]
    evaluations = store.evaluations(wanted, limit=MOST_READ)
    cuts = [page.items[-1].at if page.next else 0, evaluations[-1].at if len(evaluations) == MOST_READ else 0]
    evaluations = _outside_drills(evaluations, page.items)
    steps = _Steps(store, findings)
    released = _reviews(store, "released", wanted)
    # A block that a person has judged, or that is meant to happen, no longer speaks as a finding.
    settled = (*released, *_reviews(store, "confirmed", wanted), *_reviews(store, "expected", wanted))
    judged = {(item.trace_id, item.step_id) for item in settled}
    feedback = [each for key, each in steps.harmful() if each.signature.code != _DROPPED or key not in judged]
    feedback += (steps.blame(evaluation) for evaluation in evaluations if evaluation.good is False)
    feedback += map(_of_release, released)
    return Gathered(feedback, evaluations, max(cuts))


class _Steps:
    """The one finding that stands for each eventful step."""

    def __init__(self, store: Store, findings: Sequence[StoredFinding]) -> None:
        self._findings = {(found.trace_id, found.step_id): found for found in sorted(findings, key=lambda f: f.root)}
        self._signals = _signals_of(store, {found.trace_id for found in findings})
        self._of_trace: dict[str, list[StoredFinding]] = defaultdict(list)
        self._of_conversation: dict[tuple[str, str, str], list[StoredFinding]] = defaultdict(list)
        for found in self._findings.values():
            self._of_trace[found.trace_id].append(found)
            if found.conversation:
                self._of_conversation[found.labels.service, found.labels.environment, found.conversation].append(found)

    def harmful(self) -> Iterator[tuple[_StepKey, Feedback]]:
        """An empty result, or a failure that the agent got over, is no complaint by itself."""
        for key, found in self._findings.items():
            is_harmful = not self._was_mended(found) if found.labels.code in _ONLY_FAILED else found.root
            if is_harmful:
                yield key, self._feedback(found)

    def blame(self, evaluation: StoredEvaluation) -> Feedback:
        suspects = self._suspects(evaluation)
        if len({(found.labels.agent, found.labels.step) for found in suspects}) == 1:
            first = min(suspects, key=lambda found: found.at)
            return replace(self._feedback(first), source=evaluation.source, at=evaluation.at)
        signature = Signature(evaluation.service, evaluation.environment, "", "", evaluation.name, "")
        run = evaluation.trace_id or f"{evaluation.conversation} {evaluation.case_name} {evaluation.at}"
        message = f"the evaluation {evaluation.name} was negative"
        return Feedback(signature, evaluation.source, evaluation.at, run, evaluation.trace_id, message)

    def _suspects(self, evaluation: StoredEvaluation) -> list[StoredFinding]:
        around = self._of_trace.get(evaluation.trace_id, [])
        # What a user says of a conversation comes in a trace of its own.
        if not around and (evaluation.source == "user" or not evaluation.trace_id):
            earlier = self._of_conversation.get((evaluation.service, evaluation.environment, evaluation.conversation))
            around = [found for found in earlier or () if 0 <= evaluation.at - found.at <= _SAME_VISIT]
        named = [found for found in around if found.span_id == evaluation.span_id]
        roots = [found for found in around if found.root]
        return named or roots or [found for found in around if not self._was_mended(found)]

    def _was_mended(self, found: StoredFinding) -> bool:
        return self._signals.get((found.trace_id, found.step_id), ("", ""))[0] == "recovered"

    def _feedback(self, found: StoredFinding) -> Feedback:
        labels = found.labels
        signature = Signature(labels.service, labels.environment, labels.agent, labels.step, labels.code, labels.reason)
        _, quote = self._signals.get((found.trace_id, found.step_id), ("", ""))
        return Feedback(signature, "trace", found.at, found.trace_id, found.trace_id, found.message, quote)


def _signals_of(store: Store, trace_ids: Iterable[str]) -> dict[_StepKey, tuple[str, str]]:
    """Each signal's response and evidence."""
    ids, column = sorted(map(bytes.fromhex, trace_ids)), signals.c
    query = select(column.trace_id, column.step_id, series.c.response, column.evidence)
    query = query.join_from(signals, series, series.c.id == column.series_id)
    with store.database.read() as connection:
        return {
            (row.trace_id.hex(), row.step_id.hex()): (row.response, row.evidence)
            for at in range(0, len(ids), _AT_ONCE)
            for row in connection.execute(query.where(column.trace_id.in_(ids[at : at + _AT_ONCE])))
        }


def _outside_drills(evaluations: list[StoredEvaluation], findings: list[StoredFinding]) -> list[StoredEvaluation]:
    drilled = {found.trace_id for found in findings if found.labels.environment == DRILL}
    return [each for each in evaluations if each.environment != DRILL and each.trace_id not in drilled]


def _reviews(store: Store, state: ReviewState, wanted: Filter) -> list[Review]:
    items = store.reviews.page(state, kind="blocked", service=wanted.service, limit=MOST_READ).items
    return [item for item in items if item.environment != DRILL and wanted.environment in (None, item.environment)]


def _of_release(item: Review) -> Feedback:
    signature = Signature(item.service, item.environment, item.feedback_to, item.step, FALSE_BLOCK, item.rule)
    message = f"{item.summary}, and a reviewer released it"
    return Feedback(signature, "reviewer", item.decided_at or item.at, item.trace_id, item.trace_id, message)
