from tests.frameworks.contract import MODEL, Driver
from tests.frameworks.drivers._providers import gemini_client


class AutomaticFunctionCalling(Driver):
    title = "Gemini client, automatic function calling"
    module = "google.genai"
    agent = "assistant"
    enforces = True
    providers = ("Gemini",)
    lacks = {
        "trimmed": "The client sends each result as it is.",
        "interrupt": "A client has no interrupts.",
        "handoff": "A client has one agent.",
        "guardrail": "The client sends each result as it is.",
        "memory": "A client has no memory.",
    }
    notes = """
        Where the tools are Python functions, the client runs the loop itself. That call is one run, and breakers work
        without declaring the tools.
    """

    def run(self, case):
        config = {"tools": case.tools, "automatic_function_calling": {"maximum_remote_calls": 20}}
        if case.is_async:
            return _ask_async(case, config)
        with gemini_client(case.origin) as client:
            if case.streams:
                return _text_of(client.chats.create(model=MODEL, config=config).send_message_stream(case.question))
            return _text_of([client.models.generate_content(model=MODEL, contents=case.question, config=config)])


async def _ask_async(case, config):
    with gemini_client(case.origin) as whole:
        async with whole.aio as client:
            if not case.streams:
                return _text_of([await client.chats.create(model=MODEL, config=config).send_message(case.question)])
            stream = await client.models.generate_content_stream(model=MODEL, contents=case.question, config=config)
            return _text_of([chunk async for chunk in stream])


def _text_of(chunks):
    return "".join(part.text or "" for chunk in chunks for part in chunk.parts or ())
