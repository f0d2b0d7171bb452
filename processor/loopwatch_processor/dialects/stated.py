"""What loopwatch, in the agent or in another processor, already wrote on a span. It is trusted."""

from collections.abc import Iterable

from loopwatch_core import attributes as ours
from loopwatch_core.results.reasons import as_code
from loopwatch_core.verdicts import Verdict
from loopwatch_core.vocabulary import DELIVERIES, OUTCOMES, REASONS, RESPONSES
from loopwatch_processor.dialects import values
from loopwatch_processor.dialects.layout import Layout
from loopwatch_processor.dialects.values import Attributes
from loopwatch_processor.record import Record
from loopwatch_proto import otlp_view_pb2 as view

_FINDING_EVENT = ours.FINDING_EVENT.encode()


def read_stated(record: Record, attributes: Attributes, layout: Layout, is_signal: bool) -> None:
    def field(key: str) -> str:
        return layout.label(attributes, key)

    if outcome := OUTCOMES.get(field(ours.OUTCOME)):
        silent = field(ours.SILENT).lower() == "true"
        record.verdict = Verdict(outcome, REASONS.get(field(ours.REASON)), silent, as_code(field(ours.ERROR_CODE)))
        record.trusted = outcome != "unverified" or record.resolves_itself  # other spans may still show more
    if ours.RESULT_SHAPE in layout.places:
        record.shape = values.text(attributes[layout.places[ours.RESULT_SHAPE]])[:2048]
    if ours.SIGNAL_COUNT in layout.places:
        record.signal_count = values.count(attributes[layout.places[ours.SIGNAL_COUNT]])
    if is_signal:
        record.role, record.name = "signal", field(ours.STEP) or "unknown"
        delivery = DELIVERIES.get(field(ours.DELIVERY), "unknown")
        record.stated_signal = delivery, RESPONSES.get(field(ours.RESPONSE), "unknown")


def stated_findings(events: Iterable[view.Event]) -> tuple[tuple[str, str], ...]:
    found = []
    for event in events:
        fields = event.attributes
        if event.name == _FINDING_EVENT and ours.FINDING_CODE in fields:
            message = values.text(fields[ours.FINDING_MESSAGE])[:1000] if ours.FINDING_MESSAGE in fields else ""
            found.append((values.label(fields[ours.FINDING_CODE])[:16], message))
    return tuple(found)
