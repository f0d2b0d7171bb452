from contextlib import suppress

from tests.frameworks.contract import AGENT, MODEL, SPECIALIST, WITHHELD, Driver
from tests.frameworks.model_server import Call


class OpenAIAgents(Driver):
    title = "OpenAI Agents SDK"
    module = "agents"
    enforces = True
    providers = ("OpenAI", "LiteLLM")
    modes = ("sync", "async", "async_stream")
    handoff = Call("transfer_to_specialist")
    notes = """
        A call of the `Runner` is a run, named after its first agent. Its conversation is the `conversation_id`, the
        session's id or the `group_id`. Hosted tools, computer actions and realtime agents are not seen.

        A run that fails inside `with trace("research")` is a signal for `research`. What your code then does is not
        seen, so its delivery is `unknown`.

        A breaker asks with an approval in `result.interruptions`. Custom, shell and patch tools have no fallback, and
        ask only through the callback.
    """

    def run(self, case):
        import agents

        if not case.is_async:
            return _run_sync(case)
        return (_stream if case.streams else _run)(agents.Runner, case)


def _run_sync(case):
    import asyncio

    import agents

    loop = asyncio.new_event_loop()  # `run_sync` would leave one of its own open
    asyncio.set_event_loop(loop)
    client = _client(case)
    try:
        return agents.Runner.run_sync(**_options(case, client)).final_output
    finally:
        loop.run_until_complete(client.close())
        asyncio.set_event_loop(None)
        loop.close()


async def _run(runner, case):
    async with _client(case) as client:
        return (await runner.run(**_options(case, client))).final_output


async def _stream(runner, case):
    async with _client(case) as client:
        result = runner.run_streamed(**_options(case, client))
        async for _ in result.stream_events():
            pass
        return result.final_output


def _client(case):
    from openai import AsyncOpenAI

    return AsyncOpenAI(base_url=case.base_url, api_key="none", max_retries=0)


def _options(case, client):
    import agents

    def trim(data):
        items = data.model_data.input
        items = [{**item, "output": case.trim(item["output"])} if "output" in item else item for item in items]
        return agents.run.ModelInputData(items, data.model_data.instructions)

    # Both of OpenAI's APIs get their turn.
    model = (agents.OpenAIResponsesModel if case.is_async else agents.OpenAIChatCompletionsModel)(MODEL, client)
    if case.provider == "LiteLLM":
        from agents.extensions.models.litellm_model import LitellmModel

        model = LitellmModel(f"anthropic/{MODEL}", case.origin, "none")
    tools = [_tool(case), *map(agents.function_tool, case.fallbacks(case.is_async))]
    agent = agents.Agent(AGENT, model=model, tools=tools)
    if case.feature == "handoff":
        agent = agents.Agent(AGENT, model=model, handoffs=[agent.clone(name=SPECIALIST)])
    config = agents.RunConfig(call_model_input_filter=trim if case.feature == "trim" else None)
    return {"starting_agent": agent, "input": case.question, "run_config": config, "max_turns": 12}


def _tool(case):
    import agents

    @agents.tool_output_guardrail
    def policy(data):
        return agents.ToolGuardrailFunctionOutput.reject_content(WITHHELD)

    class BrokenSession(agents.SQLiteSession):
        async def add_items(self, items):
            case.fail_write()

    async def get_weather(city: str):
        """The weather in a city right now."""
        session = BrokenSession("cities")
        with suppress(ConnectionError):
            await session.add_items([{"role": "user", "content": city}])
        session.close()
        return case.look_up(city)

    return agents.function_tool(
        get_weather if case.feature == "memory" else case.tool,
        needs_approval=case.feature == "interrupt",
        tool_output_guardrails=[policy] if case.feature == "guardrail" else None,
    )
