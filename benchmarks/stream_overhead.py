"""The share of CPU that loopwatch adds to reading a long streamed reply.

    python -m benchmarks.stream_overhead

It needs requirements/frameworks.txt. The replies come from memory, so nothing hides the cost. One process reads each
stream with and without loopwatch in turn, export included. It exits with 1 on a miss.
"""

import argparse
import asyncio
import gc
import json
import os
import statistics
import sys
import time
from collections import deque
from collections.abc import Callable
from functools import partial

import anthropic
import httpx2
import openai
from langchain_openai import ChatOpenAI

import loopwatch
from benchmarks.sink import running_sink
from tests.support.langgraph_agents import QUESTION, prebuilt_agent, scripted

CEILING = 0.10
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
    args = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("LOOPWATCH_", "OTEL_", "LANGCHAIN_", "LANGSMITH_"))]:
        del os.environ[name]
    is_met = True
    with running_sink() as os.environ["LOOPWATCH_ENDPOINT"]:
        streams = readers(args.chunks)
        gc.freeze()
        for name, read in streams.items():
            rounds = [(seconds_of(read, False), seconds_of(read, True)) for _ in range(args.rounds)]
            added = statistics.median(watched / bare - 1 for bare, watched in rounds)
            each = statistics.median(bare for bare, _ in rounds) / args.chunks
            print(f"{name:<30} {each * 1e6:4.0f} µs a chunk {added:+6.1%}{'  MISS' if added > CEILING else ''}")
            is_met = is_met and added <= CEILING
        loopwatch.uninstrument()
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
