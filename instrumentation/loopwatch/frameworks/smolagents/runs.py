"""Runs, and the checks of their final answers."""

import re
from typing import Any

from loopwatch._runtime import Agent, Guardrail, Patches, begin_agent, begin_guardrail, current
from loopwatch.frameworks._common import field, see_step_limit
from loopwatch.frameworks.smolagents.transcript import TRANSCRIPT, Transcript

_FAILED_CHECK = re.compile(r"Check (\S+) failed")


def patch_agents(module: Any, patches: Patches) -> None:
    # `run` is public, but either returns this generator or reads it.
    patches.trace(module.MultiStepAgent, "_run_stream", _begin_run, each=_see_event, error=_fail_run)
    patches.trace(module.MultiStepAgent, "_validate_final_answer", _begin_checks, error=_fail_checks)
    patches.after(module.MultiStepAgent, "_handle_max_steps_reached", see_step_limit)


def patch_memory(module: Any, patches: Patches) -> None:
    patches.after(module.ActionStep, "to_messages", _see_messages)


def _begin_run(agent: Any, /, *_: Any, **__: Any) -> Agent | None:
    run = begin_agent(agent.name or type(agent).__name__, source=agent)
    if run is not None:
        run.state[TRANSCRIPT] = Transcript()
    return run


def current_transcript() -> Transcript | None:
    return TRANSCRIPT.of(current())


def _see_event(run: Agent, event: Any) -> None:
    kind = type(event).__name__
    if run.ended:
        return
    if kind == "ToolCall":
        run.state[TRANSCRIPT].asked(event)
    elif kind == "ToolOutput":
        run.state[TRANSCRIPT].observed(event)
    elif kind == "ActionStep":
        run.state[TRANSCRIPT].step_ended(event)
    elif kind == "FinalAnswerStep":  # many readers stop here, and leave the generator open
        run.end()


def _fail_run(run: Agent, error: BaseException) -> None:
    is_interrupt = type(error).__name__ == "AgentError" and field(run.source, "interrupt_switch")
    # Its generator yields in a `finally`, so that closing it early raises.
    is_closed = isinstance(error, RuntimeError) and "ignored GeneratorExit" in str(error)
    if is_interrupt or is_closed:
        run.paused()
    else:
        run.raised(cause_of(error))


def cause_of(error: BaseException) -> BaseException:
    is_wrapper = type(error).__name__ in ("AgentGenerationError", "AgentToolExecutionError")
    return error.__cause__ if is_wrapper and error.__cause__ is not None else error


def _see_messages(messages: Any, step: Any, *_: Any, **__: Any) -> None:
    if transcript := current_transcript():
        transcript.wrote(step, messages)


def _begin_checks(*_: Any, **__: Any) -> Guardrail | None:
    return begin_guardrail("final_answer_checks", None)


def _fail_checks(guardrail: Guardrail, error: BaseException) -> None:
    if failed := _FAILED_CHECK.match(str(error)):
        guardrail.blocked(failed[1])
    else:
        guardrail.raised(error)
