"""The share of CPU that loopwatch adds to reading a long streamed reply.

    python -m benchmarks.stream_overhead

It needs requirements/frameworks.txt. The replies come from memory, so nothing hides the cost. One process reads each
stream with and without loopwatch in turn, export included. It exits with 1 on a regression.
"""

import argparse
import asyncio
import gc
import json
import os
import re
import statistics
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from types import SimpleNamespace

import anthropic
import httpx
import httpx2
import openai
from langchain_openai import ChatOpenAI

import loopwatch
from benchmarks.sink import running_sink
from tests.frameworks.contract.offline import OFFLINE
from tests.frameworks.model_server.bedrock import frame
from tests.support.langgraph_agents import QUESTION, prebuilt_agent, scripted

CEILING = 0.20  # the figures of docs/benchmarks.md, with room for the noise of a run
MESSAGES = [{"role": "user", "content": "Tell me a story."}]


def answering(events: list[dict[str, object]], are_named: bool) -> dict[str, object]:
    """The options of a client whose every request gets these events."""
    lines = [(f"event: {each['type']}\n" if are_named else "") + f"data: {json.dumps(each)}\n\n" for each in events]
    body, headers = [line.encode() for line in lines], {"content-type": "text/event-stream"}
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=headers, content=iter(body)))
    return {"api_key": "none", "base_url": "http://127.0.0.1:1", "http_client": httpx2.Client(transport=transport)}


def openai_options(words: list[str]) -> dict[str, object]:
    choices = [{"delta": {"role": "assistant", "content": ""}}, *({"delta": {"content": word}} for word in words)]
    choices.append({"delta": {}, "finish_reason": "stop"})
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return answering([chunk | {"choices": [{"index": 0, **choice}]} for choice in choices], are_named=False)


def anthropic_options(words: list[str]) -> dict[str, object]:
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    events = [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": word}} for word in words),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]
    return answering(events, are_named=True)


def other_readers(words: list[str]) -> dict[str, Callable[[], Iterable[object]]]:
    """Each opens a stream."""
    os.environ.update(OFFLINE)
    import boto3
    import litellm
    import ollama
    from agno.agent import Agent
    from agno.models.openai import OpenAIChat
    from botocore.awsrequest import AWSResponse
    from google import genai

    def transport(body: list[bytes]) -> httpx.MockTransport:
        return httpx.MockTransport(lambda _: httpx.Response(200, content=iter(body)))

    lines = [{"model": "m", "created_at": "2025-01-01T00:00:00Z", "done": False} for _ in words]
    lines = [
        line | {"message": {"role": "assistant", "content": word}} for line, word in zip(lines, words, strict=True)
    ]
    lines.append(lines[-1] | {"done": True, "done_reason": "stop"})
    of_ollama = ollama.Client("127.0.0.1:1", transport=transport([f"{json.dumps(line)}\n".encode() for line in lines]))

    candidates = [{"content": {"role": "model", "parts": [{"text": word}]}, "index": 0} for word in words]
    candidates[-1] |= {"finishReason": "STOP"}
    chunks = [{"candidates": [each], "usageMetadata": {"promptTokenCount": 1}} for each in candidates]
    http = httpx.Client(transport=transport([f"data: {json.dumps(chunk)}\n\n".encode() for chunk in chunks]))
    of_gemini = genai.Client(api_key="none", vertexai=False, http_options={"httpx_client": http})

    events = [("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": word}}) for word in words]
    frames = [frame(event) for event in (*events, ("messageStop", {"stopReason": "end_turn"}))]
    of_bedrock = boto3.client("bedrock-runtime", endpoint_url="http://127.0.0.1:1")
    raw = SimpleNamespace(stream=lambda: iter(frames))
    of_bedrock.meta.events.register("before-send", lambda request, **_: AWSResponse(request.url, 200, {}, raw))

    client = openai.OpenAI(**openai_options(words))
    agent = Agent(model=OpenAIChat("m", client=client), telemetry=False)
    blocks = [{"role": "user", "content": [{"text": "Tell me a story."}]}]
    return {
        "Bedrock client": lambda: of_bedrock.converse_stream(modelId="m", messages=blocks)["stream"],
        "Gemini client": lambda: of_gemini.models.generate_content_stream(model="m", contents="Tell me a story."),
        "Ollama client": lambda: of_ollama.chat("m", MESSAGES, stream=True),
        "LiteLLM, OpenAI client": lambda: litellm.completion("openai/m", MESSAGES, stream=True, client=client),
        "Agno, OpenAI client": lambda: agent.run("Tell me a story.", stream=True),
    }


def readers(chunks: int) -> dict[str, Callable[[], object]]:
    words = [("Once ", "upon ", "a ", "time. ")[number % 4] for number in range(chunks)]
    model, read = scripted("".join(words), by_history=True), partial(deque, maxlen=0)
    agent, chat = prebuilt_agent(model, []), ChatOpenAI(model="m", **openai_options(words))
    of_openai = openai.OpenAI(**openai_options(words)).chat.completions
    of_anthropic = anthropic.Anthropic(**anthropic_options(words)).messages

    async def read_async() -> None:
        async for _ in agent.astream(QUESTION, stream_mode="messages"):
            pass

    return {
        "OpenAI client": lambda: read(of_openai.create(model="m", messages=MESSAGES, stream=True)),
        "Anthropic client": lambda: read(of_anthropic.create(model="m", messages=MESSAGES, max_tokens=9, stream=True)),
        **{name: lambda opened=opened: read(opened()) for name, opened in other_readers(words).items()},
        "LangChain, ChatOpenAI": lambda: read(chat.stream(MESSAGES)),
        "LangChain, scripted model": lambda: read(model.stream(MESSAGES)),
        "LangGraph's messages": lambda: read(agent.stream(QUESTION, stream_mode="messages")),
        "LangGraph's messages, async": lambda: asyncio.run(read_async()),
    }


def seconds_of(read: Callable[[], object], is_watched: bool) -> float:
    """A first reading only warms up."""
    (loopwatch.instrument if is_watched else loopwatch.uninstrument)()
    for _ in range(2):
        gc.collect()
        began = time.process_time()
        read()
        if not loopwatch.flush(60):
            raise RuntimeError("The spans did not arrive.")
    return time.process_time() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--chunks", type=int, default=4000)
    parser.add_argument("--only", default="", help="a pattern for the rows to measure")
    args = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("LOOPWATCH_", "OTEL_", "LANGCHAIN_", "LANGSMITH_"))]:
        del os.environ[name]
    is_met = True
    with running_sink() as os.environ["LOOPWATCH_ENDPOINT"]:
        streams = {name: read for name, read in readers(args.chunks).items() if re.search(args.only, name)}
        gc.freeze()
        for name, read in streams.items():
            rounds = [(seconds_of(read, False), seconds_of(read, True)) for _ in range(args.rounds)]
            added = statistics.median(watched / bare - 1 for bare, watched in rounds)
            each = statistics.median(bare for bare, _ in rounds) / args.chunks
            print(f"{name:<30} {each * 1e6:4.0f} µs a chunk {added:+6.1%}{'  WORSE' if added > CEILING else ''}")
            is_met = is_met and added <= CEILING
        loopwatch.uninstrument()
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
