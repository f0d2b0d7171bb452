"""OpenAI's Chat Completions."""

from tests.frameworks.model_server.script import halves

_FINISHES = {"length": "length", "filter": "content_filter"}


def whole(request, number, turn):
    message = {"role": "assistant", "content": turn.text or None}
    if turn.calls:
        message["tool_calls"] = [_call(call, call.json) for call in turn.calls]
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(turn)}
    return _head(request, number, "chat.completion") | {"choices": [choice], "usage": _usage(turn)}


def stream(request, number, turn):
    head = _head(request, number, "chat.completion.chunk")
    for index, delta in enumerate(_deltas(turn)):
        role = {} if index else {"role": "assistant"}
        yield head | {"choices": [{"index": 0, "delta": role | delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": _finish_reason(turn)}]}
    if (request.get("stream_options") or {}).get("include_usage"):
        yield head | {"choices": [], "usage": _usage(turn)}
    yield "[DONE]"


def _deltas(turn):
    if not (turn.text or turn.calls):
        yield {"content": ""}
    if turn.text:
        yield from ({"content": half} for half in halves(turn.text))
    for index, call in enumerate(turn.calls):
        yield {"tool_calls": [{"index": index, **_call(call, "")}]}
        yield from ({"tool_calls": [{"index": index, "function": {"arguments": half}}]} for half in halves(call.json))


def _head(request, number, kind):
    return {"id": f"chatcmpl-{number}", "object": kind, "created": 1_700_000_000, "model": request["model"]}


def _call(call, arguments):
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _finish_reason(turn):
    return _FINISHES.get(turn.finish, "tool_calls" if turn.calls else "stop")


def _usage(turn):
    usage = {"prompt_tokens": 11 + turn.cached, "completion_tokens": 7, "total_tokens": 18 + turn.cached}
    return usage | ({"prompt_tokens_details": {"cached_tokens": turn.cached}} if turn.cached else {})
