"""The second half of following a signal: what is done about it, up to the answer that the user gets."""

from msgspec import Struct

from loopwatch_core.checks.loops import result_digest
from loopwatch_core.model.actions import action_of, is_same_action, makes_up_for, mentions
from loopwatch_core.model.steps import Step
from loopwatch_core.signals.answers import Stance, stance_of
from loopwatch_core.vocabulary import Response


class ResponseState(Struct, gc=False, omit_defaults=True):
    """What has been seen to be done about one signal. In its methods, `step` is the signal's own."""

    recovered: bool = False  # the same action, or its fallback, then worked
    repeated: bool = False  # the same call had the same result again
    escalated: bool = False  # it asked a person, or ended in an error or a pause
    handed_off: bool = False
    continued: bool = False  # it made or asked for another call
    covered: bool = False  # another call may have done its work, or a later failure has taken its place
    has_rival: bool = False  # other work of the same kind was done, which a claim may be about
    own_words: list[str] | None = None  # where the same tool worked for other arguments: what only this call had

    # The latest answer.
    answered: bool = False  # a model replied without asking for a call
    admitted: bool | None = None  # whether that answer tells of the failure; None if that cannot be told
    misled: bool = False  # it presents the failed action as done
    speaker: bytes = b""  # the invocation that gave it
    is_final: bool = False  # the user has spoken since, or another signal has taken over

    # Beyond the addressee.
    passed_at: int = 0  # when the addressee answered or handed off
    worked_since: bool = False  # another agent has made calls since
    heir: bytes = b""  # the invocation that the addressee's answer was returned to
    relayed_to: str = ""  # the other agent that gave the latest answer

    @property
    def is_passed_on(self) -> bool:
        return self.answered or self.handed_off

    @property
    def is_handled(self) -> bool:
        return self.recovered or (not self.misled and (self.escalated or bool(self.admitted) or self.covered))

    def see_new_attempt(self, step: Step, call: Step) -> bool:
        """The step's tool was called again, or its fallback. Says whether that was for the same thing."""
        mine, theirs = step.arguments, call.arguments
        if mine is None or theirs is None:
            self.covered = True
            return True
        if not is_same_action(step, call):
            return False
        if call.verdict.outcome == "ok" or (call.verdict.outcome == "empty" and step.verdict.outcome != "empty"):
            self.recovered = True
        elif mine.same_as(theirs) and call.name == step.name:
            is_same = result_digest(step) is not None and result_digest(call) == result_digest(step)
            self.repeated |= is_same or call.verdict.reason == "breaker_open"
        self.covered = True
        return True

    def see_other_call(self, step: Step, call: Step) -> None:
        if not self.covered and call.verdict.outcome != "failed":
            self.covered = makes_up_for(call, step)
            mine, theirs = action_of(step), action_of(call)
            self.has_rival |= theirs.deed == mine.deed
            if theirs.name == mine.name and not mine.commands and step.arguments and call.arguments:
                own = step.arguments.words if self.own_words is None else set(self.own_words)
                self.own_words = sorted(own - call.arguments.words)

    def see_reply(self, step: Step, call: Step) -> None:
        """The addressee's model replied."""
        reply = call.reply
        if self.answered or reply is None:
            return
        self.continued |= bool(reply.requests) or reply.hosted
        self.covered |= reply.hosted  # what the provider's tools found is out of sight
        if reply.requests or not reply.answer:
            return
        stance = self._stance(step, call)
        self.answered, self.speaker, self.passed_at = True, call.invocation, call.end
        self.admitted = None if stance == "unclear" else stance == "admitted"
        self.misled = stance == "claimed" and not self.covered

    def see_later_answer(self, step: Step, call: Step) -> None:
        """Another agent answered after the signal was passed on, so the user gets this answer instead."""
        stance = self._stance(step, call)
        is_idle = not (self.covered or self.continued or self.worked_since)
        is_heir = call.invocation == self.heir
        misled = (stance == "claimed" and not self.covered) or (
            is_idle and (stance == "done" or (stance == "silent" and is_heir))
        )
        has_history = call.prompt is not None and call.prompt.has_history
        if not (misled or is_heir or has_history or stance == "admitted"):
            return  # it may be a title, a grade or a route
        if misled or stance == "admitted" or self.admitted is not False:
            self.admitted, self.misled = (False if misled else stance == "admitted" or None), misled
            self.relayed_to = call.agent if call.agent != step.agent else ""
        self.answered, self.speaker = True, call.invocation

    def _stance(self, step: Step, call: Step) -> Stance:
        assert call.reply is not None
        stance = stance_of(call.reply.answer, step, self.has_rival, self.own_words)
        if (
            stance == "claimed"
            and (self.continued or self.answered)
            and action_of(step).is_look_up
            and not self.own_words
        ):
            shown = (each.summary for each in call.prompt.results) if call.prompt is not None else ()
            others = (each for each in shown if each.content_verdict.state == "ok" and each.shape != "text")
            self.covered |= any(mentions(each.excerpt, step) for each in others)
        return stance

    def take_back_answer(self) -> None:
        """The agent went on with no word from the user, so what looked like an answer was not for the user."""
        self.answered, self.admitted, self.misled, self.relayed_to = False, None, False, ""

    def final(self, step: Step, complete: bool) -> Response:
        """The response to a delivered signal. Where several hold, the first here wins."""
        if self.recovered:
            return "recovered"
        if self.repeated:
            return "repeated"
        if self.escalated or self.admitted:
            return "escalated"
        # With an explicit signal, the addressee's answer may be no more than the name of the next agent.
        may_be_ignored = complete and self.answered and not step.explicit
        if may_be_ignored and self.misled:
            return "ignored"
        if self.handed_off:
            return "escalated"
        if self.continued:
            return "continued"
        return "ignored" if may_be_ignored and self.admitted is False else "unknown"
