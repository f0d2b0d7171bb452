"""Bedrock's Converse: the replies and the changes that breakers need."""

from collections.abc import Iterator

from loopwatch.frameworks._clients.api import Api, Body
from loopwatch_core.formats.bedrock import ConverseStream, forces_a_call, read_messages, read_reply, read_request
from loopwatch_core.formats.fields import items


def _reply_of(text: str, _model: str) -> Body:
    usage = {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0}
    message = {"role": "assistant", "content": [{"text": text}]}
    return {"output": {"message": message}, "stopReason": "end_turn", "usage": usage, "metrics": {"latencyMs": 0}}


def _events_of(reply: Body) -> Iterator[Body]:
    yield {"messageStart": {"role": "assistant"}}
    yield {"contentBlockDelta": {"contentBlockIndex": 0, "delta": reply["output"]["message"]["content"][0]}}
    yield {"contentBlockStop": {"contentBlockIndex": 0}}
    yield {"messageStop": {"stopReason": reply["stopReason"]}}
    yield {"metadata": {"usage": reply["usage"], "metrics": reply["metrics"]}}


def _pin(body: Body, text: str) -> Body | None:
    """A managed prompt takes no instructions beside its own."""
    return None if ":prompt/" in body.get("modelId", "") else {"system": [*items(body.get("system")), {"text": text}]}


_TYPED = [("outputConfig", "textFormat")]
# A history with calls in it must offer the tools, and there is no choice of none.
CONVERSE = Api(
    read_request, read_messages, read_reply, ConverseStream, _reply_of, _events_of, _pin, _TYPED, {}, forces_a_call
)
