"""Counts and halves batches without decoding their spans. Log requests have the same outline on the wire."""

from loopwatch_proto.otlp_view_pb2 import OpaqueTraces


def count_items(request: OpaqueTraces) -> int:
    return sum(len(scope.spans) for resource in request.resource_spans for scope in resource.scope_spans)


def halves(request: OpaqueTraces) -> tuple[OpaqueTraces, OpaqueTraces]:
    count = count_items(request)
    return _part(request, 0, count // 2), _part(request, count // 2, count)


def _part(request: OpaqueTraces, start: int, stop: int) -> OpaqueTraces:
    part = OpaqueTraces.FromString(request.SerializeToString())
    offset = 0
    for resource in part.resource_spans:
        for scope in resource.scope_spans:
            size = len(scope.spans)
            del scope.spans[max(0, stop - offset) :]
            del scope.spans[: max(0, start - offset)]
            offset += size
        for index in reversed(range(len(resource.scope_spans))):
            if not resource.scope_spans[index].spans:
                del resource.scope_spans[index]
    for index in reversed(range(len(part.resource_spans))):
        if not part.resource_spans[index].scope_spans:
            del part.resource_spans[index]
    return part
