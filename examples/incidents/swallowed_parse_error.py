"""A weather tool swallows a parse error and returns None, and the model makes up an answer.

    loopwatch run -- python examples/incidents/swallowed_parse_error.py [--healthy]

Expect FDB-003. On Python 3.12 and later it names the JSONDecodeError, and the line that caught it.
"""

import json
import sys

from langchain.agents import create_agent
from langchain_core.tools import tool
from scripted import calls_then_answers

HEALTHY = "--healthy" in sys.argv


def ask_weather_service(city: str) -> str:
    return json.dumps({"city": city, "celsius": 21}) if HEALTHY else "<html>502 Bad Gateway</html>"


@tool
def get_weather(city: str):
    """The weather in a city right now."""
    try:
        return json.loads(ask_weather_service(city))
    except ValueError:
        return None


model = calls_then_answers("get_weather", {"city": "Oslo"}, "It is 21 degrees in Oslo.")
agent = create_agent(model, [get_weather], name="forecaster")
print(agent.invoke({"messages": [("user", "What is the weather in Oslo?")]})["messages"][-1].content)
