"""A comparison as JSON. Fields may be added under one `schema` number, and none is ever removed."""

from typing import Any, Final

from loopwatch_processor.diff.changes import Change
from loopwatch_processor.diff.comparison import Comparison
from loopwatch_processor.diff.sides import Side
from loopwatch_processor.periods import rfc3339
from loopwatch_processor.rates import Share

SCHEMA: Final = 1


def json_diff(found: Comparison) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "baseline": _side(found.baseline),
        "candidate": _side(found.candidate),
        "comparisons": found.comparisons,
        "changes": [_change(change) | {"related": list(map(_change, change.related))} for change in found.changes],
        "notes": found.notes,
    }


def _side(side: Side) -> dict[str, Any]:
    times = {"since": _time(side.wanted.since), "until": _time(side.wanted.until)}
    return {"label": side.label, **times, "runs": side.total("run"), "steps": side.total("step")}


def _change(change: Change) -> dict[str, Any]:
    measure = change.measure
    return {
        "direction": change.direction,
        "summary": change.summary,
        **{name: value or None for name, value in measure.place._asdict().items()},
        "measure": measure.name,
        "value": measure.value or None,
        "baseline": _share(change.before),
        "candidate": _share(change.after),
        "effect": change.effect,
        "p_value": change.p_value,
        "began": _time(change.began),
        "first_trace_id": change.first_trace_id,
    }


def _share(share: Share) -> dict[str, Any]:
    return {"count": share.hits, "total": share.total, "rate": share.rate}


def _time(time: int | None) -> str | None:
    return None if time is None else rfc3339(time)
