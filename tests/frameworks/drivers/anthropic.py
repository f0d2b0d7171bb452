from tests.frameworks.contract import MODEL
from tests.frameworks.contract.hand_written import OFFERED, SCHEMA
from tests.frameworks.drivers._declared import Declaring
from tests.frameworks.model_server import Call

OPTIONS = {"model": MODEL, "max_tokens": 100, "tools": [{"name": name, "input_schema": SCHEMA} for name in OFFERED]}


class Anthropic(Declaring):
    title = "Anthropic client"
    module = "anthropic"
    providers = ("Anthropic",)
    notes = """
        This covers `messages` and `beta.messages`. Messages that are passed as an iterator are not read.
    """

    def client(self, case):
        import anthropic

        return (anthropic.AsyncAnthropic if case.is_async else anthropic.Anthropic)(
            base_url=case.origin, api_key="none"
        )

    def ask(self, client, messages, case):
        if not case.streams:
            return client.messages.create(messages=messages, **OPTIONS)
        with client.messages.stream(messages=messages, **OPTIONS) as stream:
            return stream.get_final_message()

    async def ask_async(self, client, messages, case):
        if not case.streams:
            return await client.messages.create(messages=messages, **OPTIONS)
        async with client.messages.stream(messages=messages, **OPTIONS) as stream:
            return await stream.get_final_message()

    def read(self, reply):
        text = "".join(block.text for block in reply.content if block.type == "text")
        calls = [Call(block.name, block.input, block.id) for block in reply.content if block.type == "tool_use"]
        return text, calls, [{"role": "assistant", "content": reply.content}]

    def results(self, results):
        blocks = [
            {"type": "tool_result", "tool_use_id": call_id, "content": text, "is_error": raised}
            for call_id, text, raised in results
        ]
        return [{"role": "user", "content": blocks}]
