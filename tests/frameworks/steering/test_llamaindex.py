import pytest

from tests.frameworks.contract.case import FALLBACK, MARKER, TOOL
from tests.frameworks.contract.driver import require
from tests.frameworks.contract.scenarios import ADMISSION, ASK
from tests.frameworks.drivers import llamaindex
from tests.frameworks.model_server import Turn
from tests.frameworks.steering.shared import FALLS_BACK, GOODBYE, either_answer


@pytest.fixture(autouse=True)
def _installed():
    require("llama_index.llms.openai_like")


@either_answer
def test_asks_by_an_event(case, enforce, allows):
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.core.workflow import HumanResponseEvent, InputRequiredEvent

    async def program():
        handler = FunctionAgent(tools=[case.tool], llm=llamaindex._llm(case)).run(user_msg=case.question)
        async for event in handler.stream_events():
            if isinstance(event, InputRequiredEvent):
                assert (event.tool, event.prefix) == (TOOL, event.question)
                handler.ctx.send_event(HumanResponseEvent(response="yes" if allows else "Look outside."))
        return str(await handler)

    report = enforce(program, [*[ASK] * 4, ADMISSION], on_open="ask")
    assert (report.result, len(case.executed)) == (ADMISSION.text, 3 + allows)
    assert ("Look outside." in report.requests[-1]) != allows


def test_a_react_agent_falls_back_and_ends(case, enforce):
    from llama_index.core.agent.workflow import ReActAgent

    async def program():
        return str(await ReActAgent(tools=case.tools, llm=llamaindex._llm(case)).run(user_msg=case.question))

    asks = Turn(f'Thought: Look.\nAction: {TOOL}\nAction Input: {{"city": "{MARKER}"}}')
    report = enforce(program, [asks], tools=FALLS_BACK, max_turns=5)
    assert (report.result, case.executed) == (GOODBYE, [TOOL] * 3 + [FALLBACK] * 2)
    assert "drizzle" in report.requests[-1]
    assert "FDB-007" not in report.codes
