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
        A hand-written loop needs no change. `create`, `parse` and `stream` are `model` steps, raw responses included.
        A tool's result is judged when it is sent to the model, and its step lasts from the model's reply until then.
        Under a framework's adapter, nothing is added.

        The requests of one conversation are one run, of an agent named `assistant`; they are tied by their call ids.
        The run ends with a reply that asks for no call, at exit, after 4 idle minutes, or when more than 16,384 runs
        wait. Inside an agent, such as `@loopwatch.agent` or a graph's node, the steps are that agent's.
        A tool that is traced, as with `@loopwatch.tool`, joins the run whose model asked for it by that name.
        So does a declared guardrail that runs between two requests.

        A tool that the provider runs, such as web search, is no step, and counts as a further call. Shell, patch and
        computer calls are steps. Not seen: results that are pasted into prose, and choices after the first.

        Breakers: budgets and pinning need no change. To block a tool, rewrite its result, fall back or ask, loopwatch
        has to see it run: declare it with `@loopwatch.tool` or `LOOPWATCH_WATCH`. `ask` needs the callback.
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
