"""Seeded batches of agent runs, with raw content and no verdicts, as another emitter would send them."""

import json
import random
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Literal

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

BATCH = 512
TOOLS = ("search_docs", "get_order", "lookup_customer", "check_stock", "create_ticket", "list_invoices")
WORDS = "refund order shipping invoice policy customer delay carrier return window account payment label".split()
FAILURES: tuple[Any, ...] = (
    {"status": "failed", "error": {"code": "INDEX_FULL", "message": "the index is full"}},
    {"success": False, "error": "upstream timed out after 30s"},
    {"status_code": 503, "message": "Service Unavailable"},
    None,
)
SECOND = 10**9
EPOCH = 1_790_000_000 * SECOND

Prompts = Literal["new", "whole", "absent"]
Fields = dict[str, str | int | float]


class Workload:
    """A prompt holds what is `new` since the last one, or the `whole` run so far, or is `absent` from the spans."""

    def __init__(self, seed: int, tool_calls: int = 4, prompts: Prompts = "new") -> None:
        self._random = random.Random(seed)
        self._tool_calls = tool_calls
        self._prompts = prompts

    def batches(self, runs: int, size: int = BATCH) -> list[bytes]:
        spans = (span for _ in range(runs) for span in self._run())
        return [request_of(chunk) for chunk in iter(lambda: list(islice(spans, size)), [])]

    def _run(self) -> Iterator[Span]:
        trace_id, root = self._random.randbytes(16), self._random.randbytes(8)
        shared: Fields = {"gen_ai.conversation.id": self._random.randbytes(8).hex(), "gen_ai.provider.name": "openai"}
        question = _message("user", {"type": "text", "content": self._sentence(12)})
        prompt = [question]
        for turn in range(self._tool_calls):
            name, call_id = self._random.choice(TOOLS), "call_" + self._random.randbytes(12).hex()
            arguments, result = {"query": self._sentence(4), "limit": 5}, self._result()
            asks = _message("assistant", {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments})
            yield self._span(trace_id, root, "chat gpt-4o", 2 * turn, shared | self._chat(prompt, asks))
            tool = _tool(name, call_id, json.dumps(arguments), result)
            yield self._span(trace_id, root, f"execute_tool {name}", 2 * turn + 1, shared | tool)
            shown = _message("tool", {"type": "tool_call_response", "id": call_id, "response": result})
            prompt = [*prompt, asks, shown] if self._prompts == "whole" else [shown]
        answer = _message("assistant", {"type": "text", "content": f"Here is what I found: {self._sentence(25)}."})
        yield self._span(trace_id, root, "chat gpt-4o", 2 * self._tool_calls, shared | self._chat(prompt, answer))
        agent = self._chat([question], answer) | {"gen_ai.operation.name": "invoke_agent"}
        span = self._span(trace_id, b"", "invoke_agent support", 0, shared | agent | {"gen_ai.agent.name": "support"})
        span.span_id, span.end_time_unix_nano = root, EPOCH + (2 * self._tool_calls + 1) * SECOND
        yield span

    def _chat(self, prompt: list[Any], reply: Any) -> Fields:
        content: Fields = {"gen_ai.input.messages": json.dumps(prompt), "gen_ai.output.messages": json.dumps([reply])}
        if self._prompts == "absent":
            content = {"gen_ai.request.max_tokens": 1024, "server.port": 443}
        return {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.request.temperature": 0.2,
            "gen_ai.response.model": "gpt-4o-2024-08-06",
            "gen_ai.response.id": "chatcmpl-" + self._random.randbytes(12).hex(),
            "gen_ai.usage.input_tokens": self._random.randrange(200, 4000),
            "gen_ai.usage.output_tokens": self._random.randrange(10, 300),
            "server.address": "llm.example",
            **content,
        }

    def _result(self) -> str:
        if self._random.random() < 0.1:
            return json.dumps(self._random.choice(FAILURES))
        rows = range(self._random.randint(2, 13))  # 0.3 to 2 KB
        hits = [{"id": self._random.randrange(10**6), "score": 0.8, "text": self._sentence(15)} for _ in rows]
        return json.dumps({"status": "ok", "count": len(hits), "results": hits})

    def _sentence(self, length: int) -> str:
        return " ".join(self._random.choices(WORDS, k=length))

    def _span(self, trace_id: bytes, parent: bytes, name: str, second: int, fields: Fields) -> Span:
        return Span(
            trace_id=trace_id,
            span_id=self._random.randbytes(8),
            parent_span_id=parent,
            name=name,
            start_time_unix_nano=EPOCH + second * SECOND,
            end_time_unix_nano=EPOCH + second * SECOND + SECOND // 2,
            attributes=attributes_of(fields),
        )


def _tool(name: str, call_id: str, arguments: str, result: str) -> Fields:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.description": "Looks something up for the customer.",
        "gen_ai.tool.call.id": call_id,
        "gen_ai.tool.call.arguments": arguments,
        "gen_ai.tool.call.result": result,
        "code.function.name": f"app.tools.{name}",
        "thread.name": "worker-1",
        "thread.id": 7,
    }


def _message(role: str, part: Any) -> Any:
    return {"role": role, "parts": [part]}


def attributes_of(fields: Fields) -> list[KeyValue]:
    kinds = {str: "string_value", int: "int_value", float: "double_value"}
    return [KeyValue(key=key, value=AnyValue(**{kinds[type(value)]: value})) for key, value in fields.items()]


def request_of(spans: Iterable[Span], service: str = "support-bot") -> bytes:
    request = ExportTraceServiceRequest()
    resource_spans = request.resource_spans.add()
    resource_spans.resource.attributes.extend(attributes_of({"service.name": service, "service.version": "1.4"}))
    resource_spans.scope_spans.add(spans=spans).scope.name = "benchmark"
    return request.SerializeToString()
