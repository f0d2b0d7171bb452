"""What is done about an open breaker or a silent failure, whichever the framework.

`tools` and `models` apply it to patched functions. An adapter that has only callbacks calls it directly.
"""

from collections.abc import Callable
from typing import Final, TypeVar

from loopwatch._faults import guarded
from loopwatch._runtime.runs.run import log_breaker_event
from loopwatch._runtime.steps.agents import Agent
from loopwatch._runtime.steps.calls import Call
from loopwatch._runtime.steps.models import ModelCall
from loopwatch._runtime.steps.operation import Operation
from loopwatch_core import attributes as names
from loopwatch_core.bounded import put_bounded
from loopwatch_core.breakers import messages
from loopwatch_core.breakers.invocation import Trip
from loopwatch_core.breakers.messages import pin
from loopwatch_core.config.tool_rules import OnOpen, ToolRule
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome.verdicts import BREAKER_OPEN
from loopwatch_core.text import masking

T = TypeVar("T")

_PINNED_TOKENS: Final = 200
_MAX_ANSWERS: Final = 50
_MAX_TOOLS: Final = 256  # a model may make up any number of names


class RunEnded(Exception):
    """A breaker has ended a run, and answering for the model could not. Its text is the message for the user."""

    __module__ = "loopwatch"  # for tracebacks and pickles


def rule_of(operation: Operation) -> ToolRule:
    return operation.run.rules.for_tool(operation.step.name)


# Tool calls


@guarded
def action_for(call: Call) -> OnOpen | None:
    """What is to happen in the call's place, or None if it is to run. Ask before each call that could be stopped."""
    if call.step.inner:  # its result is for another tool's code, which expects its own type
        return None
    with call.run.lock:
        put_bounded(call.run.can_stop, call.step.name, None, _MAX_TOOLS)
    if call.stop is None or not call.stop.is_enforced:
        return None
    return "end" if call.stop.ends_run else rule_of(call).on_open or "result"


def blocked_result(call: Call, next_step: str = "") -> str:
    """The standard failed result for a call that has an action."""
    assert call.stop is not None
    advice = next_step or (not call.stop.ends_run and rule_of(call).next_step) or call.stop.next_step
    return messages.for_blocked_call(call.step.name, call.stop.why, advice)


@guarded
def block(call: Call, result: str, *, ends_run: bool = False, counts: bool = True) -> None:
    """Ends the call as `blocked`. Unless it `counts`, the model was served in another way, and may go on calling."""
    run, step = call.run, call.step
    step.raised = None
    call.returned(result)
    _stop(call)
    with run.lock:
        is_too_many = counts and run.breakers.count_blocked(step) >= run.rules.limits.max_blocked_calls
        if (ends_run or is_too_many) and _ending_of(call) is None:
            why = f"the run has ended, as {step.name} is blocked"
            farewell = rule_of(call).end_message or messages.END_MESSAGE
            run.breakers.end(step.run, Trip("stuck_loop", why, messages.STOP, step.start, True, farewell))
            log_breaker_event(call.span, True, why)
    call.end()


@guarded
def unanswered_ending(call: Call) -> RunEnded | None:
    """What a blocked call has to raise if the run has ended, and no model call is going to tell the user."""
    run, step = call.run, call.step
    with run.lock:
        ending, asker = _ending_of(call), run.breakers.invocation(step.invocation).last_call
    if ending is None:
        return None
    if asker is not None:
        is_unanswered = asker.start >= ending.at
    else:  # plain code, or a model that this run has not seen, as after a resume
        is_unanswered = not step.call_id or (ending.at < step.start and not run.answers_models)
    return RunEnded(_end_message(call)) if is_unanswered else None


@guarded
def rewritten_result(call: Call) -> str | None:
    """The standard failed result, if the call has ended in a silent failure that the model is to get as one."""
    step, raw = call.step, call.raw
    call.raw = None
    if not (step.verdict.silent and rule_of(call).rewrite_silent) or step.inner or call.is_filtered or step.blocked_by:
        return None
    if step.verdict.rests_on_wording or _holds_data(step):
        return None
    return messages.for_silent_failure(step, masking.render(raw), rule_of(call))


def _holds_data(step: Step) -> bool:
    said = step.result.content_verdict if step.result is not None else None
    is_record = said is not None and (said.doubt == "record" or said.reason == "partial")
    return is_record or (step.cause is not None and step.cause.holds_data)


# Model calls


@guarded
def final_answer(call: ModelCall) -> str | None:
    """The message for the user, if the run has ended and the model is not to be called."""
    run = call.run
    if not isinstance(call.parent, Agent):  # a model inside a tool works for that tool
        return None
    run.answers_models = True
    if call.stop is None or not call.stop.is_enforced:
        run.answers = 0
        return None
    return _end_message(call)


@guarded
def answered(call: ModelCall, message: str) -> RunEnded | None:
    """Ends the model call as `blocked`, with our message as its reply.

    It gives an exception to raise where the app's own loop will not take that reply, and would spin for ever.
    """
    call.replied(message)
    _stop(call)
    call.end()
    call.run.answers += 1
    return RunEnded(message) if call.run.answers > _MAX_ANSWERS else None


@guarded
def pin_failures(call: ModelCall, add: Callable[[str], T | None]) -> T | None:
    """`add` puts the text into the model's instructions, or gives None. Only what it has added is delivered.

    The text quotes no result, as that would lend it the instructions' weight.
    """
    run, step = call.run, call.step
    if not run.failures or not isinstance(call.parent, Agent):
        return None
    own = (failure for failure, addressee in run.failures if addressee == step.agent and not failure.blocked_by)
    wanted = [failure for failure in own if run.rules.for_tool(failure.name).pin_failures]
    wanted = [failure for failure in wanted if not failure.verdict.rests_on_wording]
    text, told = pin(wanted, _PINNED_TOKENS, quoting=False)
    if not told or (changed := add(text)) is None:
        return None
    run.hand_over(step, lambda trail: any(trail.step is failure for failure in told))
    return changed


def _stop(operation: Operation) -> None:
    operation.fixed_verdict = BREAKER_OPEN
    operation.span.attributes[names.BREAKER_MODE] = "enforce"


def _ending_of(operation: Operation) -> Trip | None:
    run = operation.run
    ending = run.breakers.ended.get(operation.step.run)
    return ending if ending is not None and ending.is_enforced(run.rules) else None


def _end_message(operation: Operation) -> str:
    ending = _ending_of(operation)
    return (ending and ending.farewell) or operation.run.rules.default.end_message or messages.END_MESSAGE
