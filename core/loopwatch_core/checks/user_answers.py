"""Which of a run's answers the user gets, and whether those have to be checked against their context (FDB-012)."""

import re
from collections.abc import Iterable
from typing import Final

from msgspec import Struct

from loopwatch_core.checks.claims import has_digit
from loopwatch_core.checks.grounding import leaves_a_gap, made_up_values
from loopwatch_core.model.actions import ANSWERS, action_of, is_thinking
from loopwatch_core.model.findings import describe_failure
from loopwatch_core.model.steps import Finding, Step

_MAX_GAPS: Final = 8
_MAX_INVENTED: Final = 64
_has_an_id: Final = re.compile(r"[A-Z#][A-Z_-]?[0-9]{3}").search
_SENTENCE_END: Final = re.compile(r"[.!?]\s|[\n。！？]")


class UserAnswers(Struct, gc=False, omit_defaults=True):
    """One run's answers. A finding waits until it is known that no other model has the last word."""

    gaps: list[Step] = []  # calls that failed or found nothing
    has_acted: bool = False
    invented: list[str] = []  # by any agent. They stay made up when another agent repeats them
    waiting: Finding | None = None

    @property
    def may_check(self) -> bool:
        return bool(self.gaps) or not self.has_acted

    def see_call(self, call: Step) -> None:
        self.has_acted |= call.kind == "tool" or bool(call.call_id)
        if self.gaps and not call.inner and call.verdict.outcome == "ok":
            # Most of a shell's failures are probes, which any later command puts behind it.
            self.gaps = [gap for gap in self.gaps if gap.name != call.name or not action_of(gap).commands]
        elif leaves_a_gap(call):
            self.gaps = [*self.gaps[1 - _MAX_GAPS :], call]

    def lose_sight(self) -> None:
        """Calls were made that cannot be seen, such as those of the provider's own tools."""
        self.gaps, self.has_acted = [], True

    def see_turn(self, call: Step) -> Finding | None:
        """An agent calls its model again. Gives the waiting finding if that shows that the user got the answer."""
        waiting, self.waiting = self.waiting, None
        if waiting is None or call.prompt is None or not call.prompt.ends_with_user:
            return None
        is_outermost = call.invocation == call.run or not call.run
        return waiting if is_outermost and call.invocation == waiting.step.invocation else None

    def see_answer(self, call: Step, context: Iterable[bytes]) -> None:
        """`context` is everything that the model had been shown and had said. It is read only where needed."""
        answer = call.reply.answer if call.reply is not None else ""
        if not (self.may_check and has_digit(answer)) or is_thinking(answer):
            return
        checked = answer if self.gaps else _reported_deeds(call, answer)
        own = made_up_values(checked, context) if checked else []
        if not self.gaps:
            own = [value for value in own if _has_an_id(value) or f"#{value}" in answer]
        count = len({*own, *(value for value in self.invented if value in answer)})
        self.invented = [*self.invented, *own][-_MAX_INVENTED:]
        if count:
            self.waiting = Finding("FDB-012", call, self._describe(call, count))

    def finish(self) -> Finding | None:
        waiting, self.waiting = self.waiting, None
        return waiting

    def _describe(self, call: Step, count: int) -> str:
        if not self.gaps:
            return f"{call.agent} called no tool, and reported an action with an id that is nowhere in its context"
        gap = self.gaps[-1]
        before = describe_failure(gap) if gap.verdict.outcome == "failed" else f"{gap.name} found nothing"
        values = "an id or figure that is" if count == 1 else "ids or figures that are"
        return f"{before}, and then {call.agent} answered with {values} nowhere in its context"


def _reported_deeds(call: Step, answer: str) -> str:
    """The sentences in which the model says that it did something for the user, each with the one after it."""
    if call.prompt is None or call.prompt.results or not _has_an_id(answer):
        return ""
    sentences = _SENTENCE_END.split(answer)
    return "\n".join(". ".join(sentences[at : at + 2]) for at, each in enumerate(sentences) if _reports_a_deed(each))


def _reports_a_deed(sentence: str) -> bool:
    is_personal = any(rule.means == "personal" for rule, _ in ANSWERS.find_all("answer_form", sentence))
    return is_personal and any(rule.means != "fact" for rule, _ in ANSWERS.find_all("answer_claim", sentence))
