"""The tools of a hand-written loop are judged by what failed below them, with nothing declared."""

import asyncio
import inspect
import json

import httpx
import pytest
import requests

from loopwatch._runtime.steps.below import watch
from tests.instrumentation.evidence import healthy, swallowing
from tests.instrumentation.evidence.test_programs import programs_in

openai = pytest.importorskip("openai")


@pytest.fixture
def run_loop(world, exported, receiver):
    """Runs a loop whose model asks once for a tool, with each of the queries, and gives the calls' spans."""

    def run(tool, queries=("MARKER",), after=lambda: None):
        functions = [{"name": tool.__name__, "arguments": json.dumps({"query": query})} for query in queries]
        calls = [{"id": f"call_{at}", "type": "function", "function": each} for at, each in enumerate(functions)]
        replies = [{"role": "assistant", "tool_calls": calls}, {"role": "assistant", "content": "That is all."}]

        def model(_request):
            return httpx.Response(200, json={"choices": [{"index": 0, "message": replies.pop(0)}]})

        world.start_for(tool)
        transport = httpx.Client(transport=httpx.MockTransport(model))
        with openai.OpenAI(api_key="none", base_url=world.url, http_client=transport) as client:
            messages = [{"role": "user", "content": "Help."}]
            while (reply := client.chat.completions.create(model="m", messages=messages).choices[0].message).tool_calls:
                messages.append(reply)
                for call in reply.tool_calls:
                    result = tool(world, **json.loads(call.function.arguments))
                    result = asyncio.run(result) if inspect.iscoroutine(result) else result
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
                    after()
        assert not watch.open
        spans = exported()
        assert b"marker" not in b"".join(receiver.requests).lower()
        return [span for span in spans if span.name.startswith("execute_tool")]

    return run


@pytest.mark.parametrize("program", programs_in(healthy))
def test_a_healthy_tool_has_not_failed(run_loop, program):
    (call,) = run_loop(program)
    assert call["outcome"] in ("ok", "empty"), call.findings


@pytest.mark.parametrize("name", ["search_products", "get_stock_level", "notify_team", "get_headlines", "get_profile"])
def test_a_hidden_failure_is_found(run_loop, name):
    (call,) = run_loop(getattr(swallowing, name))
    assert " at swallowing.py:" in call.findings["FDB-003"]


def test_a_swallowed_write_is_lost(run_loop):
    assert "FDB-005" in run_loop(swallowing.update_address)[0].findings


@pytest.mark.parametrize(
    ("tool", "way", "outcome"), [(healthy.parse_cells, 503, "ok"), (swallowing.search_products, 200, "failed")]
)
def test_the_apps_own_work_between_requests_is_no_evidence(run_loop, world, tool, way, outcome):
    (call,) = run_loop(tool, after=lambda: requests.get(f"{world.url}/{way}"))
    assert call["outcome"] == outcome


def test_calls_of_one_tool_are_told_apart_by_their_arguments(run_loop):
    def get_order(world, query):
        requests.get(f"{world.url}/{query}")
        return {"state": "open"}

    assert [call["outcome"] for call in run_loop(get_order, ["200", "503", "201"])] == ["ok", "failed", "ok"]


def test_calls_that_cannot_be_told_apart_get_no_evidence(run_loop):
    def get_order(world, query):
        requests.get(f"{world.url}/503")
        query = "200"
        return requests.get(f"{world.url}/{query}").json()

    assert [call["outcome"] for call in run_loop(get_order, ["a", "b"])] == ["ok", "ok"]


def test_a_fallback_in_a_task_of_its_own_counts(run_loop):
    async def get_order(world, query):
        async with httpx.AsyncClient(verify=False) as client:
            await client.get(f"{world.url}/503")
            return (await asyncio.create_task(client.get(f"{world.url}/200"))).json()

    assert run_loop(get_order)[0]["outcome"] == "ok"


def test_a_function_that_runs_the_loop_is_not_its_tool(run_loop, world):
    def tool(world, query):
        return {"state": "open"}

    def search():
        return run_loop(tool, after=lambda: requests.get(f"{world.url}/503"))

    tool.__name__ = "search"
    assert search()[0]["outcome"] == "ok"


def test_none_after_a_404_is_an_answer(run_loop):
    def find_customer(world, query):
        requests.get(f"{world.url}/404")

    assert run_loop(find_customer)[0]["outcome"] == "empty"
