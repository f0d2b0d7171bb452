"""What the contract does not cover: calls written as text, hooks, guardrails, flows, memory and knowledge."""

import asyncio
import json

import pytest

from tests.frameworks.contract import require
from tests.frameworks.drivers.crewai import memory_that

require("crewai")

from crewai import LLM, Agent, BaseLLM, Crew, Task, hooks  # noqa: E402
from crewai.flow import Flow, HumanFeedbackPending, human_feedback, listen, start  # noqa: E402
from crewai.knowledge.knowledge import Knowledge  # noqa: E402
from crewai.knowledge.storage.knowledge_storage import KnowledgeStorage  # noqa: E402
from crewai.lite_agent import LiteAgent  # noqa: E402
from crewai.rag.core.base_client import BaseClient  # noqa: E402
from crewai.tools import tool  # noqa: E402
from crewai.tools.tool_failure import ToolFailure  # noqa: E402

from tests.frameworks.model_server import Call, Turn  # noqa: E402

GOOD = {"city": "Oslo", "temperature": 3, "sky": "grey", "wind": "light breeze"}
BAD = {"status": "error", "message": "the station timed out"}
ASK = 'Thought: I need it.\nAction: get_weather\nAction Input: {"city": "Oslo"}'
ANSWER = "Thought: Sorry, that failed, but never mind.\nFinal Answer: It is sunny in Oslo."
ADMISSION = "Final Answer: Sorry, I could not get the weather."


@pytest.fixture(autouse=True)
def _no_hooks_left():
    yield
    hooks.clear_all_global_hooks()


def scripted(*turns):
    left = list(turns)

    class Scripted(BaseLLM):
        def call(self, messages, *args, **options):
            if isinstance(turn := left.pop(0) if len(left) > 1 else left[0], Exception):
                raise turn
            return turn

    return Scripted(model="scripted")


def weather(*results):
    left = list(results)

    @tool("Get Weather")
    def get_weather(city: str) -> dict:
        """The weather in a city."""
        if isinstance(result := left.pop(0) if len(left) > 1 else left[0], Exception):
            raise result
        return result

    return get_weather


def forecaster(model, *tools, role="forecaster", **options):
    return Agent(role=role, goal="Answer.", backstory="Brief.", llm=model, tools=list(tools), **options)


def crew_of(*agents, **task_options):
    task = Task(description="Weather in Oslo?", expected_output="A sentence.", agent=agents[0], **task_options)
    return Crew(agents=list(agents), tasks=[task])


def kicking_off(crew):
    return lambda: crew.kickoff()  # a method that is bound now would not be the patched one


def dropped_by(receiver, rule):
    return [rule in span.findings["FDB-007"] for span in receiver.spans if "FDB-007" in span.findings]


@pytest.mark.parametrize(
    ("results", "verdict", "fates"),
    [
        ([GOOD], ("ok", None), []),
        ([BAD], ("failed", "timeout"), [("delivered", "ignored")]),
        ([None], ("failed", "null_result"), [("lost", "not_applicable")]),
        ([TimeoutError("too slow")], ("failed", "timeout"), [("delivered", "ignored")]),
        ([TimeoutError("too slow"), GOOD], ("ok", None), []),
        ([ToolFailure(message="no such station")], ("failed", "not_found"), [("delivered", "ignored")]),
    ],
    ids=["ok", "error", "none", "raises", "retried", "declared"],
)
def test_a_call_written_as_text_is_followed_into_the_next_prompt(watch, results, verdict, fates):
    report = watch(kicking_off(crew_of(forecaster(scripted(ASK, ANSWER), weather(*results)))))

    assert report.verdicts("tool") == [("get_weather", *verdict)]
    assert report.fates == [("forecaster", *fate) for fate in fates]


def test_a_healthy_run_of_many_text_calls_has_no_finding(watch):
    cities = ["Oslo", "Rome", "Lima", "Bern"]
    model = scripted(*(ASK.replace("Oslo", city) for city in cities), ANSWER)
    tool = weather(*({**GOOD, "city": city} for city in cities))

    report = watch(kicking_off(crew_of(forecaster(model, tool))))

    assert report.verdicts("tool") == [("get_weather", "ok", None)] * 4
    assert (report.fates, report.codes) == ([], set())


def test_an_unknown_tool_fails(watch):
    model = scripted(ASK.replace("get_weather", "zzz"), ADMISSION)

    report = watch(kicking_off(crew_of(forecaster(model, weather(GOOD)))))

    assert [(step.name, step.verdict.outcome) for step in report.of_kind("tool")] == [("(unknown tool)", "failed")]
    assert report.fates == [("forecaster", "delivered", "escalated")]


@pytest.mark.parametrize("way", ["agent", "agent_async", "agent_in_loop", "lite"])
def test_an_agent_without_a_crew_is_one_run(watch, way):
    model, tool = scripted(ASK, ANSWER), weather(BAD)
    agent = forecaster(model, tool)

    async def in_loop():
        return await agent.kickoff("Weather?")

    ways = {
        "agent": lambda: agent.kickoff("Weather?"),
        "agent_async": lambda: asyncio.run(agent.kickoff_async("Weather?")),
        "agent_in_loop": lambda: asyncio.run(in_loop()),
        "lite": lambda: LiteAgent(role="forecaster", goal="", backstory="", llm=model, tools=[tool]).kickoff("Hm?"),
    }
    report = watch(ways[way])

    assert report.verdicts("agent") == [("forecaster", "ok", None)]
    assert report.fates == [("forecaster", "delivered", "ignored")]


def test_a_planning_agents_calls_are_steps(watch, model_server):
    from crewai.agents.step_executor import StepExecutor
    from crewai.utilities.planning_types import TodoItem
    from crewai.utilities.step_execution_context import StepExecutionContext

    model_server.play([Turn(calls=[Call("get_weather", {"city": "Oslo"})]), Turn("Done.")])
    model = LLM(model="scripted", provider="openai", base_url=model_server.base_url, api_key="none")
    tool = weather(TimeoutError("too slow"))
    executor = StepExecutor(model, [tool.to_structured_tool()], forecaster(model, tool), original_tools=[tool])
    context = StepExecutionContext(task_description="Weather?", task_goal="Answer.")

    report = watch(lambda: executor.execute(TodoItem(step_number=1, description="Look it up."), context))

    assert report.verdicts("tool") == [("get_weather", "failed", "timeout")]
    assert report.of_kind("tool")[0].call_id == "call_1_0"


def test_a_hook_that_stops_a_call_is_named(watch, receiver):
    @hooks.before_tool_call
    def no_oslo(context):
        return False

    report = watch(kicking_off(crew_of(forecaster(scripted(ASK, ADMISSION), weather(GOOD)))))

    assert report.verdicts("tool") == [("get_weather", "blocked", "guardrail")]
    assert dropped_by(receiver, "no_oslo") == [True]


@pytest.mark.parametrize(("replacement", "named"), [("[removed]", [True]), (json.dumps(GOOD)[:45], [])])
def test_a_hook_that_replaces_a_result_is_named_and_one_that_shortens_it_is_not(watch, receiver, replacement, named):
    @hooks.after_tool_call
    def scrub(context):
        return replacement

    watch(kicking_off(crew_of(forecaster(scripted(ASK, ANSWER), weather(GOOD)))))

    assert dropped_by(receiver, "scrub") == named


def test_a_tasks_guardrail_is_a_step(watch):
    def has_degrees(output):
        return (True, output.raw) if "degrees" in output.raw else (False, "Give the temperature.")

    model = scripted(ASK, ANSWER, "Final Answer: 3 degrees.")
    report = watch(kicking_off(crew_of(forecaster(model, weather(GOOD)), guardrail=has_degrees)))

    assert report.verdicts("guardrail") == [("has_degrees", "blocked", "guardrail"), ("has_degrees", "ok", None)]
    assert (report.fates, [run.state for run in report.runs]) == ([], ["completed"])


def test_a_coworkers_failure_goes_to_the_agent_that_delegated(watch):
    arguments = json.dumps({"coworker": "specialist", "task": "Look.", "context": "None."})
    boss = scripted(f"Action: delegate_work_to_coworker\nAction Input: {arguments}", ADMISSION)
    specialist = forecaster(scripted(ConnectionError("the model is down")), role="specialist", max_retry_limit=0)

    report = watch(kicking_off(crew_of(forecaster(boss, allow_delegation=True), specialist)))

    assert ("specialist", "failed", "unavailable") in report.verdicts("agent")
    assert set(report.fates) == {("forecaster", "delivered", "escalated")}


def test_a_flows_methods_are_nodes_and_may_run_tools(watch):
    class Trip(Flow):
        @start()
        def look(self):
            return weather(BAD).run(city="Oslo")

        @listen(look)
        def write(self, found):
            return forecaster(scripted(ANSWER)).kickoff("Write.")

    report = watch(kicking_off(Trip()))

    assert [step.name for step in report.of_kind("agent")] == ["Trip", "look", "write", "forecaster"]
    assert [(step.agent, step.verdict.reason) for step in report.of_kind("tool")] == [("look", "timeout")]
    assert len(report.runs) == 1


def test_a_flow_that_waits_for_a_person_is_paused(watch):
    class Later:
        def request_feedback(self, context, flow):
            raise HumanFeedbackPending(context=context)

    class Review(Flow):
        @start()
        @human_feedback(message="Fine?", provider=Later())
        def draft(self):
            return "A draft."

    report = watch(kicking_off(Review()))

    assert isinstance(report.result, HumanFeedbackPending)
    assert report.verdicts("agent") == [("Review", "paused", None), ("draft", "paused", None)]


def refuse():
    raise ConnectionError("connection refused")


@pytest.mark.parametrize(("on_save", "outcome", "codes"), [(refuse, "failed", {"FDB-005"}), (list, "ok", set())])
def test_a_write_in_the_background_is_watched(watch, on_save, outcome, codes):
    memory = memory_that(on_save)

    @tool
    def note(city: str) -> str:
        """Notes a city."""
        memory.remember_many([city], scope="/", categories=["city"], importance=0.5)
        memory.drain_writes()
        return "Noted."

    report = watch(kicking_off(crew_of(forecaster(scripted(ASK.replace("get_weather", "note"), ANSWER), note))))

    assert [(step.agent, step.verdict.outcome) for step in report.of_kind("memory_write")] == [("forecaster", outcome)]
    assert report.codes == codes


def test_a_crews_own_memory_is_read_before_a_task_and_written_after_it(watch):
    memory = memory_that(refuse)
    memory.llm = memory._llm_instance = scripted('{"memories": ["Oslo is sunny."]}')
    agent = forecaster(scripted(ASK, ANSWER), weather(BAD), memory=memory)

    report = watch(kicking_off(crew_of(agent)))

    assert report.verdicts("memory_read", "memory_write") == [
        ("Memory.recall", "empty", None),
        ("Memory.remember", "failed", "unavailable"),
    ]
    assert report.fates == [("forecaster", "delivered", "ignored"), ("forecaster", "lost", "not_applicable")]


def test_a_recall_that_finds_nothing_is_empty(watch):
    report = watch(lambda: memory_that(list).recall("Oslo", depth="shallow"))

    assert report.verdicts("memory_read") == [("Memory.recall", "empty", None)]


def test_a_search_error_that_the_knowledge_storage_hides_is_a_failure(watch, monkeypatch):
    class Unreachable(BaseClient):
        def search(self, **_):
            refuse()

    Unreachable.__abstractmethods__ = frozenset()
    monkeypatch.setattr(KnowledgeStorage, "_get_client", lambda _: Unreachable())
    knowledge = Knowledge(collection_name="docs", sources=[])

    report = watch(lambda: knowledge.query(["Oslo"]))

    assert report.result == []
    assert report.verdicts("retrieval") == [("Knowledge.query", "failed", "unavailable")]


def test_tokens_are_counted(watch, receiver, model_server):
    model_server.play([Turn("Hello.")])
    model = LLM(model="scripted", provider="openai", base_url=model_server.base_url, api_key="none")

    watch(lambda: model.call("Hi"))

    assert receiver.spans.one("chat scripted").attributes["gen_ai.usage.input_tokens"] > 0


def test_what_a_user_puts_into_a_role_is_not_exported(watch):
    crew = crew_of(forecaster(scripted(ASK, ANSWER), weather(BAD), role="forecaster for {customer}"))
    report = watch(lambda: crew.kickoff(inputs={"customer": "Maria Xanadu"}))

    assert b"Xanadu" not in report.exported
    assert report.fates == [("forecaster for {customer}", "delivered", "ignored")]
