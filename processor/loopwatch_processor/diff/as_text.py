"""A comparison as text."""

from typing import Final

from loopwatch_processor import periods
from loopwatch_processor.diff.changes import Change
from loopwatch_processor.diff.comparison import Comparison
from loopwatch_processor.diff.measures import Place
from loopwatch_processor.rates import Share
from loopwatch_processor.terminal import plain, table
from loopwatch_processor.wording import p_text, percent, service_name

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
    for number, echo in enumerate(change.related[:_RELATED_SHOWN]):
        where = "" if echo.measure.place == place else f"{_name(echo.measure.place)}: "
        rows.append(("" if number else "with it", where + _movement(echo)))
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
