"""Brings the decoded data of an older checkpoint up to today's structs.

To rename or move a field of a struct that a checkpoint holds, add an entry for the next format to `_STEPS`. A step is
any function that changes one struct's fields in place. It is applied wherever that struct or a subclass stands, outer
structs first. A field that had its default is absent. List the fields of a `Record` under `Step`, since a tracker
holds records as steps.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, Final

from msgspec import inspect

from loopwatch_core.breakers.run import RunBreakers
from loopwatch_core.model.prompts import Prompt, ResultInPrompt
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome import ResultSummary
from loopwatch_core.signals.tracker import Tracker
from loopwatch_core.signals.trail import SignalTrail
from loopwatch_processor.pipeline.chains.checks import Checks

_Migration = Callable[[dict[str, Any]], None]


def _moved(**places: str) -> _Migration:
    """A step that moves each field to its new name, or to `group.name` in a nested struct."""

    def move(fields: dict[str, Any]) -> None:
        for old in places.keys() & fields.keys():
            group, _, name = places[old].rpartition(".")
            (fields.setdefault(group, {}) if group else fields)[name] = fields.pop(old)

    return move


def _regroup_step(fields: dict[str, Any]) -> None:
    if caught := fields.pop("caught", ""):
        fields["cause"] = {"text": f"catching {caught}"}
    _moved(
        lane="invocation",
        delegator_lane="delegator_invocation",
        probe="is_plain_code",
        stated_signal="reported.signal",
        told_by="reported.told_by",
        withheld="reported.withheld",
        follow_up="reported.follow_up",
        breaker_probe="breaker.lease",
        breaker_trip="breaker.trip",
        breaker_level="breaker.level",
        breaker_mode="breaker.mode",
        twins="merged.span_ids",
        has_sibling_twin="merged.has_sibling",
        raised_inside="merged.gave_exception",
    )(fields)


def _split_trail(fields: dict[str, Any]) -> None:
    # Before delivery, which is the only time that `handed_off` is read, only a handoff had set `escalated`.
    fields["handed_off"] = fields["escalated"] and fields["delivery"] is None
    fields["invocation"] = fields.pop("lane")
    responses = ("recovered", "repeated", "escalated", "continued", "answered", "admitted")
    fields["response"] = {name: fields.pop(name) for name in responses}


def _list_gaps(fields: dict[str, Any]) -> None:
    fields["answers"] = {run: {"gaps": [gap], "has_acted": True} for run, gap in fields.pop("gaps", {}).items()}


# By the format that they lead to. Format 1 is that of 0.1.0.
_STEPS: Final[dict[int, dict[type, _Migration]]] = {
    2: {
        Step: _regroup_step,
        ResultSummary: _moved(sign="content_verdict"),
        Prompt: _moved(echoes="results", all_echoes="has_all_results"),
        ResultInPrompt: _moved(reading="summary"),
        Tracker: _moved(watches="trails", unechoed="unshown", probed="plain_code_agents"),
        SignalTrail: _split_trail,
        Checks: _list_gaps,
        RunBreakers: _moved(lanes="invocations"),
    },
}

FORMAT: Final = max(_STEPS)

_type_info = cache(inspect.type_info)


def migrate(data: Any, struct: type, saved_format: int) -> None:
    """Changes in place the plain data that an older format holds for a struct."""
    _migrate(data, _type_info(struct), [steps for to, steps in sorted(_STEPS.items()) if to > saved_format])


def _migrate(data: Any, kind: inspect.Type, formats: list[dict[type, _Migration]]) -> None:
    if isinstance(kind, inspect.UnionType):
        for member in kind.types:
            _migrate(data, member, formats)
    elif isinstance(kind, inspect.StructType) and isinstance(data, dict):
        for step in (steps[cls] for steps in formats for cls in reversed(kind.cls.__mro__) if cls in steps):
            step(data)
        for field in kind.fields:
            if field.encode_name in data:
                _migrate(data[field.encode_name], field.type, formats)
    elif isinstance(kind, inspect.DictType) and isinstance(data, dict):
        for value in data.values():
            _migrate(value, kind.value_type, formats)
    elif isinstance(kind, inspect.CollectionType) and isinstance(data, list):
        for item in data:
            _migrate(item, kind.item_type, formats)
