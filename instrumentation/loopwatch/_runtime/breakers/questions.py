"""Asking a person whether a blocked call may run."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Final

from loopwatch._faults import guarded
from loopwatch._runtime.steps.calls import Call

Question = dict[str, Any]

_MAX_PENDING: Final = 1024
_YES: Final = frozenset({"y", "yes", "retry", "true"})
_NO: Final = frozenset({"", "n", "no", "false"})

callback: Callable[[Question], object] | None = None  # the app's
_pending: OrderedDict[tuple[str, str, str, int], Question] = OrderedDict()


def question_about(call: Call) -> Question:
    assert call.stop is not None
    step, why, named = call.step, call.stop.why, guarded(call.arguments_by_name)()
    return {
        "question": f"{step.name} is blocked: {why}. Run this call all the same?",
        "agent": step.agent,
        "tool": step.name,
        "arguments": call.arguments if named is None else dict(named),  # a copy, and alike in every framework
        "level": call.stop.level,
        "why": why,
    }


def allows(answer: object) -> bool:
    return answer is True or (isinstance(answer, str) and answer.strip().lower() in _YES)


def advice_in(answer: object) -> str:
    """Any words but a yes or a no are the model's next step."""
    return answer.strip() if isinstance(answer, str) and answer.strip().lower() not in _NO else ""


def keep_pending(call: Call, question: Question) -> None:
    """The run that resumes is a new one with no open breaker, and it must still heed the answer."""
    _pending[_key(call)] = question | {"arguments": None}
    if len(_pending) > _MAX_PENDING:
        _pending.popitem(last=False)


def take_pending(call: Call) -> Question | None:
    return _pending.pop(_key(call), None) if _pending else None


def _key(call: Call) -> tuple[str, str, str, int]:
    step = call.step
    return call.conversation, step.call_id, step.name, step.arguments.digest if step.arguments is not None else 0
