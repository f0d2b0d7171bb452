from dataclasses import replace

from tests.frameworks.contract import AGENT, MODEL, SPECIALIST, WITHHELD, Differs, Driver
from tests.frameworks.drivers._providers import tls
from tests.frameworks.model_server import Call


class Haystack(Driver):
    title = "Haystack"
    module = "haystack"
    enforces = True
    modes = ("sync", "async_stream")
    handoff = Call(SPECIALIST)
    lacks = {
        "interrupt": "A confirmation waits inside the run, which does not pause.",
        "memory": "Haystack has no memory of its own.",
    }
    differs = {"handoff": Differs("An agent delegates by running another inside a tool.", others=[("tool", "ok")])}
    notes = """
        Each run of an `Agent` is an agent, under its name in its pipeline. Outside an `Agent`, only a generator's
        calls of its provider's client are seen.

        A fallback needs an agent with no `before_tool` hook, and two tools without output handlers. With
        `raise_on_tool_invocation_failure`, a tool that has such handlers cannot be blocked.
    """

    def run(self, case):
        from haystack import Pipeline
        from haystack.dataclasses import ChatMessage
        from haystack.tools import create_tool_from_function

        question = [ChatMessage.from_user(case.question)]

        def specialist() -> str:
            """Knows the weather."""
            return agent(case, [create_tool_from_function(case.sync_tool)]).run(question)["last_message"].text

        tools = [
            create_tool_from_function(each) for each in ([specialist] if case.feature == "handoff" else case.tools)
        ]
        if rewrite := {"trim": case.trim, "guardrail": lambda _: WITHHELD}.get(case.feature):
            tools = [replace(tool, outputs_to_string={"handler": rewrite}) for tool in tools]
        first = agent(case, tools)
        Pipeline().add_component(AGENT, first)
        return _ask_async(first, question) if case.is_async else first.run(question)["last_message"].text


async def _ask_async(first, question):
    async def see(_chunk):
        """Having a callback makes it stream."""

    return (await first.run_async(question, see))["last_message"].text


def agent(case, tools, **options):
    from haystack.components.agents import Agent
    from haystack.components.generators.chat import OpenAIChatGenerator
    from haystack.utils import Secret

    key, http = Secret.from_token("none"), {"verify": tls()}
    generator = OpenAIChatGenerator(key, MODEL, api_base_url=case.base_url, http_client_kwargs=http)
    return Agent(chat_generator=generator, tools=tools, **options)
