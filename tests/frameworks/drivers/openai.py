import json

from tests.frameworks.contract import MODEL
from tests.frameworks.contract.hand_written import NO_FLAG, OFFERED, SCHEMA, HandWritten
from tests.frameworks.drivers._declared import Declaring
from tests.frameworks.model_server import Call

TOOLS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in OFFERED]


class OpenAIChat(Declaring):
    title = "OpenAI client, Chat Completions"
    module = "openai"
    differs = {**HandWritten.differs, "raises": NO_FLAG}
    notes = """
        This covers `create`, `parse` and `stream`. Choices after the first are not read.
    """

    def client(self, case):
        import openai

        return (openai.AsyncOpenAI if case.is_async else openai.OpenAI)(base_url=case.base_url, api_key="none")

    def ask(self, client, messages, case):
        from openai.lib.streaming.chat import ChatCompletionStreamState

        reply = client.chat.completions.create(model=MODEL, messages=messages, tools=TOOLS, stream=case.streams)
        if not case.streams:
            return reply
        state = ChatCompletionStreamState()
        for chunk in reply:
            state.handle_chunk(chunk)
        return state.get_final_completion()

    async def ask_async(self, client, messages, case):
        from openai.lib.streaming.chat import ChatCompletionStreamState

        reply = await client.chat.completions.create(model=MODEL, messages=messages, tools=TOOLS, stream=case.streams)
        if not case.streams:
            return reply
        state = ChatCompletionStreamState()
        async for chunk in reply:
            state.handle_chunk(chunk)
        return state.get_final_completion()

    def read(self, reply):
        message = reply.choices[0].message
        calls = [Call(c.function.name, json.loads(c.function.arguments), c.id) for c in message.tool_calls or ()]
        return message.content, calls, [message]

    def results(self, results):
        return [{"role": "tool", "tool_call_id": call_id, "content": text} for call_id, text, _ in results]
