"""Ollama's chat and generate. It has no filter."""

import json

from tests.frameworks.model_server.script import halves

FRAMING = "application/x-ndjson", lambda chunk: json.dumps(chunk).encode() + b"\n"


def whole(request, number, turn):
    return _chunk(request, turn.text, turn.calls) | _ending(turn)


def stream(request, number, turn):
    yield from (_chunk(request, half, []) for half in halves(turn.text) if half)
    yield from (_chunk(request, "", [call]) for call in turn.calls)
    yield _chunk(request, "", []) | _ending(turn)


def _chunk(request, text, calls):
    head = {"model": request["model"], "created_at": "2025-01-01T00:00:00Z", "done": False}
    if "prompt" in request:
        return head | {"response": text}
    calls = [call for call in calls if not call.cut]  # which it could not parse
    asked = [{"id": call.id, "function": {"name": call.name, "arguments": call.arguments}} for call in calls]
    return head | {"message": {"role": "assistant", "content": text} | ({"tool_calls": asked} if asked else {})}


def _ending(turn):
    counts = {"prompt_eval_count": 11 + turn.cached, "prompt_eval_cached_count": turn.cached, "eval_count": 7}
    return {"done": True, "done_reason": turn.finish or "stop", **counts}
