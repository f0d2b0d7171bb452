"""MLflow's traces, as `Trace.to_json` and `search_traces` give them, in the schemas of MLflow 2 and 3."""

from loopwatch_processor.importers.importer import Fields, Imported, Importer, first, folded, has, object_in, objects_in
from loopwatch_processor.importers.spans import json_value, or_loss
from loopwatch_processor.importers.tracers.flat import attributes_in, flat_span


class Mlflow(Importer):
    name = "MLflow trace"

    @staticmethod
    def claims(record: Fields) -> bool:
        if "info" in record and "spans" in object_in(record.get("data")):
            return True
        return _is_span(record) or ("spans" in record and (has(record, "requesttime") or has(record, "timestampms")))

    def read(self, record: Fields) -> Imported:
        about = folded(object_in(record.get("info")) or record)
        metadata = object_in(first(about, "tracemetadata", "requestmetadata"))
        spans = [record] if _is_span(record) else objects_in((object_in(record.get("data")) or record).get("spans"))
        for span in spans:
            fields = folded(span)
            attributes = {key: json_value(value) for key, value in attributes_in(fields.get("attributes")).items()}
            attributes.setdefault("session.id", metadata.get("mlflow.trace.session"))
            if type(trace_id := fields.get("traceid")) is str:
                fields["traceid"] = trace_id.rpartition("/")[2].removeprefix("tr-")
            yield or_loss("MLflow span", flat_span, fields, attributes)


def _is_span(record: Fields) -> bool:
    return type(attributes := record.get("attributes")) is dict and "mlflow.spanType" in attributes
