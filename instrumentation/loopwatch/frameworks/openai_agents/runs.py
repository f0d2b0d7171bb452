"""Runs, the turns of their agents, and handoffs."""

from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from loopwatch._runtime import Agent, Call, Patches, StateKey, begin_agent, current
from loopwatch._runtime.steps.turns import Handoffs, begin_requested_call
from loopwatch.frameworks._common import field, loaded
from loopwatch.frameworks.openai_agents.tools import TOOL

_HANDOFFS = StateKey[Handoffs]()

_names: WeakKeyDictionary[object, object] = WeakKeyDictionary()  # with the SDK's tracing off, a trace forgets its name
_workflows: WeakSet[object] = WeakSet()  # the traces of the app's `with` blocks. The runner starts its own without one


def patch_runs(runner: Any, patches: Patches) -> None:
    # Around `run`, our frame would keep the input in tracebacks that the SDK has cleared of it.
    patches.trace(runner.AgentRunner, "_run_impl", _begin_run, _finish_run, error=_fail_run)
    patches.trace(runner, "start_streaming", _begin_streamed_run, _finish_streamed_run, error=_fail_streamed_run)
    loop, resolution = loaded("agents.run_internal.run_loop"), loaded("agents.run_internal.turn_resolution")
    patches.run_within(runner, "run_single_turn", _agent_of_turn)
    patches.run_within(runner, "resolve_interrupted_turn", _agent_of_turn)
    patches.run_within(loop, "run_single_turn_streamed", _agent_of_turn)
    patches.run_within(loop, "resolve_interrupted_turn", _agent_of_turn)
    patches.trace(resolution, "execute_handoffs", _begin_handoff, _finish_handoff)
    patches.after(loaded("agents.tracing.provider").DefaultTraceProvider, "create_trace", _see_new_trace)
    traces = loaded("agents.tracing.traces")
    for trace in (traces.TraceImpl, traces.NoOpTrace):
        patches.after(trace, "__enter__", _see_workflow)


def _see_new_trace(trace: object, _provider: Any, /, name: object, *_: Any, **__: Any) -> None:
    _names[trace] = name


def _see_workflow(_result: Any, trace: object) -> None:
    _workflows.add(trace)


def _begin_run(_runner: Any, /, starting_agent: Any, *_: Any, **options: Any) -> Agent | None:
    session = getattr(options.get("session"), "__dict__", {})  # its property may raise until the first use
    group = getattr(options.get("run_config"), "group_id", None)
    conversation = options.get("conversation_id") or session.get("session_id") or group
    run = begin_agent(starting_agent.name, conversation=conversation)
    if run is not None:
        run.state[_HANDOFFS] = Handoffs(run, starting_agent.name)
        # A workflow may be a whole chat or a batch, so it is only the caller, and its runs stay apart.
        if (trace := loaded("agents.tracing").get_current_trace()) in _workflows and trace in _names:
            run.called_by(str(_names[trace]))
    return run


def _finish_run(run: Agent, result: Any) -> None:
    run.answer = result.final_output if isinstance(result.final_output, str) else ""
    if result.interruptions:
        run.paused()
        if isinstance(run.parent, Call) and getattr(TOOL.of(run.parent), "_is_agent_tool", False):
            run.parent.paused()
    run.state[_HANDOFFS].close()


def _fail_run(run: Agent, error: BaseException) -> None:
    run.raised(error)
    run.state[_HANDOFFS].close()


def _begin_streamed_run(*, streamed_result: Any, **options: Any) -> Agent | None:
    run = _begin_run(None, **options)
    if run is not None:
        run.source = streamed_result
    return run


def _finish_streamed_run(run: Agent, _: None) -> None:
    result: Any = run.source
    if not _tripped(run):
        if result._stored_exception is not None:  # for the stream's reader to raise
            run.raised(result._stored_exception)
        elif result._max_turns_handled is False and result.max_turns and result.current_turn > result.max_turns:
            run.raised(loaded("agents.exceptions").MaxTurnsExceeded("Max turns exceeded"))
        elif result._cancel_mode != "none":
            run.paused()
    _finish_run(run, result)


def _fail_streamed_run(run: Agent, error: BaseException) -> None:
    if not _tripped(run):
        run.raised(error)
    run.state[_HANDOFFS].close()


def _tripped(run: Agent) -> bool:
    """In a streamed run it is the reader that raises an input guardrail's tripwire, and the run is only cancelled."""
    tripped = [each for each in field(run.source, "input_guardrail_results") if each.output.tripwire_triggered]
    if tripped:
        run.raised(loaded("agents.exceptions").InputGuardrailTripwireTriggered(tripped[0]))
    return bool(tripped)


def _agent_of_turn(_result: Any = None, /, bindings: Any = None, *_: Any, **__: Any) -> Agent | None:
    handoffs = _HANDOFFS.of(current())
    return handoffs.pass_to(bindings.public_agent.name) if handoffs is not None else None


def _begin_handoff(*, run_handoffs: Any, **_: Any) -> Call | None:
    request = run_handoffs[0].tool_call  # the SDK ignores any others
    return begin_requested_call(request.name, request.arguments, request.call_id)


def _finish_handoff(call: Call, step: Any) -> None:
    if type(step.next_step).__name__ == "NextStepHandoff":
        call.handed_off()
    else:
        call.flagged()
        call.returned(step.new_step_items[-1].output)
