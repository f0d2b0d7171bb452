"""A DSPy agent, with a broken feedback loop. It needs no key and no network.

    OTEL_TRACES_EXPORTER=console loopwatch run -- python examples/dspy_agent.py

Its tool reports a timeout as a normal result, and its model makes up an answer. Nothing raises.
Look for FDB-003 (silent failure), FDB-009 (failure ignored) and FDB-012 (ungrounded answer) in the spans.
"""

import os

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # or it downloads a list of models

import dspy
from dspy.utils import DummyLM


def get_weather(city: str) -> dict:
    """The weather in a city right now."""
    return {"status": "error", "message": f"the station in {city} timed out"}


class Forecaster(dspy.Module):
    def __init__(self):
        self.researcher = dspy.ReAct("question -> answer", tools=[get_weather])

    def forward(self, question):
        return self.researcher(question=question)


# Stands in for the model, which here asks for its calls in text.
calls = [("get_weather", {"city": "Oslo"}), ("submit", {"answer": "It is sunny and 21 degrees in Oslo."})]
turns = [
    {"next_thought": "Next.", "tool_calls": {"tool_calls": [{"name": name, "args": args}]}} for name, args in calls
]

with dspy.context(lm=DummyLM(turns), adapter=dspy.ChatAdapter()):
    print(Forecaster()(question="What is the weather in Oslo?").answer)
