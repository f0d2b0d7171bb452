import asyncio
import inspect

import pytest

import loopwatch
from tests.support.dependencies import Dependencies


@pytest.fixture(scope="session")
def servers():
    with Dependencies() as dependencies:
        yield dependencies


@pytest.fixture
def world(servers, monkeypatch):
    """The dependencies, with nothing left of earlier tests."""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    servers.reset()
    return servers


@pytest.fixture
def run_tool(world, exported, receiver):
    """Calls a program as an agent's tool, and gives the spans. A program takes the world, and the model's argument."""

    def run(program, argument="MARKER"):
        def plain(query):
            return program(world, query)

        async def awaiting(query):
            return await program(world, query)

        world.start_for(program)
        function = awaiting if inspect.iscoroutinefunction(program) else plain
        function.__name__ = program.__name__
        function.__annotations__ = {key: value for key, value in program.__annotations__.items() if key == "return"}
        with loopwatch.agent("support"):
            result = loopwatch.tool(function)(argument)
            run.result = asyncio.run(result) if inspect.iscoroutine(result) else result
        spans = exported()
        assert b"marker" not in b"".join(receiver.requests).lower()
        run.step = spans.one(f"execute_tool {program.__name__}")
        return spans

    return run
