import asyncio
from contextlib import suppress

from tests.frameworks.contract import AGENT, MODEL, SPECIALIST, WITHHELD, Differs, Driver
from tests.frameworks.drivers import _providers
from tests.frameworks.model_server import Call


class PydanticAI(Driver):
    title = "Pydantic AI"
    module = "pydantic_ai"
    enforces = True
    providers = ("OpenAI", "Anthropic", "Bedrock", "Gemini")
    handoff = Call("ask_specialist")
    differs = {
        "handoff": Differs("An agent delegates by running another inside a tool.", others=[("tool", "ok")]),
    }
    notes = """
        Each run is an agent, however it is started. `ModelRetry` counts as `invalid_arguments`, unless it stands for
        an MCP server's error. Realtime sessions and the results of deferred calls are not seen.

        A breaker's failed result uses up no retry. It asks with an approval, if `DeferredToolRequests` is among the
        output types.
    """

    def run(self, case):
        if case.is_async:
            return _ask_async(case)
        # The sync methods take the thread's event loop, and leave it open.
        asyncio.set_event_loop(loop := asyncio.new_event_loop())
        try:
            if not case.streams:
                return _text_of(_agent(case).run_sync(case.question).output)
            with _agent(case).run_stream_sync(case.question) as stream:
                return _text_of(stream.get_output())
        finally:
            asyncio.set_event_loop(None)
            loop.close()


async def _ask_async(case):
    async with _agent(case) as agent:
        if not case.streams:
            return _text_of((await agent.run(case.question)).output)
        async with agent.run_stream(case.question) as stream:
            return _text_of(await stream.get_output())


def _text_of(output):
    return output if isinstance(output, str) else repr(output.approvals)


def _agent(case):
    from pydantic_ai import Agent, DeferredToolRequests, Tool

    model = _model(case)
    if case.feature == "interrupt":
        tool = Tool(case.tool, requires_approval=True)
        return Agent(model, name=AGENT, tools=[tool], output_type=[str, DeferredToolRequests])

    async def ask_specialist() -> str:
        return (await Agent(model, name=SPECIALIST, tools=[case.tool]).run(case.question)).output

    tool = {"handoff": ask_specialist, "memory": _remembering(case)}.get(case.feature, case.tool)
    rewrite = {"trim": case.trim, "guardrail": lambda _: WITHHELD}.get(case.feature)
    tools = [tool, *case.fallbacks(case.is_async)]
    return Agent(model, name=AGENT, tools=tools, capabilities=[_rewriting(rewrite)] if rewrite else [])


def _rewriting(rewrite):
    from pydantic_ai.capabilities import AbstractCapability

    class Policy(AbstractCapability):
        async def after_tool_execute(self, ctx, *, result, **_):
            return rewrite(result)

    return Policy()


def _remembering(case):
    from pydantic_ai.conversation import Conversation
    from pydantic_ai.conversation_store import InMemoryConversationStore
    from pydantic_ai.messages import ModelRequest

    class BrokenStore(InMemoryConversationStore):
        async def write_record(self, *_, **__):
            case.fail_write()

    async def get_weather(city: str):
        with suppress(ConnectionError):
            await BrokenStore().save(Conversation(messages=[ModelRequest.user_text_prompt(city)]))
        return case.look_up(city)

    return get_weather


def _model(case):
    if case.provider == "Anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(MODEL, provider=AnthropicProvider(base_url=case.origin, api_key="none"))
    if case.provider == "Bedrock":
        from pydantic_ai.models.bedrock import BedrockConverseModel
        from pydantic_ai.providers.bedrock import BedrockProvider

        client = _providers.bedrock_client(case.origin)
        return BedrockConverseModel(MODEL, provider=BedrockProvider(bedrock_client=client))
    if case.provider == "Gemini":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(MODEL, provider=GoogleProvider(client=_providers.gemini_client(case.origin)))
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    return OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=case.base_url, api_key="none"))
