"""Seeded runs of a coding agent as OpenInference traces them: each model span spells out the whole history again."""

import json
import random
from collections.abc import Iterator

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from benchmarks.workload import EPOCH, SECOND, Fields, attributes_of, request_of

TURNS = 25
FAILING = (5, 15)  # the turns whose call fails
SPANS_PER_RUN = 2 * TURNS + 2
_LINES = 120  # of a result, which makes 4 KB
RUNS_PER_REQUEST = 10


def interleaved(runs: int) -> Iterator[bytes]:
    """All the runs are under way at once. A request holds one turn of each of ten."""
    going = [_run(random.Random(seed)) for seed in range(runs)]
    for _ in range(TURNS + 1):
        for first in range(0, runs, RUNS_PER_REQUEST):
            yield request_of(span for run in going[first : first + RUNS_PER_REQUEST] for span in next(run))


def _run(dice: random.Random) -> Iterator[tuple[Span, Span]]:
    """Each turn's model call with its tool call, and at last the answer with the root."""
    trace_id, root = dice.randbytes(16), dice.randbytes(8)
    history: Fields = {"llm.model_name": "gpt-4o"}
    history |= _message("input", 0, {"role": "system", "content": "You are a coding agent. Read before you edit."})
    history |= _message("input", 1, {"role": "user", "content": "Fix the failing test."})

    def span(name: str, kind: str, second: int, fields: Fields) -> Span:
        return Span(
            trace_id=trace_id,
            span_id=dice.randbytes(8),
            parent_span_id=root,
            name=name,
            start_time_unix_nano=EPOCH + second * SECOND,
            end_time_unix_nano=EPOCH + second * SECOND + SECOND // 2,
            attributes=attributes_of({"openinference.span.kind": kind, **fields}),
        )

    for turn in range(TURNS):
        module, call_id = dice.randbytes(3).hex(), "call_" + dice.randbytes(12).hex()
        arguments = json.dumps({"cmd": f"cat m{module}.py"})
        call = {"id": call_id, "function.name": "bash", "function.arguments": arguments}
        asks: Fields = {"role": "assistant", **{f"tool_calls.0.tool_call.{key}": text for key, text in call.items()}}
        source = "".join(f"def f{module}_{line}(x): return x + {line}\n" for line in range(_LINES))
        result = "Error: upstream 503" if turn in FAILING else source
        yield (
            span("ChatCompletion", "LLM", 2 * turn, history | _message("output", 0, asks)),
            span("bash", "TOOL", 2 * turn + 1, {"tool.name": "bash", "input.value": arguments, "output.value": result}),
        )
        history |= _message("input", 2 * turn + 2, asks)
        history |= _message("input", 2 * turn + 3, {"role": "tool", "tool_call_id": call_id, "content": result})
    answer = _message("output", 0, {"role": "assistant", "content": "The test passes now."})
    agent = span("coder", "AGENT", 0, {})
    agent.span_id, agent.parent_span_id, agent.end_time_unix_nano = root, b"", EPOCH + (2 * TURNS + 1) * SECOND
    yield span("ChatCompletion", "LLM", 2 * TURNS, history | answer), agent


def _message(side: str, index: int, fields: Fields) -> Fields:
    return {f"llm.{side}_messages.{index}.message.{key}": value for key, value in fields.items()}
