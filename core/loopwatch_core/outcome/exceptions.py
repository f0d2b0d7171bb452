"""What a raised exception means: a failure, a pause or a block."""

import re
from collections.abc import Iterable

from msgspec import Struct

from loopwatch_core.outcome.summary import EVIDENCE_LENGTH

# Frameworks steer with these, and some emitters mark them ERROR all the same.
_CONTROL_FLOW = frozenset(
    {
        "ApprovalRequired",
        "CallDeferred",
        "CancelledError",
        "FinalAnswerException",
        "GeneratorExit",
        "GraphBubbleUp",
        "GraphInterrupt",
        "HookAborted",
        "InputRequiredResult",
        "Interrupt",
        "InterruptException",
        "KeyboardInterrupt",
        "MiddlewareTermination",
        "NodeInterrupt",
        "NodeInterruptedError",
        "ParentCommand",
        "RunCancelled",
        "SkipToolExecution",
        "UserInputRequiredException",
        "WaitingForEvent",
        "WorkflowCancelledByUser",
    }
)
_TRIPWIRE = re.compile(r"tripwire|guardrail ?(?:triggered|violation)|PIIDetection", re.IGNORECASE)
_TYPE_ENDINGS = ("Error", "Exception", "Timeout", "Retry", "Triggered")
_LEADING_TYPE = re.compile(r"\(?([A-Za-z_][\w.]{0,100})[(:]")

# JavaScript: the type heads the stack, below the message. LangGraph's message is the list of interrupts.
_STACK_HEAD = re.compile(r"^(\w{1,100}): ", re.MULTILINE)
_INTERRUPTS = re.compile(r'\[\n  \{\n    (?:"id": "\w{1,64}",\n    )?"value": ')


class Raised(Struct, frozen=True, gc=False):
    """An error that the framework knew of: an exception, or a span's ERROR status."""

    type: str = ""
    message: str = ""

    @classmethod
    def described(cls, type_name: str, message: str) -> "Raised":
        """From what a span says. Some emitters give the type only as the start of the message."""
        if type_name in ("", "Exception", "_OTHER") and (leading := _LEADING_TYPE.match(message)):
            named = leading[1].rpartition(".")[2]
            type_name = named if named in _CONTROL_FLOW or named.endswith(_TYPE_ENDINGS) else type_name
        if type_name in ("", "Error") and "\n" in message:
            heads = ["GraphInterrupt"] if _INTERRUPTS.match(message) else _STACK_HEAD.findall(message, 0, 4096)[:1]
            type_name = (_steering_name(heads) if "Traceback (most" not in message else None) or type_name
        return cls(type_name.rpartition(".")[2][:80], message[:EVIDENCE_LENGTH].partition("Traceback (most")[0].strip())

    @classmethod
    def of(cls, error: BaseException) -> "Raised":
        """From the exception itself, where a subclass of a control-flow exception is known as one."""
        steering = _steering_name(base.__name__ for base in type(error).__mro__)
        return cls(steering) if steering else cls(type(error).__name__[:80], str(error)[:EVIDENCE_LENGTH].strip())

    @property
    def is_pause(self) -> bool:
        return self.type in _CONTROL_FLOW

    @property
    def is_block(self) -> bool:
        is_untyped = self.type in ("", "Exception", "_OTHER")
        return bool(_TRIPWIRE.search(self.type) or (is_untyped and _TRIPWIRE.search(self.message, 0, 60)))


def _steering_name(names: Iterable[str]) -> str | None:
    return next((name for name in names if name in _CONTROL_FLOW), None)
