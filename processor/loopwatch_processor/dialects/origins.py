"""Which service a span or a log record comes from."""

import logging
from functools import lru_cache

from google.protobuf.message import DecodeError
from msgspec.structs import replace

from loopwatch_core.steps import Origin
from loopwatch_core.vocabulary import UNKNOWN
from loopwatch_processor.dialects import values
from loopwatch_proto import otlp_view_pb2 as view

log = logging.getLogger(__name__)

_MAX_CACHED_RESOURCE = 8192


def origin_of(resource: bytes, scope: bytes) -> Origin:
    return (
        _cached_origin(resource, scope)
        if len(resource) + len(scope) <= _MAX_CACHED_RESOURCE
        else _origin(resource, scope)
    )


def _origin(resource: bytes, scope: bytes) -> Origin:
    try:
        attributes = view.Resource.FromString(resource).attributes
    except DecodeError as error:
        log.warning("a resource is not valid protobuf, so its spans count under an unknown service: %s", error)
        return Origin(scope=values.span_name(scope))

    def first(*keys: str) -> str:
        return next((values.label(attributes[key]) for key in keys if key in attributes), "") or UNKNOWN

    environment = first("deployment.environment.name", "deployment.environment", "langfuse.environment")
    return Origin(first("service.name"), environment, first("service.version"), values.span_name(scope))


_cached_origin = lru_cache(maxsize=1024)(_origin)


@lru_cache(maxsize=1024)
def with_version(origin: Origin, version: str) -> Origin:
    return replace(origin, version=version)


@lru_cache(maxsize=1024)
def with_policy(origin: Origin, policy: str) -> Origin:
    return replace(origin, policy=policy)
