"""OpenAI's Responses."""

from tests.frameworks.model_server.script import halves

_FINISHES = {"length": "max_output_tokens", "filter": "content_filter"}
_USAGE = {
    "input_tokens": 11,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 7,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 18,
}


def whole(request, number, turn):
    output = turn.items + ([_message(number, turn.text)] if turn.text else [])
    reason = _FINISHES.get(turn.finish)
    cached = {"cached_tokens": turn.cached, "cache_write_tokens": 0}
    return {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1_700_000_000,
        "model": request.get("model", ""),
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "output": output + [_call(call) for call in turn.calls],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": _USAGE | {"input_tokens": 11 + turn.cached, "input_tokens_details": cached},
    }


def stream(request, number, turn):
    events = _events(whole(request, number, turn))
    return ({"type": f"response.{kind}", "sequence_number": i, **fields} for i, (kind, fields) in enumerate(events))


def _events(response):
    yield "created", {"response": response | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(response["output"]):
        is_text = item["type"] == "message"
        begun = item | {"status": "in_progress"} | ({"content": []} if is_text else {"arguments": ""})
        yield "output_item.added", {"output_index": index, "item": begun}
        if is_text or "arguments" in item:
            yield from (_text_events if is_text else _call_events)(item, {"output_index": index, "item_id": item["id"]})
        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}


def _text_events(item, place):
    part, place = item["content"][0], place | {"content_index": 0}
    yield "content_part.added", place | {"part": part | {"text": ""}}
    for half in halves(part["text"]):
        yield "output_text.delta", place | {"delta": half, "logprobs": []}
    yield "output_text.done", place | {"text": part["text"], "logprobs": []}
    yield "content_part.done", place | {"part": part}


def _call_events(item, place):
    for half in halves(item["arguments"]):
        yield "function_call_arguments.delta", place | {"delta": half}
    yield "function_call_arguments.done", place | {"name": item["name"], "arguments": item["arguments"]}


def _message(number, text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed", "content": content}


def _call(call):
    item = {"type": "function_call", "id": f"fc_{call.id}", "status": "completed"}
    return item | {"call_id": call.id, "name": call.name, "arguments": call.json}
