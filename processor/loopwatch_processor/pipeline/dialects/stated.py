"""What loopwatch, in the agent or in another processor, already wrote on a span. It is trusted."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from loopwatch_core import attributes as ours
from loopwatch_core.breakers.invocation import Cause
from loopwatch_core.lexicon.rules import RULE_ID
from loopwatch_core.outcome.reasons import as_code
from loopwatch_core.outcome.verdicts import OK, Verdict
from loopwatch_core.text.excerpts import clip
from loopwatch_core.vocabulary import DELIVERIES, OUTCOMES, REASONS, RESPONSES, UNKNOWN, Response
from loopwatch_processor.pipeline.dialects import values
from loopwatch_processor.pipeline.dialects.layout import Layout
from loopwatch_processor.pipeline.dialects.values import Attributes
from loopwatch_processor.pipeline.record import BreakerMarks, Record, Reported
from loopwatch_proto import otlp_view_pb2 as view

_FINDING_EVENT = ours.FINDING_EVENT.encode()
_BREAKERS = ours.BREAKER_KEY, ours.BREAKER_PROBE, ours.BREAKER_MODE
_SPAN_ID = re.compile(r"[0-9a-fA-F]{16}")
_SIZE = re.compile(r"(?<!\S)(\S{1,200}):(\d{1,15})(?!\S)")
_LONGEST_PROFILE = 16_384
_WITHHELD = 8192  # characters at each end; the store masks it and then cuts it further


class Stated(Struct, frozen=True, gc=False):
    """What recurs from span to span."""

    verdict: Verdict | None
    shape: str
    signal_count: int | None
    policy: str


def read_recurring(attributes: Attributes, layout: Layout) -> Stated:
    """It may read only the keys in `layout.RECURRING`."""
    field, places = partial(layout.label, attributes), layout.places
    verdict = None
    if outcome := OUTCOMES.get(field(ours.OUTCOME)):
        silent = field(ours.SILENT).lower() == "true"
        rule = field(ours.RULE) if RULE_ID.fullmatch(field(ours.RULE)) else ""
        verdict = Verdict(outcome, REASONS.get(field(ours.REASON)), silent, as_code(field(ours.ERROR_CODE)), rule)
    return Stated(
        OK if verdict == OK else verdict,  # the short cuts know it by identity
        values.text(attributes[places[ours.RESULT_SHAPE]])[:2048] if ours.RESULT_SHAPE in places else "",
        values.count(attributes[places[ours.SIGNAL_COUNT]]) if ours.SIGNAL_COUNT in places else None,
        field(ours.POLICY_VERSION),
    )


def read_stated(record: Record, attributes: Attributes, layout: Layout, is_signal: bool) -> None:
    """The rest, which few spans have."""
    field = partial(layout.label, attributes)
    if ours.GUARDRAIL_RULE in layout.places:
        record.blocked_by = field(ours.GUARDRAIL_RULE)
    if not layout.places.keys().isdisjoint(_BREAKERS):
        _read_breaker(record, field)
    if ours.MEMORY_SCOPE in layout.places or ours.MEMORY_SOURCE in layout.places:
        record.memory_source, record.memory_scope = field(ours.MEMORY_SOURCE), field(ours.MEMORY_SCOPE).lower()
    signal, withheld = None, ""
    if is_signal:
        record.role, record.name = "signal", field(ours.STEP) or "unknown"
        delivery = DELIVERIES.get(field(ours.DELIVERY), "unknown")
        response = RESPONSES.get(field(ours.RESPONSE), "unknown")
        signal = delivery, response, _span_id(field(ours.CONSUMER)), field(ours.HEARD_BY)
    if ours.QUARANTINE_CONTENT in layout.places:
        withheld = clip(values.text(attributes[layout.places[ours.QUARANTINE_CONTENT]]), _WITHHELD, _WITHHELD)
    record.reported = Reported(
        signal, _span_id(field(ours.SIGNAL_ID)), withheld, field(ours.FOLLOW_UP), _reports(attributes, layout)
    )
    if ours.RESULT_PROFILE in layout.places:
        profile = values.text(attributes[layout.places[ours.RESULT_PROFILE]])[:_LONGEST_PROFILE]
        keys = ours.ARGUMENTS_FINGERPRINT, ours.RESULT_FINGERPRINT
        given, returned = (values.text(attributes[layout.places[k]])[:64] if k in layout.places else "" for k in keys)
        record.reported = replace(record.reported, profile=profile, fingerprints=(given, returned))
    elif ours.PROMPT_SIZES in layout.places:
        sizes = _SIZE.findall(values.text(attributes[layout.places[ours.PROMPT_SIZES]])[:_LONGEST_PROFILE])
        record.reported = replace(record.reported, shown=tuple((call_id, int(size)) for call_id, size in sizes))


def _reports(attributes: Attributes, layout: Layout) -> tuple[tuple[bytes, Response], ...]:
    if ours.REPORTS not in layout.places:
        return ()
    pairs = (pair.partition("=") for pair in values.text(attributes[layout.places[ours.REPORTS]])[:2048].split(","))
    return tuple((_span_id(call), RESPONSES.get(response, "unknown")) for call, _, response in pairs)


def _read_breaker(record: Record, field: Callable[[str], str]) -> None:
    record.breaker_key = field(ours.BREAKER_KEY)
    record.breaker = BreakerMarks(
        lease=field(ours.BREAKER_PROBE),
        trip=_one_of(get_args(Cause), field(ours.BREAKER_TRIP)),
        level=_one_of(("run", "fleet"), field(ours.BREAKER_LEVEL)),
        mode=_one_of(("observe", "enforce"), field(ours.BREAKER_MODE)),
    )


def _one_of(words: tuple[str, ...], word: str) -> str:
    """These become labels that have no cap."""
    return word if word in words or not word else UNKNOWN


def _span_id(text: str) -> bytes:
    return bytes.fromhex(text) if _SPAN_ID.fullmatch(text) else b""


def stated_findings(events: Iterable[view.Event]) -> tuple[tuple[str, str], ...]:
    found = []
    for event in events:
        fields = event.attributes
        if event.name == _FINDING_EVENT and ours.FINDING_CODE in fields:
            message = values.text(fields[ours.FINDING_MESSAGE])[:1000] if ours.FINDING_MESSAGE in fields else ""
            found.append((values.label(fields[ours.FINDING_CODE])[:16], message))
    return tuple(found)
