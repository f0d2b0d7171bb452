"""OTLP protobuf: bare requests, and the length-prefixed stream of the Collector's file exporter."""

from collections.abc import Iterator

from google.protobuf.message import DecodeError

from loopwatch_processor.importers.files.sources import Problem
from loopwatch_processor.importers.files.streams import ByteStream
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.otlp.wire_format import LONGEST_VARINT, fields_of, read_varint
from loopwatch_proto.otlp_view_pb2 import Logs, OpaqueTraces, Traces

_RESOURCE_TAG = 0x0A
_FIRST_TAGS_IN_RESOURCE = (b"\x0a", b"\x12", b"\x1a")
_PREFIX_SIZE = 4
_MAX_FRAME_SIZE = 2**28  # beyond this it is not a length, and trusting it would load the rest of the file
_BATCH_BYTES = 1024 * 1024
_SKIPPED_AT_ONCE = 4096

# A record's tags, each a field number and a wire type, that only one of span, log record and metric has.
_SPAN_TAGS = {7 << 3 | 1, 8 << 3 | 1, 16 << 3 | 5}
_LOG_TAGS = {1 << 3 | 1, 2 << 3 | 0, 8 << 3 | 5, 11 << 3 | 1}
_FIRST_BYTES_TAG, _SECOND_BYTES_TAG = 1 << 3 | 2, 2 << 3 | 2


def is_request(head: bytes) -> bool:
    """Text can start with 0x0a too, a newline; but it has no 0x12, the tag of scopes and of attribute values."""
    if not head.startswith(b"\x0a") or b"\x12" not in head:
        return False
    size, start = read_varint(head, 1)
    return size == 0 or head.startswith(_FIRST_TAGS_IN_RESOURCE, start)


def is_framed(head: bytes) -> bool:
    head = head[_empty_frames(head) :]
    size = int.from_bytes(head[:_PREFIX_SIZE], "big")
    # A bare request starts with 0x0a, which as a length would be 160 MiB.
    return not head.startswith(b"\x0a") and size <= _MAX_FRAME_SIZE and is_request(head[_PREFIX_SIZE:])


def _empty_frames(data: bytes) -> int:
    """How many bytes the requests take that have a length of 0."""
    return (len(data) - len(data.lstrip(b"\0"))) // _PREFIX_SIZE * _PREFIX_SIZE


def read_requests(path: str, stream: ByteStream) -> Iterator[Batch | Problem]:
    """Read one resource at a time: each is a valid request, so a joined or cut file needs no special case."""
    pending, pending_kind = bytearray(), BatchKind.TRACES
    for item in _resources(path, stream):
        if isinstance(item, Problem):
            yield item
            continue
        if pending and (item.kind is not pending_kind or len(pending) >= _BATCH_BYTES):
            yield Batch(pending_kind, bytes(pending))
            pending.clear()
        pending += item.payload
        pending_kind = item.kind
    if pending:
        yield Batch(pending_kind, bytes(pending))


def read_frames(path: str, stream: ByteStream) -> Iterator[Batch | Problem]:
    while prefix := stream.peek(_PREFIX_SIZE):
        offset, size = stream.offset, int.from_bytes(prefix, "big")
        if prefix == bytes(_PREFIX_SIZE):
            stream.read(_empty_frames(stream.peek(_SKIPPED_AT_ONCE)))
            continue
        if size > _MAX_FRAME_SIZE:
            yield _lost_from(path, offset)
            return
        if not stream.admits(size):
            return
        frame = stream.read(_PREFIX_SIZE + size)
        if len(frame) < _PREFIX_SIZE + size:
            yield _cut_off(path, offset)
        else:
            yield from _checked(path, offset, frame[_PREFIX_SIZE:])


def _resources(path: str, stream: ByteStream) -> Iterator[Batch | Problem]:
    while header := stream.peek(1 + LONGEST_VARINT):
        offset = stream.offset
        size, start = read_varint(header, 1)
        if header[0] != _RESOURCE_TAG or size > _MAX_FRAME_SIZE:
            yield _lost_from(path, offset)
            return
        if not stream.admits(size):
            return
        field = stream.read(start + size)
        if len(field) < start + size:
            yield _cut_off(path, offset)
        else:
            yield from _checked(path, offset, field)


def _checked(path: str, offset: int, payload: bytes) -> Iterator[Batch | Problem]:
    try:
        kind = _kind(payload)
        if kind is not None:
            (Logs if kind is BatchKind.LOGS else Traces).FromString(payload)
    except DecodeError:
        yield Problem(path, None, f"the protobuf message at byte {offset} is damaged")
        return
    if kind is not None:
        yield Batch(kind, payload)


def _kind(payload: bytes) -> BatchKind | None:
    """All signals nest alike, so only a record's own fields tell them apart. None for metrics, or no records."""
    for resource in OpaqueTraces.FromString(payload).resource_spans:
        for scope in resource.scope_spans:
            for record in scope.spans:
                if (kind := _record_kind(record)) is not None:
                    return kind
    return None


def _record_kind(record: bytes) -> BatchKind | None:
    sizes = {tag: end - content for tag, _, content, end in fields_of(record)}
    has_span_ids = sizes.get(_FIRST_BYTES_TAG) == 16 and sizes.get(_SECOND_BYTES_TAG) == 8
    if has_span_ids or not _SPAN_TAGS.isdisjoint(sizes):
        return BatchKind.TRACES
    if _FIRST_BYTES_TAG not in sizes or not _LOG_TAGS.isdisjoint(sizes):
        return BatchKind.LOGS
    return None


def _cut_off(path: str, offset: int) -> Problem:
    return Problem(path, None, f"the protobuf message at byte {offset} is cut off")


def _lost_from(path: str, offset: int) -> Problem:
    return Problem(path, None, f"not OTLP protobuf from byte {offset} on; the rest of the file is lost")
