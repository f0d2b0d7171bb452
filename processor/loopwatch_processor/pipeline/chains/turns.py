"""Implicit feedback: what a conversation's next run says about the one before it."""

from itertools import pairwise
from typing import Final

from msgspec import Struct

from loopwatch_core.bounded import Conversations
from loopwatch_core.checks.follow_ups import follow_up
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.steps import Origin
from loopwatch_processor.pipeline.chains.judged import JudgedRun
from loopwatch_processor.pipeline.record import Evaluation

_KEPT: Final = 3  # turns of a conversation, since runs are not always judged in their order
_NAMES: Final = {"repeat": "asked_again", "person": "asked_for_person", "": "followed_up"}


class _Turn(Struct, gc=False):
    start: int
    end: int
    trace_id: bytes
    span_id: bytes
    origin: Origin
    question: str
    stated: str  # the kind of follow-up that it is, if the agent said so
    may_count: bool  # it gave an answer, which has had no feedback of this kind


class Turns:
    def __init__(self, rules: Rules) -> None:
        self._counts_any = rules.implicit_feedback == "any"
        self._window = rules.implicit_window * 1e9
        self._latest: Conversations[list[_Turn]] = Conversations()

    def see(self, trace_id: bytes, run: JudgedRun) -> list[Evaluation]:
        root = run.record
        origin, answered = root.origin, run.state == "completed"
        turn = _Turn(
            root.start, root.end, trace_id, root.span_id, origin, run.question, root.reported.follow_up, answered
        )
        # Agents that work on one message in turn all see the same question, so each is compared only with itself.
        key = origin.service, origin.environment, run.conversation, root.agent
        turns = self._latest.get(key)
        if turns is None:
            self._latest.put(key, [turn])
            return []
        at = sum(other.start <= turn.start for other in turns)
        turns.insert(at, turn)
        self._latest.put(key, turns[-_KEPT:])
        around = turns[max(0, at - 1) : at + 2]
        found = (self._judge(*pair, run.conversation) for pair in pairwise(around))
        return [evaluation for evaluation in found if evaluation is not None]

    def _judge(self, earlier: _Turn, later: _Turn, conversation: str) -> Evaluation | None:
        is_prompt = 0 <= later.start - earlier.end <= self._window
        if not (is_prompt and earlier.may_count) or earlier.trace_id == later.trace_id:
            return None
        kind = later.stated if later.stated and later.stated in _NAMES else follow_up(earlier.question, later.question)
        if not (kind or self._counts_any):
            return None
        earlier.may_count = False
        about = earlier.trace_id, earlier.span_id, earlier.origin
        return Evaluation(*about, _NAMES[kind], "negative", None, later.start, "behaviour", conversation)
