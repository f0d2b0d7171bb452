"""Model calls."""

import re
from typing import Any

from loopwatch._runtime import ModelCall, Patches, StateKey, begin_model
from loopwatch.frameworks._common import field, loaded
from loopwatch.frameworks.smolagents.runs import current_transcript
from loopwatch.frameworks.smolagents.steering import FINAL, MODELS, STREAMS
from loopwatch.frameworks.smolagents.transcript import TRANSCRIPT, Transcript, text_of
from loopwatch_core.formats.providers import details_in

_LITERAL_ANSWER = re.compile(r"""final_answer\(\s*(?:answer\s*=\s*)?("{3}|'{3}|"|')(.*?)\1\s*\)""", re.DOTALL)
_DELTAS = StateKey[list[Any]]()


def patch_models(module: Any, patches: Patches) -> None:
    patches.trace(module.Model, "generate", _begin_model, _reply, overrides=True, steer=MODELS)
    patches.trace_streams(module.Model, "generate_stream", _begin_model, _finish_stream, _keep_delta, STREAMS)


def _begin_model(model: Any, /, messages: Any = (), *_: Any, **__: Any) -> ModelCall | None:
    name = getattr(model, "model_id", None) or type(model).__name__
    call = begin_model(str(name), (current_transcript() or Transcript()).prompt_of(messages), client=model, tools=())
    if call is not None:
        call.state[_DELTAS] = []
    return call


def _keep_delta(call: ModelCall, delta: Any) -> None:
    call.state[_DELTAS].append(delta)


def _finish_stream(call: ModelCall, _: None) -> None:
    _reply(call, loaded("smolagents.models").agglomerate_stream_deltas(call.state[_DELTAS]))


def _reply(call: ModelCall, message: Any) -> None:
    text = text_of(message)
    requests = [(each.id, each.function.name, each.function.arguments) for each in field(message, "tool_calls") or ()]
    in_prose = not requests and TRANSCRIPT.of(call.parent) is not None
    literal = _LITERAL_ANSWER.match(text, max(0, text.rfind("final_answer("))) if in_prose else None
    if len(requests) == 1 and requests[0][1] == FINAL:
        text, requests = _answer_in(requests[0][2]), []
    usage = field(message, "token_usage")
    call.replied(
        literal[2] if literal else text,
        requests,
        field(usage, "input_tokens"),
        field(usage, "output_tokens"),
        details_in(field(message, "raw")),
    )
    if in_prose and not literal:  # a plan, or code whose effect cannot be told from its text
        call.step.reply = None


def _answer_in(arguments: Any) -> str:
    parsed = loaded("smolagents.models").parse_json_if_needed(arguments)
    return str(parsed.get("answer", "") if isinstance(parsed, dict) else parsed)
