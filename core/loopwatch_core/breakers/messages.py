"""What breakers tell a model: the stand-in for a blocked or silently failed result, and the open failures."""

from collections.abc import Sequence
from typing import Final

import msgspec

from loopwatch_core.config.tool_rules import ToolRule
from loopwatch_core.model.actions import is_same_action
from loopwatch_core.model.findings import describe_failure
from loopwatch_core.model.steps import Step
from loopwatch_core.text.excerpts import encodable
from loopwatch_core.vocabulary import CALLERS_FAULTS

END_MESSAGE: Final = "Sorry, I could not finish this request, and had to stop. Please try again later."
DO_WITHOUT: Final = "Do not call {} again. Use another tool, or tell the user what could not be done."
CHANGE_THE_CALL: Final = "Do not repeat this call. Change the arguments, use another tool, or tell the user."
USE_THE_RESULT: Final = "Do not repeat this call. Use the result that you already have, or tell the user."
STOP: Final = "Make no more calls. Tell the user what was done and what could not be done."
_CORRECT: Final = "Correct the arguments and call again, or tell the user."
_DO_NOT_GUESS: Final = "Do not make up a result. Try once more, use another tool, or tell the user that it failed."


def failed_result(code: str, message: str, next_step: str) -> str:
    parts = {"code": code, "message": message, "next": next_step}
    error = {name: encodable(text) for name, text in parts.items()}
    return msgspec.json.encode({"status": "failed", "data": None, "error": error}).decode()


def for_blocked_call(name: str, why: str, next_step: str) -> str:
    return failed_result("breaker_open", f"{name} was not run: {why}.", next_step)


def for_silent_failure(step: Step, returned: str, rule: ToolRule) -> str:
    """`returned` is the result as text. It stays in the message, as it may say what to correct."""
    reason = step.verdict.reason or "error_result"
    if reason == "null_result" or (step.cause is not None and step.cause.is_hidden):
        message = f"{step.name} failed and gave no answer. That does not mean that there is nothing to find."
    else:
        message = f"{step.name} failed: {returned}"
    advice = _CORRECT if reason in CALLERS_FAULTS else rule.next_step or _DO_NOT_GUESS
    return failed_result(reason, message, advice)


_HEADING: Final = "Open failures (do not assume that these worked):"
_BYTES_PER_TOKEN: Final = 3  # low for English and right for Chinese, so the budget holds for most tokenizers
_EVIDENCE: Final = 120


def is_mended_by(failure: Step, call: Step, rule: ToolRule) -> bool:
    """Whether the same tool, or its fallback, has since worked on the same thing."""
    if failure.explicit or call.name not in (failure.name, rule.fallback) or call.start < failure.end:
        return False
    return failure.arguments is None or call.arguments is None or is_same_action(failure, call)


def pin(failures: Sequence[Step], budget_tokens: int, quoting: bool = True) -> tuple[str, list[Step]]:
    """The block, newest failure first, and the failures that it tells of. `quoting` adds their own words."""
    room = budget_tokens * _BYTES_PER_TOKEN - len(_HEADING)
    lines: list[str] = []
    told = []
    for failure in reversed(failures):
        evidence = " ".join(failure.evidence.split())[:_EVIDENCE] if quoting else ""
        brief = f"\n- {describe_failure(failure)}"
        for line in (f"{brief}: {evidence}" if evidence else brief, brief):
            size = 0 if line in lines else len(line.encode("utf-8", "replace"))
            if size <= room:
                lines += [line] if size else []
                told.append(failure)
                room -= size
                break
    return _HEADING + "".join(lines) if lines else "", told
