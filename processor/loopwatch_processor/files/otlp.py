"""OTLP/JSON requests, also as Tempo and Jaeger's v3 API wrap them."""

from collections.abc import Iterator
from typing import Any

from loopwatch_processor.batch import Batch
from loopwatch_processor.files.spans import Loss
from loopwatch_processor.otlp_json.request import convert, kinds_in
from loopwatch_processor.otlp_json.syntax import InvalidJson

_WRAPPERS = ("trace", "result")
_OTHER_SIGNALS = {"resourceMetrics", "resource_metrics", "resourceProfiles", "resource_profiles"}
_RESOURCE_KEYS = {"resource", "scopeSpans", "instrumentationLibrarySpans"}


def is_request(document: dict[str, Any]) -> bool:
    request = _unwrap(document)
    if (batches := request.get("batches")) is not None:
        # An everyday word, so other JSON has it too.
        return isinstance(batches, list) and any(
            isinstance(batch, dict) and not _RESOURCE_KEYS.isdisjoint(batch) for batch in batches
        )
    return bool(kinds_in(request))


def has_nothing_to_analyse(document: dict[str, Any]) -> bool:
    """The Collector writes empty requests and metrics into the same file as spans."""
    return not document or not _OTHER_SIGNALS.isdisjoint(document)


def read(document: dict[str, Any]) -> Iterator[Batch | Loss]:
    request = _unwrap(document)
    for kind in kinds_in(request):
        try:
            decoded = convert(request, kind)
        except InvalidJson as error:
            yield Loss(str(error))
            continue
        yield decoded.batch
        if decoded.rejected:
            yield Loss(decoded.message, decoded.rejected)


def _unwrap(document: dict[str, Any]) -> dict[str, Any]:
    for key in _WRAPPERS:
        if isinstance(inner := document.get(key), dict) and kinds_in(inner):
            return inner
    return document
