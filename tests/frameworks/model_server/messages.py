"""Anthropic's Messages."""

import json

from tests.frameworks.model_server.script import halves

_FINISHES = {"length": "max_tokens", "filter": "refusal", "pause": "pause_turn"}


def whole(request, number, turn):
    content = turn.items + ([{"type": "text", "text": turn.text}] if turn.text else [])
    content += [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments} for call in turn.calls]
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": content,
        "stop_reason": _FINISHES.get(turn.finish, "tool_use" if turn.calls else "end_turn"),
        "stop_sequence": None,
        "usage": {"input_tokens": 11, "output_tokens": 7, "cache_read_input_tokens": turn.cached},
    }


def stream(request, number, turn):
    message = whole(request, number, turn)
    begun = message | {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": begun}
    for index, block in enumerate(message["content"]):
        yield from (
            event | {"index": index} for event in _block_events(block, {call.id: call.json for call in turn.calls})
        )
    delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    # Anthropic's own models repeat all the counts here, and others on this API need not.
    is_own = request["model"].startswith("claude")
    usage = message["usage"] | {"cache_creation_input_tokens": 0} if is_own else {"output_tokens": 7}
    yield {"type": "message_delta", "delta": delta, "usage": usage}
    yield {"type": "message_stop"}


def _block_events(block, written):
    if block["type"] == "text":
        begun, deltas = {"text": ""}, [{"type": "text_delta", "text": half} for half in halves(block["text"])]
    else:
        parts = halves(written.get(block["id"]) or json.dumps(block["input"]))
        begun, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": half} for half in parts]
    yield {"type": "content_block_start", "content_block": block | begun}
    yield from ({"type": "content_block_delta", "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop"}
