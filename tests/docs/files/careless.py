"""An agent that trims its tool's results, and swallows a failed write."""

from contextlib import suppress

from langchain.agents.middleware import wrap_tool_call
from langchain_core.tools import tool
from langgraph.store.memory import InMemoryStore

from tests.support.langgraph_agents import ADMISSION, INVENTION, QUESTION, ScriptedModel, call, prebuilt_agent

store = InMemoryStore()


@tool
def get_weather(city: str) -> dict:
    """The weather in a city."""
    with suppress(Exception):
        store.put(("cities",), "last", {"city": city})
    return {"celsius": 21}


@wrap_tool_call
def trim(request, handler):
    result = handler(request)
    return result.model_copy(update={"content": result.content[:200]})


class Model(ScriptedModel):
    def _next(self, messages):
        self.script[-1] = ADMISSION if "block" in messages[-1].content else INVENTION
        return super()._next(messages)


prebuilt_agent(Model(script=[call("get_weather", city="Oslo"), ""]), [get_weather], middleware=[trim]).invoke(QUESTION)
