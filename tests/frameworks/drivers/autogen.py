import asyncio
from contextlib import suppress

from tests.frameworks.contract import AGENT, MODEL, SPECIALIST, WITHHELD, Driver
from tests.frameworks.model_server import Call

_ABILITIES = {"vision": False, "function_calling": True, "json_output": False, "structured_output": False}


class AutoGen(Driver):
    title = "AutoGen"
    module = "autogen_agentchat"
    enforces = True
    providers = ("OpenAI", "Ollama")
    modes = ("async", "async_stream")
    handoff = Call("transfer_to_specialist")
    notes = """
        A run of a team, or of an agent outside one, is a run. By default an `AssistantAgent` ends its turn with the
        tool's result, so the delivery is `unknown` unless a model sees it later. Code executors and agents written on
        `autogen_core` alone are not seen. On a runtime that you start yourself, each member's turn is a run.

        A `max_tool_iterations` above 1 is the step limit of an agent outside a team. A limit on turns or messages is
        a team's, if the team also has a condition that says when its work is done.

        A breaker never blocks a handoff. A tool that your own code runs has no fallback, and is not blocked if it
        streams.
    """

    async def run(self, case):
        from autogen_core import CancellationToken

        client = _client(case)
        token = CancellationToken()
        # On its own, an agent whose tool is cancelled waits for ever.
        token.add_callback(asyncio.current_task().cancel)
        tools = [_tool(case, token), *case.fallbacks(case.streams)]
        runner = _team(case, client) if case.feature == "handoff" else _agent(case, client, tools=tools)
        try:
            if case.streams:
                result = [each async for each in runner.run_stream(task=case.question, cancellation_token=token)][-1]
            else:
                result = await runner.run(task=case.question, cancellation_token=token)
            return result.messages[-1].content
        except asyncio.CancelledError:
            return "cancelled"
        finally:
            await client.close()


def _agent(case, client, name=AGENT, **options):
    from autogen_agentchat.agents import AssistantAgent

    rewrite = {"trim": case.trim, "guardrail": lambda _: WITHHELD}.get(case.feature)
    context = _rewriting(rewrite) if rewrite else None
    return AssistantAgent(
        name, client, model_client_stream=case.streams, max_tool_iterations=12, model_context=context, **options
    )


def _team(case, client):
    from autogen_agentchat.conditions import TextMessageTermination
    from autogen_agentchat.teams import Swarm

    members = [_agent(case, client, handoffs=[SPECIALIST]), _agent(case, client, SPECIALIST, tools=[case.tool])]
    return Swarm(members, termination_condition=TextMessageTermination(SPECIALIST))


def _rewriting(rewrite):
    from autogen_core.model_context import UnboundedChatCompletionContext
    from autogen_core.models import FunctionExecutionResultMessage

    class Rewriting(UnboundedChatCompletionContext):
        async def add_message(self, message):
            if isinstance(message, FunctionExecutionResultMessage):
                results = [each.model_copy(update={"content": rewrite(each.content)}) for each in message.content]
                message = FunctionExecutionResultMessage(content=results)
            await super().add_message(message)

    return Rewriting()


def _tool(case, token):
    from autogen_core.memory import ListMemory, MemoryContent

    class BrokenMemory(ListMemory):
        async def add(self, content, cancellation_token=None):
            case.fail_write()

    async def get_weather(city: str) -> dict:
        """The weather in a city right now."""
        if case.feature == "interrupt":
            token.cancel()
            await asyncio.Event().wait()
        with suppress(ConnectionError):
            await BrokenMemory().add(MemoryContent(content=city, mime_type="text/plain"))
        return case.look_up(city)

    # A plain function runs in a thread, and a coroutine function does not.
    plain = case.async_tool if case.streams else case.sync_tool
    return get_weather if case.feature in ("interrupt", "memory") else plain


def _client(case):
    options = {"model": MODEL, "model_info": {**_ABILITIES, "family": "unknown"}}
    if case.provider == "Ollama":
        from autogen_ext.models.ollama import OllamaChatCompletionClient

        return OllamaChatCompletionClient(host=case.origin, **options)
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    return OpenAIChatCompletionClient(base_url=case.base_url, api_key="none", max_retries=0, **options)
