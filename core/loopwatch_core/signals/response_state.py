"""The second half of following a signal: what its addressee does once it has been delivered."""

from msgspec import Struct

from loopwatch_core.checks.loops import result_digest
from loopwatch_core.model.steps import Step
from loopwatch_core.signals.answers import admits_failure, plainly_admits_failure
from loopwatch_core.vocabulary import Response


class ResponseState(Struct, gc=False, omit_defaults=True):
    """What the addressee has been seen to do about one signal. In its methods, `step` is the signal's own."""

    recovered: bool = False  # the same tool or its fallback then worked
    repeated: bool = False  # the same call had the same result again
    escalated: bool = False  # it handed off, asked a person, or ended in an error or a pause
    continued: bool = False  # it made or asked for another call
    answered: bool = False  # its model replied without asking for a call
    admitted: bool | None = None  # whether that answer tells of the failure; None if that cannot be told

    def see_new_attempt(self, step: Step, call: Step) -> None:
        """The addressee called the step's tool again, or its fallback."""
        mine, theirs = step.arguments, call.arguments
        if mine is None or theirs is None:
            return
        worked = call.verdict.outcome == "ok" or (call.verdict.outcome == "empty" and step.verdict.outcome != "empty")
        if worked and mine.overlaps(theirs):
            self.recovered = True
        elif mine.same_as(theirs) and call.name == step.name:
            is_same = result_digest(step) is not None and result_digest(call) == result_digest(step)
            self.repeated |= is_same or call.verdict.reason == "breaker_open"

    def see_reply(self, step: Step, call: Step) -> None:
        reply = call.reply
        if self.answered or reply is None:
            return
        self.continued |= bool(reply.requests) or reply.hosted
        if reply.answer and not reply.requests:
            self.answered = True
            self.admitted = admits_failure(reply.answer, step.evidence)
            if self.admitted and self.continued:
                self.admitted = plainly_admits_failure(reply.answer)

    def take_back_answer(self) -> None:
        """A call followed with no word from the user, so what looked like an answer was the model thinking aloud."""
        self.answered, self.admitted = False, None

    def final(self, step: Step, complete: bool) -> Response:
        """The response to a delivered signal. Where several hold, the first here wins."""
        if self.recovered:
            return "recovered"
        if self.repeated:
            return "repeated"
        if self.escalated or self.admitted:
            return "escalated"
        if self.continued:
            return "continued"
        if step.explicit:  # the addressee's answer may be no more than the name of the next agent
            return "unknown"
        return "ignored" if complete and self.answered and self.admitted is False else "unknown"
