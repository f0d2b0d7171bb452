"""OTLP requests as JSON, also as Tempo and Jaeger's v3 API wrap them."""

from loopwatch_processor.importers.importer import Fields, Imported, Importer
from loopwatch_processor.importers.spans import Loss
from loopwatch_processor.otlp.json.request import convert, kinds_in
from loopwatch_processor.otlp.json.syntax import InvalidJson

_OTHER_SIGNALS = {"resourceMetrics", "resource_metrics", "resourceProfiles", "resource_profiles"}
_RESOURCE_KEYS = {"resource", "scopeSpans", "instrumentationLibrarySpans"}


class Otlp(Importer):
    name = "OTLP request"

    @staticmethod
    def claims(record: Fields) -> bool:
        if (batches := record.get("batches")) is not None:
            # An everyday word, so other JSON has it too.
            return isinstance(batches, list) and any(
                isinstance(batch, dict) and not _RESOURCE_KEYS.isdisjoint(batch) for batch in batches
            )
        return bool(kinds_in(record))

    def read(self, record: Fields) -> Imported:
        for kind in kinds_in(record):
            try:
                decoded = convert(record, kind)
            except InvalidJson as error:
                yield Loss(str(error))
                continue
            yield decoded.batch
            if decoded.rejected:
                yield Loss(decoded.message, decoded.rejected)


def has_nothing_to_analyse(record: Fields) -> bool:
    """The Collector writes empty requests and metrics into the same file as spans."""
    return not record or not _OTHER_SIGNALS.isdisjoint(record)
