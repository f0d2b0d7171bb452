"""Gemini's generateContent. Its calls have no ids."""

from tests.frameworks.model_server.script import halves

_FINISHES = {"length": "MAX_TOKENS", "filter": "SAFETY", "pause": "CONTINUATION"}


def whole(request, number, turn):
    return _response(turn.items + ([{"text": turn.text}] if turn.text else []) + _calls(turn), turn, is_last=True)


def stream(request, number, turn):
    """Each call has a chunk of its own, and the finish reason comes after them."""
    parts = turn.items + ([{"text": half} for half in halves(turn.text)] if turn.text else []) + _calls(turn)
    yield from (_response([part], turn, is_last=False) for part in parts)
    yield _response([{"text": ""}], turn, is_last=True)


def _calls(turn):
    """One that was cut is never sent."""
    return [{"functionCall": {"name": call.name, "args": call.arguments}} for call in turn.calls if not call.cut]


def _response(parts, turn, is_last):
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
    usage = {"promptTokenCount": 11 + turn.cached}
    if is_last:
        candidate["finishReason"] = _FINISHES.get(turn.finish, "STOP")
        candidate |= {"continuationToken": "cmVzdA=="} if turn.finish == "pause" else {}
        usage |= {"candidatesTokenCount": 4, "thoughtsTokenCount": 3, "totalTokenCount": 18 + turn.cached}
        usage |= {"cachedContentTokenCount": turn.cached} if turn.cached else {}
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "scripted-001"}
