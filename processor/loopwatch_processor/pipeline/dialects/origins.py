"""Which service a span or a log record comes from."""

import logging
from functools import lru_cache

from google.protobuf.message import DecodeError
from msgspec.structs import replace

from loopwatch_core.model.steps import Origin
from loopwatch_core.vocabulary import UNKNOWN
from loopwatch_processor.pipeline.dialects import values
from loopwatch_proto import otlp_view_pb2 as view

log = logging.getLogger(__name__)

_LONGEST_CACHED = 8192


def origin_of(resource: bytes) -> Origin:
    return (_cached_origin if len(resource) <= _LONGEST_CACHED else _origin)(resource)


def within_scope(origin: Origin, scope: bytes) -> Origin:
    return (_cached_scoped if len(scope) <= _LONGEST_CACHED else _scoped)(origin, scope)


def resource_label(resource: bytes, key: str) -> str:
    try:
        attributes = view.Resource.FromString(resource).attributes
    except DecodeError as error:
        log.debug("a resource is not valid protobuf, so it has no %s: %s", key, error)
        return ""
    return values.label(attributes[key]) if key in attributes else ""


def _origin(resource: bytes) -> Origin:
    try:
        attributes = view.Resource.FromString(resource).attributes
    except DecodeError as error:
        log.warning("a resource is not valid protobuf, so its spans count under an unknown service: %s", error)
        return Origin()

    def first(*keys: str) -> str:
        return next((values.label(attributes[key]) for key in keys if key in attributes), "") or UNKNOWN

    environment = first("deployment.environment.name", "deployment.environment", "langfuse.environment")
    return Origin(first("service.name"), environment, first("service.version", "langfuse.release"))


def _scoped(origin: Origin, scope: bytes) -> Origin:
    try:
        return replace(origin, scope=values.span_name(view.Scope.FromString(scope).name))
    except DecodeError as error:
        log.debug("a scope is not valid protobuf, so its spans are read without it: %s", error)
        return origin


_cached_origin = lru_cache(maxsize=1024)(_origin)
_cached_scoped = lru_cache(maxsize=1024)(_scoped)


@lru_cache(maxsize=1024)
def with_version(origin: Origin, version: str) -> Origin:
    return replace(origin, version=version)


@lru_cache(maxsize=1024)
def with_policy(origin: Origin, policy: str) -> Origin:
    return replace(origin, policy=policy)
