import re
from contextlib import contextmanager, suppress
from functools import wraps

from tests.frameworks.contract import AGENT, MODEL, SPECIALIST, WITHHELD, Differs, Driver
from tests.frameworks.model_server import Call, Turn


class CrewAI(Driver):
    title = "CrewAI"
    module = "crewai"
    enforces = True
    handoff = Call("delegate_work_to_coworker", {"coworker": SPECIALIST, "task": "Look it up.", "context": "None."})
    lacks = {"interrupt": "A tool cannot pause a crew. A flow that waits for human feedback is `paused`."}
    differs = {"handoff": Differs("Delegation is a tool call, and control comes back.", others=[("tool", "ok")])}
    notes = """
        A crew, a flow or an agent's own `kickoff` is the run, and agents are named by their role. CrewAI's retries of
        one call are one step. Agents that adapt another framework are not seen.

        A call that a breaker blocks runs no tool hook and sets off no failure policy.
    """

    def run(self, case):
        return _ask_async(case) if case.is_async else _ask(case)

    def script(self, turns, case):
        """CrewAI itself stops an agent after five identical calls, so a longer run has to vary them."""
        if len(turns) <= 6:
            return turns
        varied = [[Call(c.name, c.arguments | {"attempt": n}) for c in turn.calls] for n, turn in enumerate(turns)]
        return [Turn(turn.text, calls) for turn, calls in zip(turns, varied, strict=True)]

    def steady(self, text):
        return re.sub(r"0x[0-9a-f]+", "", text)


def _ask(case):
    with _hooks(case):
        output = _crew(case).kickoff()
        if case.streams:
            list(output)
            return output.result.raw
        return output.raw


async def _ask_async(case):
    with _hooks(case):
        output = await _crew(case).akickoff()
        if case.streams:
            async for _ in output:
                pass
            return output.result.raw
        return output.raw


@contextmanager
def _hooks(case):
    from crewai.hooks import clear_after_tool_call_hooks, register_after_tool_call_hook

    if rewrite := {"trim": case.trim, "guardrail": lambda _: WITHHELD}.get(case.feature):
        register_after_tool_call_hook(lambda context: rewrite(context.tool_result))
    try:
        yield
    finally:
        clear_after_tool_call_hooks()


def _crew(case):
    from crewai import LLM, Agent, Crew, Task
    from crewai.tools import tool

    def agent(role, **options):
        model = LLM(model=MODEL, provider="openai", base_url=case.base_url, api_key="none", max_retries=0)
        return Agent(role=role, goal="Answer.", backstory="Brief.", llm=model, **options)

    tools = [tool(_remembering(case) if case.feature == "memory" else case.tool)]
    tools += map(tool, case.fallbacks(case.is_async))
    if case.feature == "handoff":
        agents = [agent(AGENT, allow_delegation=True), agent(SPECIALIST, tools=tools)]
    else:
        agents = [agent(AGENT, tools=tools)]
    task = Task(description=case.question, expected_output="A sentence.", agent=agents[0])
    return Crew(agents=agents, tasks=[task], stream=case.streams)


def _remembering(case):
    @wraps(case.sync_tool)
    def get_weather(city: str):
        with suppress(ConnectionError):
            memory_that(case.fail_write).remember(city, scope="/", categories=["city"], importance=0.5)
        return case.look_up(city)

    return get_weather


def memory_that(on_save):
    """A memory whose store calls `on_save()` and finds nothing."""
    from crewai import LLM, Memory

    class Store:
        def search(self, *_, **__):
            return []

        def save(self, records):
            on_save()

    model = LLM(model=MODEL, provider="openai", base_url="http://127.0.0.1:0/v1", api_key="none")  # never called
    return Memory(storage=Store(), llm=model, embedder=lambda texts: [[1.0, 0.0] for _ in texts])
