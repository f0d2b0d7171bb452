"""Failures that nothing has mended yet. A run pins its own, and a conversation's outlive it as task lessons."""

from collections import OrderedDict
from typing import Final

from loopwatch_core.breakers.messages import is_mended_by
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.steps import Step

_CONVERSATIONS: Final = 512
_EACH: Final = 8

Mishap = tuple[Step, str]  # a failure and its addressee


def left_open(known: list[Mishap], call: Step, rules: Rules) -> list[Mishap]:
    """After a call that worked."""
    return [(step, to) for step, to in known if not is_mended_by(step, call, rules.for_tool(step.name))]


class Mishaps:
    """It has no lock, as a step may end inside the garbage collector or a fork. Lists are replaced, never changed."""

    def __init__(self) -> None:
        self.latest: OrderedDict[str, list[Mishap]] = OrderedDict()  # by conversation

    def note(self, failure: Step, addressee: str) -> None:
        if conversation := failure.conversation:
            self.latest[conversation] = [*self.latest.pop(conversation, [])[1 - _EACH :], (failure, addressee)]
            if len(self.latest) > _CONVERSATIONS:
                self.latest.popitem(last=False)

    def mend(self, call: Step, rules: Rules) -> None:
        known = self.latest.get(call.conversation, [])
        left = left_open(known, call, rules)
        if not left:
            self.latest.pop(call.conversation, None)
        elif len(left) < len(known):
            self.latest[call.conversation] = left
