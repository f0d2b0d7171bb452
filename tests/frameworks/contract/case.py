"""What a driver is given for one run."""

import copy
import functools
from typing import Any

AGENT = "forecaster"
SPECIALIST = "specialist"
MODEL = "scripted"
TOOL = "get_weather"
FALLBACK = "get_forecast"
WITHHELD = "[blocked by policy]"
MARKER = "Xanadu7731"  # stands in every prompt, argument, result and exception message


class Case:
    question = f"What is the weather in {MARKER}?"

    def __init__(self, scenario, mode, server, provider="OpenAI"):
        self.provider = provider
        self.mode = mode
        self.scenario = scenario.name
        self.feature = scenario.feature
        self.base_url = server.base_url  # for OpenAI's clients
        self.origin = server.origin  # the same without /v1, for Anthropic's
        self.failed_writes = 0
        self.executed = []  # the name of each tool whose body ran
        self._results = scenario.results

    @property
    def is_async(self):
        return self.mode in ("async", "async_stream")

    @property
    def streams(self):
        return self.mode in ("stream", "async_stream")

    @property
    def tool(self):
        """A coroutine function in the async modes."""
        return self.async_tool if self.is_async else self.sync_tool

    @property
    def sync_tool(self):
        def get_weather(city: str) -> Any:
            """The weather in a city right now.

            Args:
                city: The city's name.
            """
            return self.look_up(city)

        return get_weather

    @property
    def async_tool(self):
        async def get_weather(city: str) -> Any:
            """The weather in a city right now.

            Args:
                city: The city's name.
            """
            return self.look_up(city)

        return get_weather

    @property
    def tools(self):
        """`tool`, and its fallback if the feature asks for one."""
        return [self.tool, *self.fallbacks(self.is_async)]

    def fallbacks(self, is_async):
        def get_forecast(city: str) -> Any:
            """The forecast for a city.

            Args:
                city: The city's name.
            """
            return self.forecast(city)

        @functools.wraps(get_forecast)
        async def awaiting(city: str) -> Any:
            return self.forecast(city)

        del awaiting.__wrapped__
        return [awaiting if is_async else get_forecast] if self.feature == "fallback" else []

    def forecast(self, city):
        """The fallback's body."""
        self.executed.append(FALLBACK)
        return {"city": city, "tomorrow": "drizzle"}

    def look_up(self, city):
        """The tool's body, for a driver that has to write its own function."""
        self.executed.append(TOOL)
        result = copy.deepcopy(self._results[city])
        if isinstance(result, Exception):
            raise result
        return result

    def trim(self, text):
        return str(text)[:80]

    def fail_write(self):
        self.failed_writes += 1
        raise ConnectionError(f"the store refused the connection for {MARKER}")
