"""For frameworks that run the agent's loop themselves: whose turn it is, and what is done in that turn."""

from typing import Literal

from loopwatch._runtime.steps.agents import Agent, begin_node
from loopwatch._runtime.steps.calls import Call, begin_call
from loopwatch._runtime.steps.operation import Operation
from loopwatch_core.formats.exchange import WrittenCall
from loopwatch_core.outcome.exceptions import Raised
from loopwatch_core.text.names import UNKNOWN_TOOL


class Handoffs:
    """Agents that hand one run on to each other. The first stands for the run, and the others are nodes in it."""

    __slots__ = ("_first", "_name", "_root", "holder")

    def __init__(self, root: Agent, first: str) -> None:
        self._root, self._first = root, first
        self.holder, self._name = root, first

    def pass_to(self, name: str) -> Agent:
        if name != self._name or (self.holder is not self._root and self.holder.ended):
            self.close()
            if name != self._first and (node := begin_node(name, parent=self._root)):
                self._name, self.holder = name, node
        return self.holder

    def close(self) -> None:
        """Before the root ends. What ended the run also ended the agent that held it."""
        holder, self.holder = self.holder, self._root
        self._name = self._first
        if holder is not self._root:
            holder.step.raised = self._root.step.raised
            holder.end()


def begin_requested_call(
    name: str, arguments: object, call_id: str | None, function: object = None, parent: Operation | None = None
) -> Call | None:
    """A tool call that the surrounding agent asked for, even if no request was seen: in prose, or before a pause."""
    call = begin_call("tool", name, arguments, call_id=call_id, function=function, parent=parent)
    if call is not None:
        call.step.orphan = False
    return call


def record_refused_call(asked: WrittenCall, told: object, is_known: bool) -> None:
    """The framework ran nothing, and `told` the model that it has no such tool, or cannot read the arguments."""
    call = begin_requested_call(asked.name if is_known else UNKNOWN_TOOL, asked.arguments, asked.call_id)
    if call is not None:
        call.step.raised = Raised("ValidationError" if is_known else "ToolNotFoundError")
        call.returned(told)
        call.end()


def begin_bookkeeping(kind: Literal["memory_read", "memory_write"], name: str, arguments: object) -> Call | None:
    """The framework loads or saves the chat. The agent did not choose to, so it is no response and no loop."""
    call = begin_call(kind, name, arguments)
    if call is not None and call.parent is not None:
        call.step.inner = True
    return call
