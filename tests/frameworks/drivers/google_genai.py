from tests.frameworks.contract import MODEL
from tests.frameworks.contract.hand_written import NO_FLAG, OFFERED, SCHEMA, HandWritten
from tests.frameworks.drivers._declared import Declaring
from tests.frameworks.drivers._providers import gemini_client
from tests.frameworks.model_server import Call

DECLARED = [{"name": name, "parameters_json_schema": SCHEMA} for name in OFFERED]


class GoogleGenAI(Declaring):
    title = "Gemini client (google-genai)"
    module = "google.genai"
    modes = ("sync", "async_stream")  # automatic function calling takes the same path, in all four
    providers = ("Gemini",)
    differs = {**HandWritten.differs, "raises": NO_FLAG}
    notes = """
        This covers `generate_content`, its stream and chats, on the Gemini API or Vertex AI, but not the Live and
        Interactions APIs.
    """

    def client(self, case):
        self._client = gemini_client(case.origin)  # it closes once nothing holds it
        return self._client.aio if case.is_async else self._client

    def ask(self, client, messages, case):
        if case.streams:
            return list(client.models.generate_content_stream(**_request(messages)))
        return [client.models.generate_content(**_request(messages))]

    async def ask_async(self, client, messages, case):
        if case.streams:
            return [chunk async for chunk in await client.models.generate_content_stream(**_request(messages))]
        return [await client.models.generate_content(**_request(messages))]

    def read(self, chunks):
        contents = [chunk.candidates[0].content for chunk in chunks]
        parts = [part for content in contents for part in content.parts or ()]
        asked = [part.function_call for part in parts if part.function_call]
        return "".join(part.text or "" for part in parts), [Call(c.name, c.args, c.name) for c in asked], contents

    def results(self, results):
        parts = [{"function_response": {"name": name, "response": {"result": text}}} for name, text, _ in results]
        return [{"role": "user", "parts": parts}]


def _request(messages):
    contents = [{"role": "user", "parts": [{"text": messages[0]["content"]}]}, *messages[1:]]
    return {"model": MODEL, "contents": contents, "config": {"tools": [{"function_declarations": DECLARED}]}}
