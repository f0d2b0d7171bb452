"""`loopwatch.policy`: a prompt or a setting whose version the processor decides."""

import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Final, TypeVar

from loopwatch._faults import guarded, warn_once
from loopwatch._lifecycle import start_runtime
from loopwatch._runtime import Operation, remote
from loopwatch._runtime import session as sessions
from loopwatch._runtime.runs import policy_versions, spans
from loopwatch._runtime.runs.policy_versions import PolicyVersions, Version
from loopwatch._runtime.steps.operation import current
from loopwatch_core.shared import policies

if TYPE_CHECKING:
    from loopwatch_proto import control_pb2 as pb

T = TypeVar("T")

_DEFAULT: Final = Version(policies.DEFAULT)
_KINDS: Final[tuple[Any, ...]] = bool, (int, float), str, Mapping, (list, tuple)
_UNFIT: Final = object()


def policy(name: str, default: T, *, conversation: str | None = None) -> T:
    """The version that is in force for this conversation, or `default` where there is none.

    Inside a run the conversation is known. Before one, name it, or a canary cannot reach it.
    """
    found = _read(name, default, conversation)
    return default if found is None else found[0]


@guarded
def _read(name: str, default: T, conversation: object) -> tuple[T] | None:
    if not (isinstance(name, str) and policies.NAME.fullmatch(name)):
        warn_once("a policy's name has 1 to 64 letters, digits, _ . - or /; one that has not gets its default")
        return None
    if (session := sessions.active() if start_runtime() else None) is None:
        return None
    named = "" if conversation is None else spans.as_conversation(conversation)
    operation = current()
    if operation is not None and operation.run.is_open:
        version = _in_run(operation, name, default, named)
    else:
        version = _before_run(session, name, default, named)
    value = _value_of(version, default)
    return None if value is _UNFIT else (value,)


def _in_run(operation: Operation, name: str, default: object, named: str) -> Version:
    run = operation.run
    with run.lock:
        used = run.policy_versions = run.policy_versions or PolicyVersions()
    if (version := used.held.get(name)) is None:
        used.conversation = used.conversation or named or _conversation_around(operation)
        unit = named or used.conversation or f"{remote.span_context(operation.span).trace_id:032x}"
        chosen = _choose(_heard(run.session, name, run.writer.resource), unit, default)
        version = used.held.setdefault(name, chosen)  # of parallel steps, the first decides
        with run.lock:
            used.add(name, version.number)
    return version


def _conversation_around(operation: Operation) -> str:
    """The outermost, since a sub-agent may have a thread of its own."""
    outer = _conversation_around(operation.parent) if operation.parent is not None else ""
    return outer or operation.conversation


def _before_run(session: sessions.Session, name: str, default: object, named: str) -> Version:
    origin = remote.current()
    conversation = named or (origin.conversation if origin is not None else "")
    heard = _heard(session, name, session.router.for_new_run().resource) if session.fleet is not None else None
    if heard is not None and heard.share and not conversation:
        warn_once(f"the canary of {name} is left out where it is read outside a run; pass conversation= there")
    version = _choose(heard, conversation, default)
    policy_versions.keep_for_next_run(name, version, conversation)
    return version


def _heard(session: sessions.Session, name: str, resource: object) -> "pb.Policy | None":
    if session.fleet is None:
        return None
    items, service = session.fleet.read("policies", resource)
    if items is None:
        warn_once("no policies have come from the processor; until they do, each has its default")
    ours = (item for item in items or () if item.name == name)
    return next((item for item in ours if (item.service.name, item.service.environment) == service), None)


def _choose(heard: "pb.Policy | None", unit: str, default: object) -> Version:
    if heard is None:
        return _DEFAULT
    for offered in _in_order(heard, unit):
        version = Version(offered.number, offered.value, offered.is_json)
        if _value_of(version, default) is not _UNFIT:
            return version
        what = policies.label(heard.name, version.number)
        warn_once(f"{what} is left out: its value is not of the same kind as the default, a {type(default).__name__}")
    return _DEFAULT


def _in_order(heard: "pb.Policy", unit: str) -> "Iterator[pb.PolicyVersion]":
    if unit and policies.gets_canary(heard.salt, unit, heard.share):
        yield heard.canary
    yield heard.current


def _value_of(version: Version, default: object) -> Any:
    """Made anew for each read, so that a caller who changes it changes nothing for others."""
    if version.number == policies.DEFAULT:
        return default
    if not version.is_json and (default is None or isinstance(default, str)):
        return version.value
    try:
        value = json.loads(version.value)
    except ValueError:  # the caller warns
        return _UNFIT
    if default is not None and (_kind_of(value) is None or _kind_of(value) != _kind_of(default)):
        return _UNFIT
    if type(default) is int and value == int(value):
        return int(value)
    return tuple(value) if isinstance(default, tuple) else float(value) if isinstance(default, float) else value


def _kind_of(value: object) -> object:
    return next((kind for kind in _KINDS if isinstance(value, kind)), None)
