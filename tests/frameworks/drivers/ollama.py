from tests.frameworks.contract import MODEL
from tests.frameworks.contract.hand_written import NO_FLAG, HandWritten
from tests.frameworks.drivers._declared import Declaring
from tests.frameworks.drivers._providers import tls
from tests.frameworks.drivers.openai import TOOLS
from tests.frameworks.model_server import Call


class Ollama(Declaring):
    title = "Ollama client"
    module = "ollama"
    providers = ("Ollama",)
    differs = {**HandWritten.differs, "raises": NO_FLAG}
    notes = """
        This covers `chat` and `generate`. Calls have no ids, so a result belongs to the first open call of its
        `tool_name`.
    """

    def client(self, case):
        import ollama

        return (ollama.AsyncClient if case.is_async else ollama.Client)(case.origin, verify=tls())

    def ask(self, client, messages, case):
        reply = client.chat(MODEL, messages, tools=TOOLS, stream=case.streams)
        return list(reply) if case.streams else [reply]

    async def ask_async(self, client, messages, case):
        reply = await client.chat(MODEL, messages, tools=TOOLS, stream=case.streams)
        return [chunk async for chunk in reply] if case.streams else [reply]

    def read(self, chunks):
        text = "".join(chunk.message.content for chunk in chunks)
        asked = [call for chunk in chunks for call in chunk.message.tool_calls or ()]
        calls = [Call(call.function.name, call.function.arguments, call.function.name) for call in asked]
        return text, calls, [{"role": "assistant", "content": text, "tool_calls": asked}]

    def results(self, results):
        return [{"role": "tool", "tool_name": name, "content": text} for name, text, _ in results]
