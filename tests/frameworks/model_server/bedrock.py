"""Amazon Bedrock's Converse."""

import json
import struct
import zlib

from tests.frameworks.model_server.script import halves

_FINISHES = {"length": "max_tokens", "filter": "content_filtered"}


def whole(request, number, turn):
    content = turn.items + ([{"text": turn.text}] if turn.text else [])
    content += [{"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.arguments}} for call in turn.calls]
    return {"output": {"message": {"role": "assistant", "content": content}}, **_stop(turn), **_metadata(turn)}


def stream(request, number, turn):
    yield "messageStart", {"role": "assistant"}
    blocks = [(None, [{"text": half} for half in halves(turn.text)])] if turn.text else []
    for call in turn.calls:
        deltas = [{"toolUse": {"input": half}} for half in halves(call.json)]
        blocks.append(({"toolUse": {"toolUseId": call.id, "name": call.name}}, deltas))
    for index, (start, deltas) in enumerate(blocks):
        place = {"contentBlockIndex": index}
        if start:
            yield "contentBlockStart", place | {"start": start}
        yield from (("contentBlockDelta", place | {"delta": delta}) for delta in deltas)
        yield "contentBlockStop", place
    yield "messageStop", _stop(turn)
    yield "metadata", _metadata(turn)


def _stop(turn):
    return {"stopReason": _FINISHES.get(turn.finish, "tool_use" if turn.calls else "end_turn")}


def _metadata(turn):
    usage = {"inputTokens": 11, "outputTokens": 7, "totalTokens": 18 + turn.cached}
    return {"usage": usage | {"cacheReadInputTokens": turn.cached}, "metrics": {"latencyMs": 1}}


def frame(event):
    """Two lengths and their checksum, the headers, the payload, and the checksum of it all."""
    kind, fields = event
    named = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack("!BH", 7, len(value)) + value.encode()
        for name, value in named.items()
    )
    payload = json.dumps(fields).encode()
    lengths = struct.pack("!II", 16 + len(headers) + len(payload), len(headers))
    message = lengths + struct.pack("!I", zlib.crc32(lengths)) + headers + payload
    return message + struct.pack("!I", zlib.crc32(message))


FRAMING = "application/vnd.amazon.eventstream", frame
