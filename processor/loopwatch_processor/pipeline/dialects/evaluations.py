"""`gen_ai.evaluation.result` events: as log records, as events of a span, or as a span of that name."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Final

from msgspec.structs import replace

from loopwatch_core import attributes as names
from loopwatch_core.model.steps import Origin
from loopwatch_core.text.fingerprints import digest
from loopwatch_core.text.names import masked_name, safe_label
from loopwatch_core.vocabulary import UNKNOWN
from loopwatch_processor.common.evaluations import ERROR, SOURCES
from loopwatch_processor.pipeline.dialects import values
from loopwatch_processor.pipeline.dialects.origins import origin_of
from loopwatch_processor.pipeline.dialects.shapes import SpanShape
from loopwatch_processor.pipeline.dialects.values import Attributes
from loopwatch_processor.pipeline.record import Evaluation, Record
from loopwatch_proto import otlp_view_pb2 as view

_EVENT: Final = "gen_ai.evaluation.result"
_ENCODED_EVENT: Final = _EVENT.encode()

Field = Callable[[str], str]  # an attribute's value by its key, or ""


def read_evaluations(logs: view.Logs) -> Iterator[Evaluation]:
    for resource_logs in logs.resource_logs:
        origin = origin_of(resource_logs.resource)
        for scope_logs in resource_logs.scope_logs:
            for record in scope_logs.log_records:
                field = partial(_field, record.attributes)
                # Before the field existed, the name was an attribute.
                if _EVENT in (values.span_name(record.event_name), field("event.name")):
                    time = record.time_unix_nano or record.observed_time_unix_nano
                    yield _evaluation(field, _id(record.trace_id, 16), _id(record.span_id, 8), origin, time)


def span_evaluations(
    trace_id: bytes, span: Record, span_shape: SpanShape, attributes: Attributes, events: Sequence[view.Event]
) -> tuple[Evaluation, ...]:
    """Not the score in a step's own attributes, which counts when the step is judged."""
    own = partial(span_shape.layout.label, attributes)
    fields: list[Field] = [partial(_field, event.attributes) for event in events if event.name == _ENCODED_EVENT]
    if span.role != "plain" and span.evaluation is not None:
        fields = [field for field in fields if score_of(field) != span.evaluation]
    elif span_shape.name == _ENCODED_EVENT and not fields:
        fields = [own]
    if not fields:
        return ()
    origin = _stamped(replace(span.origin, scope=""), own)
    # The place keeps two equal events apart, and is the same when the span comes again.
    return tuple(
        _evaluation(field, trace_id, span.span_id, origin, span.end + place, span.conversation, own(names.CASE))
        for place, field in enumerate(fields)
    )


def score_of(field: Field) -> tuple[str, str, float | None]:
    """An evaluation's name, label and score, from the attributes of a log record or a span."""
    score = values.json_data(field("gen_ai.evaluation.score.value") or "null")
    number = float(score) if isinstance(score, (int, float)) and math.isfinite(score) else None
    name, label = field("gen_ai.evaluation.name"), field("gen_ai.evaluation.score.label")
    return masked_name(name) or UNKNOWN, safe_label(label), number


def _evaluation(
    field: Field, trace_id: bytes, span_id: bytes, origin: Origin, time: int, conversation: str = "", case: str = ""
) -> Evaluation:
    name, label, score = score_of(field)
    if field("error.type"):  # the evaluator failed, so a score that it left behind says nothing of the agent
        label, score = ERROR, None
    if not span_id and (response := field("gen_ai.response.id")):
        span_id = digest(response).to_bytes(8, "big")  # or equal scores of two responses would be taken for one
    return Evaluation(
        trace_id,
        span_id,
        _stamped(origin, field),
        name,
        label,
        score,
        time,
        source=SOURCES.get(
            field(names.EVALUATION_SOURCE).strip().lower().replace("behavior", "behaviour"), "evaluator"
        ),
        conversation=field("gen_ai.conversation.id") or field("session.id") or conversation,
        case=field(names.CASE) or case,
        run=field(names.CASE_RUN),
        golden=field(names.CASE_GOLDEN).lower() in ("true", "1"),
        difficulty=field(names.CASE_DIFFICULTY).lower(),
    )


def _stamped(origin: Origin, field: Field) -> Origin:
    version, policy = field("gen_ai.agent.version"), field(names.POLICY_VERSION)
    return replace(origin, version=version or origin.version, policy=policy or origin.policy)


def _id(given: bytes, size: int) -> bytes:
    """Outside a span, some SDKs send zeros."""
    return given if len(given) == size and any(given) else b""


def _field(attributes: Mapping[str, bytes], key: str) -> str:
    return values.label_under(key, attributes[key]) if key in attributes else ""
