"""A chain's summary: its steps' names, times and verdicts, and none of their content.

It is stored as MessagePack arrays. A field may be added at the end, with a default; none may move.
"""

from collections.abc import Iterable
from typing import Final

import msgspec
from msgspec import Struct

from loopwatch_core.text.fingerprints import signal_id
from loopwatch_processor.pipeline.record import Record
from loopwatch_processor.store.rows import StoredStep

MAX_STEPS: Final = 500  # in one part
_NEIGHBOURS: Final = 5


class _Step(Struct, array_like=True, gc=False):
    span_id: bytes
    kind: str
    name: str
    agent: str
    invocation: bytes
    start: int
    end: int
    outcome: str
    reason: str | None
    silent: bool
    code: str | None
    call_id: str
    inferred: bool
    outer: bytes
    delegator: str
    delegator_invocation: bytes


class ChainSummary(Struct, array_like=True):
    service: str
    environment: str
    version: str
    policy: str
    conversation: str
    state: str
    left_out: int
    steps: list[_Step]


_encode: Final = msgspec.msgpack.Encoder().encode
decode: Final = msgspec.msgpack.Decoder(ChainSummary).decode


def encode(steps: list[Record], eventful: list[Record], state: str) -> bytes:
    """`eventful` are the steps with a failure, a signal or a finding, which may have been judged before the others."""
    kept = steps if len(steps) <= MAX_STEPS else _around(steps, eventful)
    left_out = len(steps) - len(kept)
    listed = set(map(id, kept))
    kept = kept + [step for step in eventful if id(step) not in listed]
    first = eventful[0]
    origin = first.origin
    about = origin.service, origin.environment, origin.version, origin.policy, first.conversation
    return _encode((*about, state, left_out, [_summarised(step) for step in kept]))


def _summarised(step: Record) -> _Step:
    verdict = step.verdict
    return _Step(
        step.span_id,
        step.kind,
        step.name,
        step.agent,
        step.invocation,
        step.start,
        step.end,
        verdict.outcome,
        verdict.reason,
        verdict.silent,
        verdict.code,
        step.call_id,
        step.inferred,
        step.outer,
        step.delegator,
        step.delegator_invocation,
    )


def _around(steps: list[Record], eventful: list[Record]) -> list[Record]:
    wanted = set(map(id, eventful))
    places = {at for at, step in enumerate(steps) if step.kind == "agent" and not step.node}
    for at, step in enumerate(steps):
        if id(step) in wanted and len(places) < MAX_STEPS:
            places.update(range(max(0, at - _NEIGHBOURS), min(len(steps), at + _NEIGHBOURS + 1)))
    return [steps[at] for at in sorted(places)[:MAX_STEPS]]


def merged_steps(parts: Iterable[ChainSummary]) -> list[StoredStep]:
    """A later part knows more of a step, unless it has only a signal's span to stand in for it."""
    steps: dict[str, StoredStep] = {}
    for part in parts:
        for step in map(_stored, part.steps):
            if step.step_id not in steps or step.invocation or not steps[step.step_id].invocation:
                steps[step.step_id] = step
    return sorted(steps.values(), key=lambda step: (step.start, step.kind != "agent", step.end))


def _stored(step: _Step) -> StoredStep:
    step_id = signal_id(step.span_id, step.call_id) if step.inferred else step.span_id
    names = step_id.hex(), step.span_id.hex(), step.kind, step.name, step.agent, step.invocation.hex()
    verdict = step.outcome, step.reason or "", step.silent, step.code or ""
    place = step.inferred, step.outer.hex(), step.delegator, step.delegator_invocation.hex()
    return StoredStep(*names, step.start, step.end, *verdict, *place)
