"""A comparison as text and as JSON. In the JSON, fields may be added under one `schema` number, and none is removed."""

from typing import Any, Final

from loopwatch_processor.common import periods
from loopwatch_processor.common.periods import rfc3339
from loopwatch_processor.common.terminal import plain, table
from loopwatch_processor.common.wording import p_text, percent, service_name
from loopwatch_processor.compare.by_labels import Place
from loopwatch_processor.compare.changes import Change
from loopwatch_processor.compare.comparison import Comparison
from loopwatch_processor.compare.rates import Share
from loopwatch_processor.compare.sources import Side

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


_HEADINGS: Final = {"worse": "Worse", "changed": "Changed", "better": "Better"}
_SHOWN: Final = 10  # under each heading
_RELATED_SHOWN: Final = 4
_NAME: Final = 40


def text_diff(found: Comparison) -> str:
    sides = (("Baseline", found.baseline), ("Candidate", found.candidate))
    rows = [
        (name, plain(side.label, 80), f"{side.total('run'):,} runs", f"{side.total('step'):,} steps")
        for name, side in sides
    ]
    sections = [table(rows, "<<>>")]
    is_fleet = len(found.candidate.scopes) > 1
    for direction, heading in _HEADINGS.items():
        ranked = [(rank, each) for rank, each in enumerate(found.changes, 1) if each.direction == direction]
        entries = [_entry(rank, change, is_fleet) for rank, change in ranked[:_SHOWN]]
        if entries:
            sections += [[heading, *entries[0]], *entries[1:]]
        if len(ranked) > _SHOWN:
            sections.append([f"    and {len(ranked) - _SHOWN} more; `--format json` lists them all"])
    if found.changes:
        verdict = f"Each p is corrected for {found.comparisons:,} comparison(s), and for calls that share a run."
    elif found.comparisons:
        verdict = f"No significant change, in {found.comparisons:,} comparison(s)."
    else:
        verdict = "No significant change: no rate has enough data to show one."
    sections.append([verdict, *map(plain, found.notes)])
    return "\n\n".join(map("\n".join, sections)) + "\n"


def _entry(rank: int, change: Change, is_fleet: bool) -> list[str]:
    place = change.measure.place
    service = f"  [{plain(service_name(place.service, place.environment), _NAME)}]" if is_fleet else ""
    counts = f"{_counts(change.before)} -> {_counts(change.after)} {change.unit.rpartition(' ')[2]}"
    began = "unknown; the data does not show the moment" if change.began is None else periods.local(change.began)
    rows = [
        ("size", f"{change.effect * 100:+.1f} points ({counts}), {p_text(change.p_value)}"),
        ("began", began),
    ]
    if change.first_trace_id:
        rows.append(("first trace", change.first_trace_id))
    for number, symptom in enumerate(change.related[:_RELATED_SHOWN]):
        where = "" if symptom.measure.place == place else f"{_name(symptom.measure.place)}: "
        rows.append(("" if number else "with it", where + _movement(symptom)))
    if len(change.related) > _RELATED_SHOWN:
        rows.append(("", f"and {len(change.related) - _RELATED_SHOWN} more"))
    return [f"{rank:>2}. {_name(place)}: {_movement(change)}{service}", *(f"    {a:<13}{b}" for a, b in rows)]


def _name(place: Place) -> str:
    return " / ".join(plain(name, _NAME) for name in dict.fromkeys((place.agent, place.step)) if name)


def _movement(change: Change) -> str:
    return (
        f"{plain(change.summary, 80)}, {percent(change.before.rate)} -> {percent(change.after.rate)} of {change.unit}"
    )


def _counts(share: Share) -> str:
    return f"{share.hits:,} of {share.total:,}"
