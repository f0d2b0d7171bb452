from contextlib import suppress

from tests.frameworks.contract import AGENT, MODEL, SPECIALIST, WITHHELD, Differs, Driver
from tests.frameworks.drivers import _providers
from tests.frameworks.model_server import Call


class Agno(Driver):
    title = "Agno"
    module = "agno"
    enforces = True
    providers = ("OpenAI", "Anthropic", "Bedrock", "Gemini", "Ollama", "LiteLLM")
    handoff = Call("delegate_task_to_member", {"member_id": SPECIALIST, "task": "Look it up."})
    differs = {"handoff": Differs("A team delegates by running a member inside a tool.", others=[("tool", "ok")])}
    notes = """
        Each run of an `Agent` or a `Team` is an agent, and the session is the conversation. A run whose status is
        `ERROR` has failed, although Agno raises nothing. A workflow is not one run.

        A breaker cannot block or rewrite a tool that yields.
    """

    def run(self, case):
        agent = _root(case)
        if case.is_async:
            return _ask_async(agent, case)
        reply = agent.run(case.question, stream=case.streams)
        return _text_of(list(reply) if case.streams else [reply])


async def _ask_async(agent, case):
    reply = agent.arun(case.question, stream=case.streams)
    return _text_of([event async for event in reply] if case.streams else [await reply])


def _text_of(events):
    return "".join(
        event.content or "" for event in events if getattr(event, "event", "RunContent").endswith("RunContent")
    )


def model(case):
    if case.provider == "Anthropic":
        from agno.models.anthropic import Claude

        return Claude(MODEL, api_key="none", client_params={"base_url": case.origin})
    if case.provider == "Bedrock":
        from agno.models.aws import AwsBedrock

        return AwsBedrock(MODEL, client=_providers.bedrock_client(case.origin))
    if case.provider == "Gemini":
        from agno.models.google import Gemini

        return Gemini(MODEL, client=_providers.gemini_client(case.origin))
    if case.provider == "Ollama":
        from agno.models.ollama import Ollama

        return Ollama(MODEL, host=case.origin)
    if case.provider == "LiteLLM":
        from agno.models.litellm import LiteLLM

        return LiteLLM(f"openai/{MODEL}", api_key="none", api_base=case.base_url)
    from agno.models.openai import OpenAIChat

    if case.is_async:
        return OpenAIChat(MODEL, api_key="none", base_url=case.base_url, http_client=_providers.async_http())
    return OpenAIChat(MODEL, client=_providers.openai_client(case.base_url))


def _root(case):
    from agno.agent import Agent
    from agno.team import Team
    from agno.tools import tool

    tools = {"memory": [_remembering(case)], "interrupt": [tool(requires_confirmation=True)(case.tool)]}
    rewrite = {"trim": case.trim, "guardrail": lambda _: WITHHELD}.get(case.feature)

    def policy(function_call, arguments):
        return rewrite(function_call(**arguments))

    async def async_policy(function_call, arguments):
        return rewrite(await function_call(**arguments))

    agent = Agent(
        name=SPECIALIST if case.feature == "handoff" else AGENT,
        model=model(case),
        tools=tools.get(case.feature, case.tools),
        tool_hooks=[async_policy if case.is_async else policy] if rewrite else None,
        telemetry=False,
    )
    return Team([agent], name=AGENT, model=model(case), telemetry=False) if case.feature == "handoff" else agent


def _remembering(case):
    def get_weather(city: str):
        from agno.db.in_memory import InMemoryDb
        from agno.db.schemas import UserMemory

        class BrokenDb(InMemoryDb):
            def upsert_user_memory(self, *_, **__):
                case.fail_write()

        with suppress(ConnectionError):
            BrokenDb().upsert_user_memory(UserMemory(city))
        return case.look_up(city)

    return get_weather
