"""A tool loop with no framework, for the drivers of plain clients."""

import json

from tests.frameworks.contract.case import WITHHELD
from tests.frameworks.contract.driver import Differs, Driver
from tests.frameworks.model_server import Call

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
OFFERED = ("get_weather", "transfer_to_specialist")
NO_FLAG = Differs("The API has no error flag, so a caught exception is a silent failure.", findings={"FDB-003"})


class HandWritten(Driver):
    """A subclass has `client`, `ask`, `ask_async`, `read` and `results`."""

    agent = "assistant"
    handoff = Call("transfer_to_specialist")
    lacks = {
        "trimmed": "Only the messages are seen, so a result is known only as it was sent.",
        "interrupt": "A client has no interrupts.",
        "memory": "A client has no memory.",
    }
    differs = {"handoff": Differs("A `transfer_to_…` call is a handoff; the agent keeps its name.", caller="assistant")}

    def run(self, case):
        messages = [{"role": "user", "content": case.question}]
        if case.is_async:
            return self._run_async(case, messages)
        with self.client(case) as client:
            while not (answer := self._act(self.ask(client, messages, case), messages, case)):
                pass
        return answer

    async def _run_async(self, case, messages):
        async with self.client(case) as client:
            while not (answer := self._act(await self.ask_async(client, messages, case), messages, case)):
                pass
        return answer

    def _act(self, reply, messages, case):
        text, calls, history = self.read(reply)
        messages += history + self.results([(call.id, *_run_tool(call, case)) for call in calls])
        return None if calls else text


def _run_tool(call, case):
    """Its text, and whether it raised."""
    if call.name == HandWritten.handoff.name:
        return "Transferred.", False
    try:
        result = case.look_up(**call.arguments)
    except TimeoutError as error:
        return f"Error: {error}", True
    return WITHHELD if case.feature == "guardrail" else json.dumps(result), False
