import json

from tests.frameworks.contract import MODEL
from tests.frameworks.contract.hand_written import NO_FLAG, OFFERED, SCHEMA, HandWritten
from tests.frameworks.drivers._declared import Declaring
from tests.frameworks.model_server import Call

TOOLS = [{"type": "function", "name": name, "parameters": SCHEMA} for name in OFFERED]


class OpenAIResponses(Declaring):
    title = "OpenAI client, Responses"
    module = "openai"
    differs = {**HandWritten.differs, "raises": NO_FLAG}
    notes = """
        The history may be resent, or kept by the server. WebSocket connections are not seen, nor is the answer to a
        `background` request that is not streamed.
    """

    def client(self, case):
        import openai

        return (openai.AsyncOpenAI if case.is_async else openai.OpenAI)(base_url=case.base_url, api_key="none")

    def ask(self, client, messages, case):
        reply = client.responses.create(model=MODEL, input=messages, tools=TOOLS, stream=case.streams)
        return list(reply)[-1].response if case.streams else reply

    async def ask_async(self, client, messages, case):
        reply = await client.responses.create(model=MODEL, input=messages, tools=TOOLS, stream=case.streams)
        return [event async for event in reply][-1].response if case.streams else reply

    def read(self, reply):
        asked = [item for item in reply.output if item.type == "function_call"]
        return reply.output_text, [Call(c.name, json.loads(c.arguments), c.call_id) for c in asked], reply.output

    def results(self, results):
        return [{"type": "function_call_output", "call_id": call_id, "output": text} for call_id, text, _ in results]
