"""For each kind of failure: the layer that is likely at fault, what to change there, and what to tell the agent."""

from typing import Final, Literal, NamedTuple

from loopwatch_core.model.findings import CATALOGUE
from loopwatch_core.shared.lessons import as_name
from loopwatch_processor.learning.admission.feedback import FALSE_BLOCK, Signature

Layer = Literal["intent", "tool choice", "arguments", "planning", "context", "prompt", "model", "tool"]
ChangeKind = Literal["knowledge", "instruction", "workflow"]


class Remedy(NamedTuple):
    layer: Layer
    kind: ChangeKind
    change: str
    lesson: str


_CHECK_THE_RESULT: Final = "{step} can fail without showing it. Rely on it only when its result holds what you need."
_DO_NOT_REPEAT: Final = "When {step} gives the same result twice, do not call it again. Try another way, or say so."

_OF_CODE: Final = {
    FALSE_BLOCK: Remedy(
        "context",
        "workflow",
        "Narrow the guardrail {reason}, so that it lets such results of {step} through.",
        "A result of {step} may be withheld although it is fine. When one is missing, say so and do not guess.",
    ),
    "FDB-002": Remedy(
        "context",
        "knowledge",
        "Add what users look for to the data behind {step}, or say in its description what it does not cover.",
        "When {step} finds nothing, try other words once, and then say that nothing was found.",
    ),
    "FDB-003": Remedy(
        "tool", "workflow", "Have {step} raise, or set the framework's error flag, when it fails.", _CHECK_THE_RESULT
    ),
    "FDB-004": Remedy(
        "tool",
        "knowledge",
        "Pin what {step} depends on, or describe its new format to {agent}.",
        "The format of the results of {step} has changed. Do not assume that a field is there.",
    ),
    "FDB-005": Remedy(
        "tool",
        "workflow",
        "Mend the store behind {step}, and let its errors reach {agent}.",
        "{step} may fail to store. Say that something is saved only when its result confirms it.",
    ),
    "FDB-006": Remedy(
        "planning",
        "workflow",
        "Add an edge that takes empty and failed results of {step} to their addressee, or correct `routes`.",
        "When {step} fails or finds nothing, hand that back to the agent that chose it.",
    ),
    "FDB-007": Remedy(
        "context",
        "workflow",
        "Find what removes the results of {step} from the prompt of {agent}, and have it say what was withheld.",
        "A result of {step} may be missing. When it is, say so and do not guess.",
    ),
    "FDB-008": Remedy(
        "context",
        "workflow",
        "Keep the status and the error of {step} when results or history are shortened for {agent}.",
        _CHECK_THE_RESULT,
    ),
    "FDB-009": Remedy(
        "prompt",
        "instruction",
        "Tell {agent} what to do when {step} fails: retry once, use a fallback, or tell the user.",
        "When {step} fails, retry once or tell the user. Never answer as if it had worked.",
    ),
    "FDB-010": Remedy(
        "planning", "instruction", "Tell {agent} when to give up on {step}, and what to do instead.", _DO_NOT_REPEAT
    ),
    "FDB-012": Remedy(
        "model",
        "instruction",
        "Tell {agent} to say what it could not find. If it still makes values up, try another model.",
        "Give only ids and figures that a tool or the user gave you. Say what you could not find.",
    ),
    "FDB-013": Remedy(
        "planning",
        "workflow",
        "Split the task of {agent} into smaller ones, shorten its errors, or raise the budget.",
        "Plan the fewest calls that answer the question, and stop when you have the answer.",
    ),
    "FDB-014": Remedy(
        "tool choice",
        "instruction",
        "State the rule for {step} in the instructions of {agent}, or have the tool itself refuse.",
        "Calls have broken the rules for {step}. Check which tools must come first, and which must not be used.",
    ),
    "FDB-015": Remedy(
        "arguments",
        "instruction",
        "Have {agent} pass a source and the narrowest scope to {step}.",
        "With {step}, always give the source, and use the narrowest scope.",
    ),
    "FDB-016": Remedy(
        "prompt",
        "instruction",
        "Put `loopwatch.REFLECTION_TEMPLATE` in the prompt with which {agent} reflects.",
        "When you reflect, name the goal, the result, the gap and one concrete change.",
    ),
    "FDB-018": Remedy(
        "tool choice",
        "instruction",
        "Tell {agent} what {step} cannot find, and which tool to use instead.",
        _DO_NOT_REPEAT,
    ),
    "FDB-019": Remedy(
        "model",
        "workflow",
        "Have {agent} check why {step} stopped, and ask again. If replies are cut, raise the limit on output tokens.",
        "Keep replies and arguments short, make calls only as tool calls, and always end with an answer.",
    ),
    "FDB-020": Remedy(
        "planning",
        "workflow",
        "Split the task of {agent} or raise its step limit, and have its caller check how it ended.",
        "Plan the fewest calls that do the task. If you cannot finish, say what is done and what is left.",
    ),
}
_OF_REASON: Final = {
    "invalid_arguments": Remedy(
        "arguments",
        "knowledge",
        "Give the format of each argument, with an example, in the description of {step} and in its errors.",
        "{step} often refuses its arguments. Check their format before you call it.",
    ),
    "not_found": Remedy(
        "arguments",
        "instruction",
        "Tell {agent} to look an id up, or ask for it, before it calls {step}.",
        "Call {step} only with an id that a tool or the user gave you.",
    ),
    "rejected": Remedy(
        "intent",
        "knowledge",
        "Tell {agent} which requests {step} refuses, so that it can ask what the user wants instead.",
        "{step} refuses some requests. Check that the request is allowed, and else ask the user what to do.",
    ),
}
_DEPENDENCY: Final = Remedy(
    "tool",
    "workflow",
    "Mend what {step} depends on, or give it a retry and a fallback.",
    "{step} has been failing. When it does, use another way or tell the user.",
)
_OUTAGES: Final = ("timeout", "unavailable", "rate_limited", "auth")
_BY_REASON: Final = ("FDB-001", "FDB-011")  # these say that a call failed, and not why


_BAD_DATA: Final = Remedy(
    "tool",
    "workflow",
    "Check the source of {step}, and any cache before it. Have {step} fail when its data is incomplete or stale.",
    "Results of {step} may be incomplete or out of date. Check that they are about what you asked for.",
)
_MORE_WORK: Final = Remedy(
    "planning",
    "instruction",
    "See what changed in the prompt or the model of {agent}, and tell it when it has enough to answer.",
    "Plan the fewest calls that answer the question, and stop when you have the answer.",
)
# For the incidents that no finding tells of.
_OF_MEASURE: Final = {
    **dict.fromkeys(("same_result", "fields_null", "lists_empty", "fields_zero", "shorter", "smaller"), _BAD_DATA),
    **dict.fromkeys(("more_calls", "more_turns", "more_tokens"), _MORE_WORK),
    "larger": Remedy(
        "context", "workflow", "Have {step} return less, or a page at a time.", "Ask {step} only for what you need."
    ),
    "trimmed": Remedy(
        "context",
        "workflow",
        "Find what shortens the results of {step} before {agent} sees them, and have it keep what is needed.",
        "A result of {step} may be cut short. When it is, say so and do not guess.",
    ),
    "skipped": Remedy(
        "tool choice",
        "instruction",
        "Check that {agent} is still offered {step}, and tell it when to call it.",
        "Call {step} when the task needs it. Do not answer from memory in its place.",
    ),
    "slower": Remedy(
        "tool", "workflow", "Find what {step} waits for, and give it a timeout.", "{step} is slow. Call it only once."
    ),
}
_UNKNOWN_CAUSE: Final = Remedy(
    "planning", "workflow", "Open the first trace, and see what became of {step} there.", "Take care with {step}."
)
_IN_CODE: Final = (
    "No model call was seen in {agent}, so no prompt can help. Change the code that calls {step}: have it check what "
    "it passes and what it gets, and retry, fall back or report a failure."
)

Agent = tuple[str, ...]  # its service, its environment and its name


def remedy_for_measure(signature: Signature, measure: str, has_model: bool) -> Remedy:
    return _filled_in(_OF_MEASURE.get(measure, _UNKNOWN_CAUSE), signature, has_model)


def remedy_for(signature: Signature, has_model: bool = True) -> Remedy:
    code = signature.code
    remedy = _OF_REASON.get(signature.reason, _DEPENDENCY) if code in _BY_REASON else _OF_CODE.get(code)
    if code == "FDB-003" and signature.reason in (*_OF_REASON, *_OUTAGES):  # the result says why, if only in words
        remedy = _OF_REASON.get(signature.reason, _DEPENDENCY)
    if remedy is None:
        fix = CATALOGUE[code].fix if code in CATALOGUE else "Read the example traces: this loopwatch lacks the code."
        return Remedy("planning", "workflow", fix, f"Take care with {as_name(signature.step)}." if has_model else "")
    return _filled_in(remedy, signature, has_model)


def _filled_in(remedy: Remedy, signature: Signature, has_model: bool) -> Remedy:
    """Without a model nobody reads an instruction, a description or a lesson."""
    if not has_model:
        is_for_a_model = remedy.kind == "instruction" or (remedy.kind == "knowledge" and remedy.layer != "context")
        remedy = Remedy("planning", "workflow", _IN_CODE, "") if is_for_a_model else remedy._replace(lesson="")
    names = {name: as_name(getattr(signature, name)) for name in ("agent", "step", "reason")}
    return remedy._replace(change=remedy.change.format(**names), lesson=remedy.lesson.format(**names))
