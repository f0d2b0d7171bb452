"""Puts all that a process sends during a drill in the drill's environment."""

from functools import lru_cache, wraps
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Final

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Span as SdkSpan

from loopwatch._export import otlp
from loopwatch._export.destination import Destination
from loopwatch._export.direct import DirectWriter, Item
from loopwatch._export.router import SpanRouter
from loopwatch._export.span import SpanWriter
from loopwatch._faults import guarded
from loopwatch._injection.link import Link
from loopwatch._runtime.patching.patches import Patches
from loopwatch._runtime.patching.wrappers import Function
from loopwatch_core.config import Settings
from loopwatch_core.shared.drill import Exported
from loopwatch_core.vocabulary import DRILL

_ENVIRONMENT: Final = "deployment.environment.name"
_OTHER_NAMES: Final = ("deployment.environment", "langfuse.environment")


class DrillRouter(SpanRouter):
    """Our own spans go to the drill and nowhere else, whatever the settings say."""

    def __init__(self, link: Link, settings: Settings) -> None:
        super().__init__(None, settings)
        self._link = link

    def destination(self) -> Destination:
        return Destination("processor", "the drill")

    def for_new_run(self) -> SpanWriter:
        holders = trace.get_tracer_provider(), trace.get_current_span()
        resources = (getattr(holder, "resource", None) for holder in holders)
        resource = next((each for each in resources if isinstance(each, Resource)), None)
        return DirectWriter(self._send, _marked(resource or otlp.resource_of_environment()))

    def _send(self, item: Item) -> None:
        self._link.tell(Exported(otlp.encode([item])))


@guarded
def mark_the_apps_telemetry(patches: Patches) -> None:
    """Other instrumentors see the fault too, and what they send may well reach a processor."""
    patches.replace(SdkSpan, "end", _marking_end)
    package = "logs" if find_spec("opentelemetry.sdk.logs") else "_logs"
    patches.replace(import_module(f"opentelemetry.sdk.{package}._internal").Logger, "emit", _marking_emit)


def _marking_end(end: Function) -> Function:
    @wraps(end)
    def marking(span: Any, /, *args: Any, **kwargs: Any) -> Any:
        _mark(span, "_resource")
        return end(span, *args, **kwargs)

    return marking


def _marking_emit(emit: Function) -> Function:
    @wraps(emit)
    def marking(logger: Any, /, *args: Any, **kwargs: Any) -> Any:
        """By the SDK's version, the resource is the record's or the logger's. The logger outlives the drill."""
        for record in (*args[:1], kwargs.get("record")):
            _mark(record, "resource")
        copy = object.__new__(type(logger))
        vars(copy).update(vars(logger))
        _mark(copy, "_resource")
        return emit(copy, *args, **kwargs)

    return marking


@guarded
def _mark(holder: object, attribute: str) -> None:
    if isinstance(resource := getattr(holder, attribute, None), Resource):
        setattr(holder, attribute, _marked(resource))


@lru_cache(maxsize=16)
def _marked(resource: Resource) -> Resource:
    names = (_ENVIRONMENT, *(name for name in _OTHER_NAMES if name in resource.attributes))
    return Resource({**resource.attributes, **dict.fromkeys(names, DRILL)}, resource.schema_url)
