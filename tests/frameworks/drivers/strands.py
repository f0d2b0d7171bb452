from contextlib import suppress

from tests.frameworks.contract import AGENT, MODEL, SPECIALIST, WITHHELD, Driver
from tests.frameworks.drivers._providers import async_http, aws_session
from tests.frameworks.model_server import Call, Turn


class Strands(Driver):
    title = "Strands Agents"
    module = "strands"
    enforces = True
    providers = ("Bedrock", "OpenAI")
    modes = ("sync", "async_stream")
    handoff = Call("handoff_to_agent", {"agent_name": SPECIALIST, "message": "Yours."})
    notes = """
        Each invocation of an `Agent` is an agent, and a swarm or a graph is the run of its agents. Bidirectional
        agents, and the later results of background tools, are not seen.

        A breaker asks with an interrupt named `loopwatch`. A blocked call reaches none of your tool hooks.
    """

    def script(self, turns, case):
        """After a handoff, the first agent has a last word."""
        return [turns[0], Turn("Over to you."), *turns[1:]] if case.feature == "handoff" else turns

    def run(self, case):
        agent = _agent(case, AGENT)
        if case.feature == "handoff":
            from strands.multiagent import Swarm

            agent = Swarm([agent, _agent(case, SPECIALIST)])
        return _ask_async(agent, case) if case.is_async else _text_of(agent(case.question))


async def _ask_async(agent, case):
    return _text_of([event async for event in agent.stream_async(case.question)][-1]["result"])


def _text_of(result):
    if hasattr(result, "results"):
        return str(result.results[SPECIALIST].result)
    return result.stop_reason if result.interrupts else str(result)


def model(case):
    if case.provider == "OpenAI":
        import openai
        from strands.models.openai import OpenAIModel

        client = openai.AsyncOpenAI(base_url=case.base_url, api_key="none", http_client=async_http())
        return OpenAIModel(client=client, model_id=MODEL)
    from strands.models import BedrockModel

    options = {"model_id": MODEL, "streaming": case.streams, "include_tool_result_status": True}
    return BedrockModel(boto_session=aws_session(), endpoint_url=case.origin, **options)


def _agent(case, name):
    from strands import Agent, tool
    from strands.hooks import AfterToolCallEvent, BeforeToolCallEvent

    functions = [_remembering(case)] if case.feature == "memory" else case.tools
    agent = Agent(model(case), name=name, tools=[tool(each) for each in functions], callback_handler=None)

    def rewrite(event):
        text = event.result["content"][0]["text"]
        event.result["content"] = [{"text": case.trim(text) if case.feature == "trim" else WITHHELD}]

    if case.feature in ("trim", "guardrail"):
        agent.hooks.add_callback(AfterToolCallEvent, rewrite)
    elif case.feature == "interrupt":
        agent.hooks.add_callback(BeforeToolCallEvent, lambda event: event.interrupt("approval"))
    return agent


def _remembering(case):
    from strands.memory import MemoryManager

    class BrokenStore:
        name, description, writable, max_search_results, extraction = "notes", "", True, None, None

        async def search(self, *_):
            return []

        async def add(self, *_):
            case.fail_write()

    async def get_weather(city: str):
        with suppress(Exception):
            await MemoryManager(stores=[BrokenStore()]).add(city)
        return case.look_up(city)

    return get_weather
