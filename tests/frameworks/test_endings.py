"""How runs end, on real frameworks and clients: limits, sub-agents, hosted tools, and healthy runs that look odd."""

import asyncio
from contextlib import suppress

import pytest

import loopwatch
from tests.frameworks.contract.driver import require
from tests.frameworks.model_server import Call, Turn

PAGES = ["Apples grow on trees.", "The harbour opens at dawn.", "Copper conducts heat.", "Owls hunt at night."]
READING = [Turn(calls=[Call("read_page", {"n": n})]) for n in range(4)]
QUESTION = [{"role": "user", "content": "What is the rate?"}]
TIMED_OUT = '{"error": "the request timed out"}'


def read_page(n: int) -> str:
    """Reads a page.

    Args:
        n: Its number.
    """
    return PAGES[n]


def states(report):
    return [run.state for run in report.runs]


@pytest.fixture
def openai(model_server):
    require("openai")
    from openai import OpenAI

    with OpenAI(base_url=model_server.base_url, api_key="none", max_retries=0) as client:
        yield client


@pytest.fixture
def anthropic(model_server):
    require("anthropic")
    from anthropic import Anthropic

    with Anthropic(base_url=model_server.origin, api_key="none", max_retries=0) as client:
        yield client


@pytest.fixture
def chat_model(model_server):
    require("langchain_openai")
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="m", base_url=model_server.base_url, api_key="none", max_retries=0)


@pytest.fixture
def sdk_agent(model_server):
    require("agents")
    import agents
    from openai import AsyncOpenAI

    agents.set_trace_processors([])

    def make(name, **options):
        client = AsyncOpenAI(base_url=model_server.base_url, api_key="none", max_retries=0)
        return agents.Agent(name, model=agents.OpenAIChatCompletionsModel("m", client), **options)

    return make


# Clients


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_an_error_with_status_200_is_a_failed_call(api, stream, openai, anthropic, model_server, watch):
    model_server.play([Turn("The upstream request timed out", finish="error")])
    ask = {
        "chat": lambda: openai.chat.completions.create(model="m", messages=QUESTION, stream=stream),
        "responses": lambda: openai.responses.create(model="m", input=QUESTION, stream=stream),
        "messages": lambda: anthropic.messages.create(model="m", messages=QUESTION, max_tokens=99, stream=stream),
    }
    report = watch(lambda: list(ask[api]()))
    assert (report.verdicts("model"), report.codes) == ([("m", "failed", "timeout")], {"FDB-019", "FDB-020"})


@pytest.mark.parametrize(("streaming", "said"), [(False, "timed out"), (True, "No generation")])
def test_a_framework_that_chokes_on_such_an_error_does_not_hide_its_reason(streaming, said, model_server, watch):
    model = pytest.importorskip("langchain_openai").ChatOpenAI(
        model="m", base_url=model_server.base_url, api_key="none", streaming=streaming
    )
    model_server.play([Turn("The upstream request timed out", finish="error")])

    def ask():
        with pytest.raises(ValueError, match=said):
            model.invoke("Hello")

    report = watch(loopwatch.agent(ask))
    assert report.verdicts("model") == [("m", "failed", "timeout")]
    assert "FDB-019" in report.codes


def test_a_plain_error_in_place_of_an_async_stream_is_a_failed_call(model_server, watch):
    from openai import AsyncOpenAI

    async def ask():
        async with AsyncOpenAI(base_url=model_server.base_url, api_key="none") as client:
            stream = await client.chat.completions.create(model="m", messages=QUESTION, stream=True)
            assert [chunk async for chunk in stream] == []

    model_server.play([Turn("The upstream request timed out", finish="error")])
    assert watch(lambda: asyncio.run(ask())).verdicts("model") == [("m", "failed", "timeout")]


def test_a_stream_with_no_events_is_an_empty_reply(openai, model_server, watch, monkeypatch):
    monkeypatch.setattr("tests.frameworks.model_server.chat.stream", lambda *_: [])
    model_server.play([Turn("Never sent.")])
    report = watch(lambda: list(openai.chat.completions.create(model="m", messages=QUESTION, stream=True)))
    assert report.verdicts("model") == [("m", "failed", "empty_reply")]


@pytest.mark.parametrize(("fallback", "codes"), [("", {"FDB-019", "FDB-020"}), ("Please ask again.", {"FDB-019"})])
def test_an_app_may_answer_in_its_models_place(fallback, codes, openai, model_server, watch):
    model_server.play([Turn()])

    @loopwatch.agent
    def support():
        return openai.chat.completions.create(model="m", messages=QUESTION).choices[0].message.content or fallback

    assert watch(support).codes == codes


def test_a_classifier_with_a_limit_of_one_token_is_healthy(openai, model_server, watch):
    model_server.play([Turn("yes", finish="length")])

    @loopwatch.agent
    def classify():
        for text in "abcdef":
            openai.chat.completions.create(model="m", messages=[{"role": "user", "content": text}], max_tokens=1)

    report = watch(classify)
    assert (report.verdicts("model"), report.codes) == ([("m", "ok", None)] * 6, set())


def test_a_stream_that_the_user_abandons_is_a_pause(openai, model_server, watch):
    model_server.play([Turn("The rate is", finish="length")])

    def read_one():
        with openai.chat.completions.create(model="m", messages=QUESTION, stream=True) as stream:
            next(stream)

    report = watch(read_one)
    assert (states(report), report.codes) == (["paused"], set())


def test_the_same_reply_again_and_again_is_a_loop(openai, model_server, watch):
    model_server.play([Turn("What shall I do?")])

    @loopwatch.agent
    def worker():
        messages = list(QUESTION)
        for _ in range(7):
            reply = openai.chat.completions.create(model="m", messages=messages).choices[0].message
            messages += [reply, {"role": "user", "content": "Go on, and use a tool."}]

    assert [finding.code for finding in watch(worker).findings] == ["FDB-010"]


def test_cached_tokens_count_against_the_budget(anthropic, model_server, watch, monkeypatch):
    monkeypatch.setenv("LOOPWATCH_MAX_TOKENS", "50000")
    model_server.play([Turn("Three.", cached=90_000)])
    assert watch(lambda: anthropic.messages.create(model="m", messages=QUESTION, max_tokens=99)).codes == {"FDB-013"}


def _converse(anthropic, streams):
    messages = list(QUESTION)
    while True:
        request = {"model": "m", "messages": messages, "max_tokens": 99}
        if streams:
            with anthropic.messages.stream(**request) as stream:
                reply = stream.get_final_message()
        else:
            reply = anthropic.messages.create(**request)
        messages.append({"role": "assistant", "content": reply.content})
        if reply.stop_reason == "tool_use":
            result = {"type": "tool_result", "tool_use_id": reply.content[-1].id, "content": TIMED_OUT}
            messages.append({"role": "user", "content": [result]})
        elif reply.stop_reason != "pause_turn":
            return


SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "rate"}}


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize(
    ("turns", "response"),
    [
        ([Turn("The rate is 1.0842.", items=[SEARCH])], "continued"),
        ([Turn("Let me look.", items=[SEARCH], finish="pause"), Turn("The rate is 1.0842.")], "continued"),
        ([Turn("Let me look.", finish="pause"), Turn("I could not get the rate: the service timed out.")], "escalated"),
    ],
)
def test_hosted_search_is_a_further_call_and_a_paused_turn_goes_on(
    turns, response, streams, anthropic, model_server, watch
):
    model_server.play([Turn(calls=[Call("get_rate")]), *turns])
    report = watch(lambda: _converse(anthropic, streams))
    assert (states(report), report.codes) == (["completed"], {"FDB-003"})
    assert report.fates == [("assistant", "delivered", response)]


def _respond(openai, results):
    given = list(QUESTION)
    while True:
        output = openai.responses.create(model="m", input=given).output
        if not (asked := [item for item in output if item.type in results]):
            return
        given += [*output, *({"type": f"{i.type}_output", "call_id": i.call_id, **results[i.type]} for i in asked)]


def test_hosted_search_in_responses_is_a_further_call(openai, model_server, watch):
    search = {
        "type": "web_search_call",
        "id": "ws_1",
        "status": "completed",
        "action": {"type": "search", "query": "q"},
    }
    model_server.play([Turn(calls=[Call("get_rate")]), Turn("The rate is 1.0842.", items=[search])])
    report = watch(lambda: _respond(openai, {"function_call": {"output": TIMED_OUT}}))
    assert (report.fates, report.codes) == ([("assistant", "delivered", "continued")], {"FDB-003"})


def test_shell_patch_and_computer_calls_are_steps_of_one_run(openai, model_server, watch):
    asked = [
        {"type": "shell_call", "action": {"commands": ["make"]}},
        {"type": "apply_patch_call", "operation": {"type": "delete_file", "path": "a.py"}},
        {"type": "computer_call", "action": {"type": "screenshot"}, "pending_safety_checks": []},
    ]
    items = [item | {"id": f"i{n}", "call_id": f"c{n}", "status": "completed"} for n, item in enumerate(asked)]
    model_server.play([*(Turn(items=[item]) for item in items), Turn("I could not build it: make failed.")])
    results = {
        "shell_call": {"output": [{"stdout": "", "stderr": "no rule", "outcome": {"type": "exit", "exit_code": 2}}]},
        "apply_patch_call": {"status": "failed", "output": "a.py has changed"},
        "computer_call": {"output": {"type": "computer_screenshot", "image_url": "data:image/png;base64,AAAA"}},
    }
    report = watch(lambda: _respond(openai, results))
    assert [each[:2] for each in report.verdicts("tool")] == [
        ("shell", "failed"),
        ("apply_patch", "failed"),
        ("computer", "ok"),
    ]
    assert states(report) == ["completed"]


def test_a_hand_written_loop_that_ends_on_a_call_is_not_doubted(openai, model_server, watch):
    """Its tools run unseen, so the last one may well have run and ended the task."""
    model_server.play(READING)

    def loop():
        messages = list(QUESTION)
        for page in PAGES[:3]:
            reply = openai.chat.completions.create(model="m", messages=messages).choices[0].message
            messages += [reply, {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": page}]

    assert not watch(loop).codes


# Step limits


def test_langchains_limit_with_its_canned_answer(chat_model, model_server, watch):
    from langchain.agents import create_agent
    from langchain.agents.middleware import ModelCallLimitMiddleware

    model_server.play(READING)
    agent = create_agent(chat_model, [read_page], middleware=[ModelCallLimitMiddleware(run_limit=2)])
    report = watch(lambda: agent.invoke({"messages": "Sum up."}))
    assert (states(report), report.codes) == (["failed"], {"FDB-020"})


def test_pydantic_ais_limit(model_server, watch):
    require("pydantic_ai")
    from pydantic_ai import Agent, UsageLimitExceeded, UsageLimits
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def run():
        model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=model_server.base_url, api_key="none"))
        async with Agent(model, tools=[read_page]) as agent:
            with suppress(UsageLimitExceeded):
                await agent.run("Sum up.", usage_limits=UsageLimits(request_limit=2))

    model_server.play(READING)
    assert watch(lambda: asyncio.run(run())).codes == {"FDB-020"}


def _smolagents(url):
    from smolagents import OpenAIModel, ToolCallingAgent, tool

    model = OpenAIModel("m", api_base=url, api_key="none")
    ToolCallingAgent([tool(read_page)], model, max_steps=2, verbosity_level=-1).run("Sum up.")


def _crewai(url):
    from crewai import LLM, Agent
    from crewai.tools import tool

    llm = LLM(model="openai/gpt-4o", base_url=url, api_key="none")
    Agent(role="reader", goal="Read.", backstory="Reads.", llm=llm, tools=[tool(read_page)], max_iter=2).kickoff(
        "Sum up."
    )


async def _agent_framework(url):
    from agent_framework import Agent
    from agent_framework.openai import OpenAIChatCompletionClient

    limit = {"max_iterations": 2}
    client = OpenAIChatCompletionClient(
        model="m", base_url=url, api_key="none", function_invocation_configuration=limit
    )
    await Agent(client=client, tools=[read_page]).run("Sum up.")


async def _llama_index(url):
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.llms.openai import OpenAI

    agent = FunctionAgent(tools=[read_page], llm=OpenAI(model="gpt-4o", api_base=url, api_key="none"), streaming=False)
    await agent.run(user_msg="Sum up.", max_iterations=2, early_stopping_method="generate")


@pytest.mark.parametrize("run", [_smolagents, _crewai, _agent_framework, _llama_index])
def test_an_answer_that_is_forced_at_the_limit(run, model_server, watch):
    require(run.__name__[1:])
    model_server.play([*READING[:2], Turn("It is about fruit.")])
    report = watch(lambda: (result := run(model_server.base_url)) and asyncio.run(result))
    assert (states(report), report.codes) == (["failed"], {"FDB-020"})


# Calls that never ran, and runs that rightly end without the model's answer


def test_a_call_that_a_notice_stands_for(chat_model, model_server, watch):
    from langchain.agents import create_agent
    from langchain.agents.middleware import after_model
    from langchain_core.messages import ToolMessage

    @after_model(can_jump_to=["model"])
    def cancel(state, runtime):
        notice = "The tool call was interrupted before a result was produced."
        results = [ToolMessage(notice, tool_call_id=call["id"]) for call in state["messages"][-1].tool_calls]
        return {"jump_to": "model", "messages": results} if results else None

    model_server.play([READING[0], Turn("I have read it.")])
    report = watch(lambda: create_agent(chat_model, [read_page], middleware=[cancel]).invoke({"messages": "Read."}))
    assert report.verdicts("tool") == [("read_page", "failed", "unfinished")]
    assert "FDB-020" in report.codes


@pytest.mark.parametrize("ending", ["return_direct", "structured_output", "interrupt"])
def test_a_healthy_run_may_end_on_a_call(ending, chat_model, model_server, watch):
    from langchain.agents import create_agent
    from langchain.agents.structured_output import ToolStrategy
    from langchain_core.tools import tool
    from langgraph.checkpoint.memory import InMemorySaver
    from pydantic import BaseModel

    class Summary(BaseModel):
        topic: str

    model_server.play(
        [READING[0], READING[1] if ending == "interrupt" else Turn(calls=[Call("Summary", {"topic": "x"})])]
    )
    options = {
        "structured_output": {"response_format": ToolStrategy(Summary)},
        "interrupt": {"interrupt_before": ["tools"]},
    }
    tools = [tool(read_page, return_direct=ending == "return_direct")]
    agent = create_agent(chat_model, tools, checkpointer=InMemorySaver(), **options.get(ending, {}))
    inputs = [{"messages": "Read."}, *[None] * (ending == "interrupt")]
    report = watch(lambda: [agent.invoke(each, {"configurable": {"thread_id": "t"}}) for each in inputs])
    assert (set(states(report)), report.codes) == ({"paused" if ending == "interrupt" else "completed"}, set())


# Sub-agents


@pytest.mark.parametrize(
    ("turns", "delivery"), [([Turn()], "lost"), (READING[:2], "delivered")], ids=["empty", "limit"]
)
def test_a_sub_agent_that_gives_up_is_one_signal(turns, delivery, sdk_agent, model_server, watch):
    from agents import Runner, function_tool

    model_server.play([Turn(calls=[Call("research", {"input": "Rules?"})]), *turns, Turn("It is allowed.")])
    researcher = sdk_agent("researcher", tools=[function_tool(read_page)])
    lead = sdk_agent("lead", tools=[researcher.as_tool("research", "Researches.", max_turns=2)])
    report = watch(lambda: asyncio.run(Runner.run(lead, "Rules?")))
    assert [(signal.feedback_to, signal.delivery) for signal in report.signals] == [("lead", delivery)]
    assert [finding.step.name for finding in report.findings if finding.code == "FDB-020"] == ["researcher"]


@pytest.mark.parametrize("is_declared", [True, False])
def test_a_sub_agent_whose_error_is_swallowed_is_found(is_declared, sdk_agent, model_server, watch):
    from agents import Runner

    async def research():
        with suppress(Exception):
            await Runner.run(sdk_agent("searcher"), "Search.")
        await Runner.run(sdk_agent("writer"), "Write.")

    model_server.play([Turn("No.", status=400), Turn("It is allowed.")])
    report = watch(lambda: asyncio.run((loopwatch.agent(research) if is_declared else research)()))
    assert [finding.step.name for finding in report.findings if finding.code == "FDB-020"] == ["searcher"]
    assert [(each.step.name, each.feedback_to) for each in report.signals] == [("searcher", "research")] * is_declared
