"""Arize Phoenix: the spans of its REST API, and the rows of its client's data frames."""

from collections.abc import Iterator
from typing import Any, Final

from loopwatch_processor.importers.importer import Fields, Imported, Importer, folded, has, object_in, unpacked
from loopwatch_processor.importers.tracers.flat import flat_span

_PREFIX: Final = "attributes."
_KIND: Final = "openinference.span.kind"
# OpenInference sends these as JSON text, and Phoenix may have parsed them.
_WHOLE: Final = ("metadata", ".value", "parameters", ".arguments", ".json_schema", ".content", ".result", ".variables")
_LISTS: Final = ("_messages", ".documents", "llm.tools")


class Phoenix(Importer):
    name = "Phoenix span"

    @staticmethod
    def claims(record: Fields) -> bool:
        return has(record, "contextspanid") or has(record, "spankind", "context", "starttime")

    def read(self, record: Fields) -> Imported:
        for row in _rows(record):
            fields = folded(row)
            given = object_in(fields.get("attributes")) | {
                key.removeprefix(_PREFIX): unpacked(value) if key.endswith(_LISTS) else value
                for name, value in row.items()
                if value is not None and (key := name if name.startswith(_PREFIX) else name.lower()).startswith(_PREFIX)
            }
            attributes = {_KIND: fields.get("spankind"), **dict(_flattened("", given))}
            yield flat_span(fields, attributes)


def _rows(record: Fields) -> list[Fields]:
    """pandas writes a frame column by column, unless it is told otherwise, and its blanks may be NaN."""
    ids = record.get("context.span_id")
    if type(ids) is not dict:
        return [{key: None if value != value else value for key, value in record.items()}]
    return [{name: object_in(column).get(index) for name, column in record.items()} for index in ids]


def _flattened(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Phoenix nests the dotted keys that it is sent. This spells them out again."""
    if type(value) is dict and not key.endswith(_WHOLE):
        inside = value.items()
    elif type(value) is list and value and type(value[0]) is dict and not key.endswith(_WHOLE):
        inside = dict(enumerate(value)).items()
    else:
        if value is not None:
            yield key, value
        return
    for name, item in inside:
        yield from _flattened(f"{key}.{name}" if key else str(name), item)
