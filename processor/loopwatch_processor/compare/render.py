"""A comparison as text and as JSON. In the JSON, fields may be added under one `schema` number, and none is removed."""

from typing import Any, Final

from loopwatch_processor.common import periods
from loopwatch_processor.common.periods import rfc3339
from loopwatch_processor.common.terminal import plain, table
from loopwatch_processor.common.wording import counted, p_text, percent, service_name
from loopwatch_processor.compare.changes import Change
from loopwatch_processor.compare.comparison import Comparison
from loopwatch_processor.compare.measures import Sample
from loopwatch_processor.compare.sources import Side
from loopwatch_processor.pipeline.counts import Place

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
    return {"label": side.label, **times, "runs": side.runs, "steps": side.steps}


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
        "effect": _effect(change),
        "runs": round(change.runs),
        "p_value": change.p_value,
        "began": _time(change.began),
        "first_trace_id": change.first_trace_id,
    }


def _share(sample: Sample) -> dict[str, Any]:
    runs = {"runs_hit": round(sample.runs_hit), "runs": round(sample.total)}
    return {"count": sample.count, "total": sample.out_of, "rate": _rate(sample), **runs}


def _rate(sample: Sample) -> float:
    """In the measure's own unit, which is what people expect. The test goes by runs."""
    return sample.count / sample.out_of if sample.out_of else 0.0


def _effect(change: Change) -> float:
    return _rate(change.after) - _rate(change.before)


def _time(time: int | None) -> str | None:
    return None if time is None else rfc3339(time)


_HEADINGS: Final = {"worse": "Worse", "changed": "Changed", "better": "Better"}
_SHOWN: Final = 10  # under each heading
_RELATED_SHOWN: Final = 4
_NAME: Final = 40


def text_diff(found: Comparison) -> str:
    sides = (("Baseline", found.baseline), ("Candidate", found.candidate))
    rows = [(name, plain(side.label, 80), f"{side.runs:,} runs", f"{side.steps:,} steps") for name, side in sides]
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
        verdict = f"Each p is corrected for {found.comparisons:,} comparison(s), and counts runs, not calls."
    elif found.comparisons:
        verdict = f"No significant change, in {found.comparisons:,} comparison(s)."
    else:
        verdict = "No significant change: no rate has enough data to show one."
    sections.append([verdict, *map(plain, found.notes)])
    return "\n\n".join(map("\n".join, sections)) + "\n"


def _entry(rank: int, change: Change, is_fleet: bool) -> list[str]:
    place = change.measure.place
    service = f"  [{plain(service_name(place.service, place.environment), _NAME)}]" if is_fleet else ""
    counts = f"{_counts(change.before)} -> {_counts(change.after)} {change.measure.type.unit.rpartition(' ')[2]}"
    began = "unknown; the data does not show the moment" if change.began is None else periods.local(change.began)
    rows = [
        ("size", f"{_effect(change) * 100:+.1f} points ({counts}), {p_text(change.p_value)}"),
        ("reach", f"about {counted(max(1, round(change.runs)), 'run')}"),
        ("began", began),
    ]
    if change.first_trace_id:
        rows.append(("first trace", change.first_trace_id))
    for number, symptom in enumerate(change.related[:_RELATED_SHOWN]):
        where = "" if symptom.measure.place == place else f"{_name(symptom.measure.place)}: "
        rows.append(("" if number else "with it", where + _movement(symptom)))
    if len(change.related) > _RELATED_SHOWN:
        rows.append(("", f"and {len(change.related) - _RELATED_SHOWN} more"))
    return [f"{rank:>2}. {sentence(change)}{service}", *(f"    {a:<13}{b}" for a, b in rows)]


def sentence(change: Change) -> str:
    """A change in one line."""
    return f"{_name(change.measure.place)}: {_movement(change)}"


def _name(place: Place) -> str:
    return " / ".join(plain(name, _NAME) for name in dict.fromkeys((place.agent, place.step)) if name)


def _movement(change: Change) -> str:
    rates = f"{percent(_rate(change.before))} -> {percent(_rate(change.after))}"
    return f"{plain(change.summary, 120)}, {rates} of {change.measure.type.unit}"


def _counts(sample: Sample) -> str:
    return f"{sample.count:,} of {sample.out_of:,}"
