from tests.frameworks.contract import MODEL
from tests.frameworks.contract.case import FALLBACK, TOOL
from tests.frameworks.contract.driver import require
from tests.frameworks.contract.scenarios import BAD
from tests.frameworks.model_server import Turn
from tests.frameworks.steering.shared import FALLS_BACK, GOODBYE


def test_a_crew_that_asks_in_prose_falls_back_and_ends(case, enforce, monkeypatch):
    require("crewai")
    from crewai import LLM, Agent, Crew, Task
    from crewai.tools import tool

    def program():
        model = LLM(model=MODEL, provider="openai", base_url=case.base_url, api_key="none")
        monkeypatch.setattr(type(model), "supports_function_calling", lambda _: False)
        tools = [tool(each) for each in (case.sync_tool, *case.fallbacks(False))]
        agent = Agent(role="forecaster", goal="Answer.", backstory="Brief.", llm=model, tools=tools)
        return Crew(
            agents=[agent], tasks=[Task(description=case.question, expected_output="Text.", agent=agent)]
        ).kickoff()

    asks = [Turn(f'Action: {TOOL}\nAction Input: {{"city": "{city}"}}') for city in "ABCDE"]  # it refuses repeats
    monkeypatch.setattr(case, "_results", dict.fromkeys("ABCDE", BAD))
    report = enforce(program, asks, tools=FALLS_BACK, max_turns=5)
    assert (report.result.raw, case.executed) == (GOODBYE, [TOOL] * 3 + [FALLBACK] * 2)
    assert "Do not make up a result" in report.requests[1]
    assert "drizzle" in report.requests[-1]
    assert "FDB-007" not in report.codes
