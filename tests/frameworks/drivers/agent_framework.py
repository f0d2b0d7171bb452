from contextlib import suppress
from functools import wraps

from tests.frameworks.contract import AGENT, MODEL, SPECIALIST, WITHHELD, Differs, Driver
from tests.frameworks.model_server import Call


class AgentFramework(Driver):
    title = "Microsoft Agent Framework"
    module = "agent_framework"
    enforces = True
    modes = ("async", "async_stream")
    handoff = Call(SPECIALIST, {"task": "Look it up."})
    differs = {
        "handoff": Differs("An agent is delegated to as a tool, and control comes back.", others=[("tool", "ok")])
    }
    notes = """
        An agent's or a workflow's `run` is the run, and the session is the conversation. A vector search that does
        not raise is `unverified`, because only the app may read its results. The separate orchestrations package has
        not been run.

        A breaker asks with an approval in `user_input_requests`, if the run has a session. Its failed result does not
        count towards `max_consecutive_errors_per_request`, so the agent keeps its other tools.
    """

    async def run(self, case):
        if case.feature == "handoff":
            agent = _agent(case, AGENT, _agent(case, SPECIALIST, _tool(case)).as_tool())
        else:
            agent = _agent(case, AGENT, _tool(case))
        if case.streams:
            return "".join([update.text async for update in agent.run(case.question, stream=True)])
        return (await agent.run(case.question)).text


def _agent(case, name, tool):
    from agent_framework import Agent, function_middleware
    from agent_framework.openai import OpenAIChatCompletionClient

    rewrite = {"trim": case.trim, "guardrail": lambda _: WITHHELD}.get(case.feature)

    @function_middleware
    async def rewriting(context, call_next):
        await call_next()
        context.result = rewrite(context.result[0].text)

    client = OpenAIChatCompletionClient(model=MODEL, base_url=case.base_url, api_key="none")
    return Agent(
        client=client, name=name, tools=[tool, *case.fallbacks(True)], middleware=[rewriting] if rewrite else []
    )


def _tool(case):
    from agent_framework import InMemoryHistoryProvider, Message, tool

    class BrokenHistory(InMemoryHistoryProvider):
        async def save_messages(self, session_id, messages, **_):
            case.fail_write()

    @wraps(case.async_tool)
    async def get_weather(city: str):
        with suppress(ConnectionError):
            await BrokenHistory().save_messages("session", [Message("user", [city])])
        return case.look_up(city)

    approval = "always_require" if case.feature == "interrupt" else "never_require"
    return tool(get_weather if case.feature == "memory" else case.tool, approval_mode=approval)
