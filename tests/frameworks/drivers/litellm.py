from contextlib import nullcontext

from tests.frameworks.drivers import openai
from tests.frameworks.drivers._providers import litellm_options


class LiteLLM(openai.OpenAIChat):
    title = "LiteLLM"
    module = "litellm"
    providers = ("LiteLLM",)
    notes = """
        This covers `completion` and `acompletion` with any provider, unless they were imported under another name
        before `instrument()`. `responses` and `anthropic.messages` are seen only where LiteLLM turns them into a
        `completion`.
    """

    def client(self, case):
        import litellm

        return nullcontext(litellm)

    def ask(self, litellm, messages, case):
        reply = litellm.completion(messages=messages, **_options(case))
        return litellm.stream_chunk_builder(list(reply)) if case.streams else reply

    async def ask_async(self, litellm, messages, case):
        reply = await litellm.acompletion(messages=messages, **_options(case))
        return litellm.stream_chunk_builder([chunk async for chunk in reply]) if case.streams else reply


def _options(case):
    return litellm_options(case.origin) | {"tools": openai.TOOLS, "stream": case.streams}
