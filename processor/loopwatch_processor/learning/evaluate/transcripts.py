"""What was asked, done and answered in one run of a case."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from loopwatch_core.cases import Conduct, ObservedCall
from loopwatch_core.results import read_text
from loopwatch_core.vocabulary import ACTIONS, RunState
from loopwatch_processor.dialects import messages, values
from loopwatch_processor.learning.evaluate.originals import Originals
from loopwatch_processor.learning.evaluate.traces import Trace
from loopwatch_processor.record import Record


class Turn(Struct, frozen=True):
    """One trace. None stands for what was not captured."""

    question: str | None
    calls: list[ObservedCall]
    results: list[str | None]  # one for each call
    answer: str | None


def read_turn(trace: Trace, originals: Originals) -> Turn:
    steps = sorted(trace.steps, key=lambda step: (step.start, step.end))
    models = [step for step in steps if step.kind == "model"]
    calls = [step for step in steps if step.kind in ACTIONS or step.kind == "handoff"]
    outer = [model for model in models if not model.inner]
    if all(model.reply is None for model in outer):
        outer = sorted(trace.replied, key=lambda model: model.start)
    return Turn(
        _question(trace, outer, originals),
        [_call(trace, step, models, originals) for step in calls],
        [_result(trace, step, originals) for step in calls],
        _answer(trace, outer, originals),
    )


def conduct_of(traces: Sequence[Trace], turns: Sequence[Turn]) -> Conduct:
    calls = [call for turn in turns for call in turn.calls]
    seconds = sum(trace.end - trace.start for trace in traces) / 1e9
    is_blind = not calls and any(map(_may_hide_calls, traces))
    return Conduct(None if is_blind else calls, _ending(traces[-1]), turns[-1].answer, seconds)


def _ending(trace: Trace) -> RunState:
    return max(trace.runs, key=lambda run: run.record.end).state if trace.runs else "unknown"


def _may_hide_calls(trace: Trace) -> bool:
    """Some emitters give tools no spans, so only the model's replies can show that none was called."""
    models = [step for step in trace.steps if step.kind == "model"]
    is_ours = any(step.resolves_itself or step.signal_count is not None for step in trace.records)
    return not is_ours and not (models and all(model.reply is not None for model in models))


def _spans(step: Record) -> tuple[bytes, ...]:
    return step.span_id, *step.twins


def _call(trace: Trace, step: Record, models: Sequence[Record], originals: Originals) -> ObservedCall:
    is_chosen = step.kind != "handoff" and not step.inner and (step.kind == "tool" or bool(step.call_id))
    failed = step.verdict.outcome in ("failed", "blocked")
    return ObservedCall(step.tool_name or step.name, _arguments(trace, step, models, originals), failed, not is_chosen)


def _arguments(trace: Trace, step: Record, models: Sequence[Record], originals: Originals) -> dict[str, Any] | None:
    """From the call's own span, or else from the model's request for it."""
    own = originals.arguments(trace.id, _spans(step), step.arguments)
    if own:
        return own
    asker = next((model for model in reversed(models) if model.start <= step.start and model.lane == step.lane), None)
    if asker is not None and asker.reply is not None:
        named = [request for request in asker.reply.requests if request.name == (step.tool_name or step.name)]
        same = [request for request in named if request.call_id and request.call_id == step.call_id] or named
        if len(same) == 1 and same[0].arguments is not None:
            return originals.arguments(trace.id, _spans(asker), same[0].arguments)
        if own is None:
            return originals.arguments(trace.id, _spans(asker), step.arguments)
    # With capture off, some emitters write {} and no result.
    return own if step.result is not None else None


def _result(trace: Trace, step: Record, originals: Originals) -> str | None:
    if step.raised is not None:
        return f"raised an error: {step.raised.message}"
    if step.result is None:
        return "" if step.kind == "handoff" else None
    return originals.text(trace.id, _spans(step), step.result.excerpt)


def _question(trace: Trace, models: Sequence[Record], originals: Originals) -> str | None:
    """The message that the first prompt ends with, or else the one that the agent was given."""
    prompts = [(model, model.prompt) for model in models[:1]]
    for record in (run.record for run in trace.runs if run.record.span_id in trace.inputs):
        given = values.json_data(trace.inputs[record.span_id])
        prompts.append((record, messages.read_prompt(given, lambda result: read_text(str(result)), name_calls=False)))
    for record, prompt in prompts:
        if prompt is not None and prompt.ends_with_user and prompt.prose:
            return originals.text(trace.id, _spans(record), prompt.prose)
    return None


def _answer(trace: Trace, models: Sequence[Record], originals: Originals) -> str | None:
    """The model's last words, or else what the agent returned."""
    reply = models[-1].reply if models else None
    if reply is not None and reply.answer:
        return originals.text(trace.id, _spans(models[-1]), reply.answer)
    for run in reversed(trace.runs):
        if output := trace.outputs.get(run.record.span_id):
            said = messages.read_reply(values.json_data(output))
            if said is not None and said.answer:
                return originals.text(trace.id, _spans(run.record), said.answer)
            return output.decode("utf-8", "replace")
    return None if reply is None else ""
