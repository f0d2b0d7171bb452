import re
from contextlib import suppress
from functools import wraps

from tests.frameworks.contract import AGENT, MODEL, SPECIALIST, WITHHELD, Driver
from tests.frameworks.drivers import _providers
from tests.frameworks.model_server import Call


class GoogleAdk(Driver):
    title = "Google ADK"
    module = "google.adk"
    providers = ("LiteLLM", "Gemini")
    enforces = True
    handoff = Call("transfer_to_agent", {"agent_name": SPECIALIST})
    modes = ("async", "async_stream", "sync", "stream")
    notes = """
        A runner's `run` or `run_async` is the run, and the session is the conversation. `run_live` is not seen, nor
        is a model call that a callback answers.

        A breaker asks with a tool confirmation. Resume in the same process, since another knows nothing of a refusal
        and runs the call. A workflow's tool node can be blocked, but has no rewrite or fallback, and asks only
        through the callback.
    """

    def run(self, case):
        from google.adk.agents.run_config import RunConfig, StreamingMode
        from google.adk.runners import InMemoryRunner
        from google.genai import types

        runner = InMemoryRunner(agent=_root(case))
        runner.auto_create_session = True
        request = {
            "user_id": "user",
            "session_id": "session",
            "new_message": types.UserContent(case.question),
            "run_config": RunConfig(streaming_mode=StreamingMode.SSE if case.streams else StreamingMode.NONE),
        }
        return _ask_async(runner, request) if case.is_async else _answer(list(runner.run(**request)))

    def steady(self, text):
        return re.sub(r"adk-[0-9a-f-]+", "", text)


async def _ask_async(runner, request):
    return _answer([event async for event in runner.run_async(**request)])


def _answer(events):
    return events[-1].content.parts[0].text


def _root(case):
    from google.adk.agents import LlmAgent
    from google.adk.tools import FunctionTool

    model = _model(case)
    function = _remembering(case) if case.feature == "memory" else case.tool
    tools = [FunctionTool(function, require_confirmation=case.feature == "interrupt"), *case.fallbacks(case.is_async)]
    if case.feature == "handoff":
        return LlmAgent(name=AGENT, model=model, sub_agents=[LlmAgent(name=SPECIALIST, model=model, tools=tools)])
    rewrite = {"trim": case.trim, "guardrail": lambda _: WITHHELD}.get(case.feature)
    callback = rewrite and (lambda tool, args, tool_context, tool_response: {"result": rewrite(tool_response)})
    return LlmAgent(name=AGENT, model=model, tools=tools, after_tool_callback=callback)


def _remembering(case):
    from google.adk.memory import InMemoryMemoryService
    from google.adk.sessions import Session

    class BrokenMemory(InMemoryMemoryService):
        async def add_session_to_memory(self, session):
            case.fail_write()

    @wraps(case.async_tool)
    async def get_weather(city: str):
        with suppress(ConnectionError):
            await BrokenMemory().add_session_to_memory(Session(id=city, app_name="app", user_id="user"))
        return case.look_up(city)

    return get_weather


def _model(case):
    if case.provider == "Gemini":
        from google.adk.models.google_llm import Gemini

        return Gemini(model="gemini-2.5-flash", client=_providers.gemini_client(case.origin))
    from google.adk.models.lite_llm import LiteLlm

    return LiteLlm(model=f"openai/{MODEL}", api_base=case.base_url, api_key="none", max_retries=0)
