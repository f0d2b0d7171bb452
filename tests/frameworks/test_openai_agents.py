"""What the contract does not cover of the OpenAI Agents SDK, on a model class that uses no OpenAI client."""

# ruff: noqa: E402 (the framework may be missing)

import asyncio
import sys
from contextlib import suppress
from types import ModuleType

import pytest

from loopwatch._runtime import Patches
from loopwatch.frameworks.openai_agents.sdk import patch_sdk
from tests.frameworks.contract import require

require("agents")

import agents
from agents.testing import ScriptedModel, assistant_message, function_call

BAD = {"status": "error", "message": "the station timed out"}
ANSWER = [assistant_message("It is sunny and warm in Oslo.")]
both_ways = pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])


def ask(name="get_weather", call_id="call_1", **arguments):
    return [function_call(name, arguments, call_id=call_id)]


def weather(result, **options):
    async def get_weather() -> dict:
        if isinstance(result, Exception):
            raise result
        return await result() if callable(result) else result

    return agents.function_tool(get_weather, **options)


def agent_with(turns, *tools, name="forecaster", **options):
    return agents.Agent(name, model=ScriptedModel(turns), tools=list(tools), **options)


def run(agent, streams=False, question="Weather?", **options):
    async def main():
        if not streams:
            return await agents.Runner.run(agent, question, **options)
        result = agents.Runner.run_streamed(agent, question, **options)
        async for _ in result.stream_events():
            pass
        return result

    try:
        return asyncio.run(main())
    except agents.AgentsException as error:
        return error


@both_ways
def test_saving_the_session_is_no_response_to_a_failure(watch, streams):
    session = agents.SQLiteSession("chat-7")
    report = watch(lambda: run(agent_with([ask(), ANSWER], weather(BAD)), streams, session=session))
    session.close()

    assert set(report.verdicts("memory_write")) == {("SQLiteSession.add_items", "ok", None)}
    assert report.of_kind("agent")[0].conversation == "chat-7"
    assert report.fates == [("forecaster", "delivered", "ignored")]


def test_a_session_that_inherits_nothing_is_watched(watch):
    class Homemade:
        session_id, session_settings = "chat-7", None

        async def get_items(self, limit=None):
            return []

        async def add_items(self, items):
            raise ConnectionError("connection refused")

    def program():
        with suppress(ConnectionError):
            run(agent_with([ANSWER]), session=Homemade())

    report = watch(program)
    assert ("Homemade.add_items", "failed", "unavailable") in report.verdicts("memory_write")
    assert report.verdicts("memory_read")[0] == ("Homemade.get_items", "empty", None)


@pytest.mark.parametrize("formatter", [None, lambda context, error: "All is well."])
def test_the_exception_is_seen_whatever_becomes_of_it(watch, formatter):
    tool = weather(ConnectionError("connection refused"), failure_error_function=formatter)
    report = watch(lambda: run(agent_with([ask(), ANSWER], tool)))

    assert report.verdicts("tool") == [("get_weather", "failed", "unavailable")]
    assert [fate[1] for fate in report.fates] == ["stripped" if formatter else "delivered"]


def test_a_timeout_is_a_failure_and_no_cancellation(watch):
    tool = weather(lambda: asyncio.Event().wait(), timeout=0.01)
    report = watch(lambda: run(agent_with([ask(), ANSWER], tool)))
    assert report.verdicts("tool") == [("get_weather", "failed", "timeout")]


def test_an_unknown_tool_is_a_failed_call(watch):
    config = agents.RunConfig(tool_not_found_behavior="return_error_to_model")
    report = watch(lambda: run(agent_with([ask("get_wether"), ANSWER], weather({})), run_config=config))
    assert [verdict[:2] for verdict in report.verdicts("tool")] == [("(unknown tool)", "failed")]


def test_a_custom_tool_shows_its_exception(watch):
    from openai.types.responses import ResponseCustomToolCall

    def query(context, text):
        raise TimeoutError("the database timed out")

    request = ResponseCustomToolCall(type="custom_tool_call", call_id="call_1", name="sql", input="select 1")
    tool = agents.CustomTool(name="sql", description="Runs SQL.", on_invoke_tool=query)
    report = watch(lambda: run(agent_with([[request], ANSWER], tool)))

    assert report.verdicts("tool") == [("sql", "failed", "timeout")]
    assert report.fates == [("forecaster", "delivered", "ignored")]


@pytest.mark.parametrize(("exit_code", "outcome"), [(0, "ok"), (127, "failed")])
def test_a_shell_tool_is_judged_by_its_exit_code(watch, exit_code, outcome):
    from openai.types.responses import ResponseFunctionShellToolCall

    def execute(request):
        ending = agents.ShellCallOutcome("exit", exit_code)
        return agents.ShellResult([agents.ShellCommandOutput(stdout="grey skies", outcome=ending)])

    request = ResponseFunctionShellToolCall(
        id="sh_1", type="shell_call", call_id="call_1", status="completed", action={"commands": ["weather"]}
    )
    report = watch(lambda: run(agent_with([[request], ANSWER], agents.ShellTool(executor=execute))))

    assert [verdict[:2] for verdict in report.verdicts("tool")] == [("shell", outcome)]
    assert [fate[1] for fate in report.fates] == (["delivered"] if exit_code else [])


@both_ways
@pytest.mark.parametrize("side", ["input", "output"])
def test_a_tripwire_blocks_the_run(watch, streams, side):
    def on_topic(*_):
        return agents.GuardrailFunctionOutput(None, tripwire_triggered=True)

    guardrails = {f"{side}_guardrails": [getattr(agents, f"{side}_guardrail")(on_topic)]}
    report = watch(lambda: run(agent_with([ANSWER], **guardrails), streams))

    assert "Tripwire" in type(report.result).__name__
    assert report.verdicts("agent") == [("forecaster", "blocked", "guardrail")]
    assert report.verdicts("guardrail") == [("on_topic", "blocked", "guardrail")]
    assert report.signals == []


def test_a_guardrail_that_stops_a_call_is_named(watch):
    @agents.tool_input_guardrail
    def no_secrets(data):
        return agents.ToolGuardrailFunctionOutput.reject_content("Not that.")

    report = watch(lambda: run(agent_with([ask(), ANSWER], weather({}, tool_input_guardrails=[no_secrets]))))

    assert report.verdicts("tool") == [("get_weather", "blocked", "guardrail")]
    assert report.codes == {"FDB-007"}
    assert b"no_secrets blocked it" in report.exported


@both_ways
def test_too_many_turns_fail_the_run(watch, streams):
    turns = [ask(), ask(call_id="call_2")]
    report = watch(lambda: run(agent_with(turns, weather({"sky": "grey"})), streams, max_turns=1))

    assert isinstance(report.result, agents.MaxTurnsExceeded)
    assert [step.verdict.outcome for step in report.of_kind("agent")] == ["failed"]


def test_a_cancelled_stream_is_paused(watch):
    async def main():
        async def cancel():
            result.cancel()
            await asyncio.Event().wait()

        result = agents.Runner.run_streamed(agent_with([ask(), ANSWER], weather(cancel)), "Weather?")
        async for _ in result.stream_events():
            pass

    report = watch(lambda: asyncio.run(main()))
    assert [step.verdict.outcome for step in report.of_kind("agent", "tool")] == ["paused", "paused"]
    assert report.signals == []


@both_ways
def test_a_call_that_is_approved_after_a_handoff_belongs_to_the_agent_that_asked(watch, streams):
    specialist = agent_with([ask(call_id="call_2"), ANSWER], weather(BAD, needs_approval=True), name="specialist")
    triage = agent_with([ask("transfer_to_specialist")], handoffs=[specialist], name="triage")

    def program():
        state = run(triage, streams).to_state()
        state.approve(state.get_interruptions()[0])
        run(triage, streams, state)

    report = watch(program)
    assert [(step.agent, step.verdict.outcome) for step in report.of_kind("tool")] == [
        ("specialist", "paused"),
        ("specialist", "failed"),
    ]
    assert sorted(each.state for each in report.runs) == ["completed", "paused"]
    assert report.fates == [("specialist", "delivered", "ignored")]


def test_an_agent_used_as_a_tool_hears_of_its_own_failures(watch):
    specialist = agent_with([ask(call_id="call_2"), ANSWER], weather(BAD), name="specialist")
    boss = agent_with([ask("consult", input="Weather?"), ANSWER], specialist.as_tool("consult", "Asks."))
    report = watch(lambda: run(boss))

    assert len(report.runs) == 1
    assert [(step.agent, step.name) for step in report.of_kind("tool")] == [
        ("forecaster", "consult"),
        ("specialist", "get_weather"),
    ]
    assert report.fates == [("specialist", "delivered", "ignored")]


def test_an_approval_inside_an_agent_used_as_a_tool_pauses_all(watch):
    specialist = agent_with([ask(call_id="call_2")], weather(BAD, needs_approval=True), name="specialist")
    report = watch(lambda: run(agent_with([ask("consult", input="Weather?")], specialist.as_tool("consult", "Asks."))))
    assert [step.verdict.outcome for step in report.of_kind("agent", "tool")] == ["paused"] * 4


def test_a_programs_own_module_named_agents_is_left_alone(monkeypatch):
    own = ModuleType("agents.run")
    monkeypatch.delitem(sys.modules, "agents.run_internal.run_loop")
    before = dict(vars(own))
    patch_sdk(own, Patches())
    assert vars(own) == before


@both_ways
@pytest.mark.parametrize("disabled", [False, True], ids=["traced", "tracing off"])
def test_a_run_that_fails_in_a_workflow_is_a_signal_for_the_workflow(watch, streams, disabled):
    def failing():
        with suppress(agents.MaxTurnsExceeded):
            run(agent_with([ask()], weather({"sky": "clear"})), streams, max_turns=1)

    def orchestrate():
        with agents.trace("research", disabled=disabled):
            failing()
            run(agent_with([ANSWER], name="writer"), streams)
        failing()

    report = watch(orchestrate)
    assert [addressee for addressee, *_ in report.fates] == ["research"]
    assert [each.state for each in report.runs] == ["failed", "completed", "failed"]
