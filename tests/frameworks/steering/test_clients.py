import pytest

from tests.frameworks.contract import MODEL
from tests.frameworks.contract.case import TOOL
from tests.frameworks.contract.driver import require
from tests.frameworks.contract.scenarios import ADMISSION, ASK
from tests.frameworks.steering.shared import GOODBYE


@pytest.fixture
def client(case):
    require("openai")
    from openai import OpenAI

    with OpenAI(base_url=case.base_url, api_key="none") as client:
        yield client


def test_a_budget_ends_a_loop_with_undeclared_tools_and_raw_responses(client, enforce):
    def program():
        messages = [{"role": "user", "content": "Hello."}]
        while True:
            raw = client.chat.completions.with_raw_response.create(model=MODEL, messages=messages)
            message = raw.parse().choices[0].message
            if not message.tool_calls:
                return message.content
            messages += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "Grey."}]

    report = enforce(program, [ASK], max_turns=2)
    assert (report.result, len(report.requests), [run.state for run in report.runs]) == (GOODBYE, 2, ["completed"])


def test_a_history_that_the_provider_keeps_gets_its_results(client, enforce, model_server):
    options = {"model": MODEL, "tools": [{"type": "function", "name": TOOL, "parameters": {}}]}

    def program():
        asked = client.responses.create(input="Hello.", **options)
        result = {"type": "function_call_output", "call_id": asked.output[0].call_id, "output": "Grey."}
        return client.responses.create(input=[result], previous_response_id=asked.id, **options).output_text

    assert enforce(program, [ASK, ADMISSION], max_turns=1).result == ADMISSION.text
    assert model_server.requests[1]["tool_choice"] == "none"
