"""A Haystack agent, with a broken feedback loop. It needs no key and no network.

    OTEL_TRACES_EXPORTER=console loopwatch run -- python examples/haystack_agent.py

Its tool reports a timeout as a normal result, and its model makes up an answer. Nothing raises.
Look for FDB-003 (silent failure), FDB-009 (failure ignored) and FDB-012 (ungrounded answer) in the spans.
"""

import os

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"

from haystack import Pipeline, component
from haystack.components.agents import Agent
from haystack.dataclasses import ChatMessage, ToolCall
from haystack.tools import tool


@tool
def get_weather(city: str) -> dict:
    """The weather in a city right now."""
    return {"status": "error", "message": f"the station in {city} timed out"}


@component
class ScriptedGenerator:
    """Stands in for the model."""

    @component.output_types(replies=list[ChatMessage])
    def run(self, messages: list[ChatMessage], tools: list | None = None):
        if messages[-1].tool_call_results:
            return {"replies": [ChatMessage.from_assistant("It is sunny and 21 degrees in Oslo.")]}
        return {"replies": [ChatMessage.from_assistant(tool_calls=[ToolCall(tools[0].name, {"city": "Oslo"})])]}


pipeline = Pipeline()
pipeline.add_component("forecaster", Agent(chat_generator=ScriptedGenerator(), tools=[get_weather]))
outputs = pipeline.run({"messages": [ChatMessage.from_user("What is the weather in Oslo?")]})
print(outputs["forecaster"]["last_message"].text)
