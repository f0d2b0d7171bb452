"""The report as one screen of text: how healthy the loop is, where it breaks, and what to check."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from loopwatch_core.model.corrections import rule_of, setting_for
from loopwatch_core.model.findings import CATALOGUE, rank
from loopwatch_core.outcome.summary import EVIDENCE_LENGTH
from loopwatch_core.text.masking import mask_excerpt
from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor.common.codes import finding_type, title
from loopwatch_processor.common.health import Figure
from loopwatch_processor.common.terminal import plain, table
from loopwatch_processor.common.wording import counted, percent
from loopwatch_processor.incidents.model import Incident
from loopwatch_processor.incidents.render import details
from loopwatch_processor.pipeline.analysis import NO_AGENT_SPANS
from loopwatch_processor.pipeline.tally import Totals
from loopwatch_processor.report.savings import savings

_WIDTH = 110
_NAME = 32
_PLACES_SHOWN = 5
_FINDINGS_SHOWN = 3
_INCIDENTS_SHOWN = 3
_BROKEN = ("stripped", "misrouted", "dropped", "lost")


def text_report(tally: Totals, mask: tuple[str, ...] = (), incidents: Sequence[Incident] = ()) -> str:
    sections = [[_heading(tally)], _incidents(incidents)]
    if tally.verdicts or tally.fates:
        sections += [_health(tally), _funnel(tally), _places(tally), _top_findings(tally, mask)]
        sections += [_blind_spots(tally), _breakers(tally)]
    else:
        sections.append(textwrap.wrap(f"There are {NO_AGENT_SPANS}.", _WIDTH))
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _shares(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {word}" for word, count in sorted(counts.items(), key=_by_count) if count)


def _by_count(item: tuple[str, int]) -> tuple[int, str]:
    return -item[1], item[0]


def _heading(tally: Totals) -> str:
    parts = [f"{counted(tally.spans, 'span')} in {counted(tally.trace_count, 'trace')}"]
    if tally.runs:
        parts.append(f"{counted(tally.runs.total(), 'run')} ({_shares(tally.runs)})")
    if tally.evaluations:
        parts.append(counted(len(tally.evaluations), "evaluation"))
    if tally.duplicates:
        parts.append(f"{counted(tally.duplicates, 'duplicate')} left out")
    if tally.rejected:
        parts.append(f"{tally.rejected:,} rejected (lines or spans)")
    return "; ".join(parts)


def _incidents(incidents: Sequence[Incident]) -> list[str]:
    lines = [f"  {line}" for each in incidents[:_INCIDENTS_SHOWN] for line in details(each, with_history=False)]
    if (more := len(incidents) - _INCIDENTS_SHOWN) > 0:
        lines.append(f"  and {more:,} more; `--format json` lists them all")
    return ["Incidents", *lines] if lines else []


def _health(tally: Totals) -> list[str]:
    rows = [("Health", "rate", "", "coverage", "")]
    rows += (_health_row(name.replace("_", " "), figure) for name, figure in tally.health().items())
    return table(rows, "<>>><")


def _health_row(name: str, figure: Figure) -> tuple[str, str, str, str, str]:
    share = f"{figure.good:,} of {figure.counted:,}" if figure.rate is not None else ""
    verdict = f"below {figure.floor:.0%}" if figure.rate is not None and figure.rate < figure.floor else ""
    return f"  {name}", percent(figure.rate), share, percent(figure.coverage) if figure.total else "", verdict


def _funnel(tally: Totals) -> list[str]:
    calls = tally.outcomes(*ACTIONS)
    rows = [("Calls", _shares(calls) or "none that the spans show")]
    if failed := calls["failed"]:
        silent = sum(count for _, verdict, count in tally.calls if verdict.outcome == "failed" and verdict.silent)
        rows.append(("Noticed", f"{failed - silent:,} of {counted(failed, 'failure')}; {silent:,} silent"))
    if deliveries := _shares(tally.deliveries() + Counter(missing=tally.missing_signals)):
        rows.append(("Signals", deliveries))
    to_delivered: Counter[str] = Counter()
    for (_, _, delivery, response), count in tally.fates.items():
        to_delivered[response] += count * (delivery == "delivered")
    if responses := _shares(to_delivered):
        rows.append(("Responses", responses))
    return table(rows, "<<")


def _blind_spots(tally: Totals) -> list[str]:
    spots = tally.blind_spots.found()
    lines = ["What the spans do not show"] if spots else []
    for spot in spots[:_PLACES_SHOWN]:
        source = " / ".join(plain(name, 60) for name in (spot.service, spot.emitter) if name)
        lines += textwrap.wrap(spot.message, _WIDTH, initial_indent="  ", subsequent_indent="  ")
        lines += _fields([("from", source), ("fix", spot.fix)])
    if (more := len(spots) - _PLACES_SHOWN) > 0:
        lines.append(f"  and {more:,} more; `--format json` lists them all")
    return lines


def _places(tally: Totals) -> list[str]:
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    reasons: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for place, verdict, count in tally.calls:
        failed = verdict.outcome == "failed"
        counts[place].update(calls=count, failed=count * failed, silent=count * verdict.silent)
        if failed and verdict.reason:
            reasons[place][verdict.reason] += count
    for (agent, step, delivery, response), count in tally.fates.items():
        counts[agent, step].update(undelivered=count * (delivery in _BROKEN), ignored=count * (response == "ignored"))

    def harm(place: tuple[str, str]) -> tuple[int, int, tuple[str, str]]:
        return -counts[place]["undelivered"] - counts[place]["ignored"], -counts[place]["failed"], place

    broken = sorted((place for place in counts if harm(place)[:2] != (0, 0)), key=harm)
    columns = ("calls", "failed", "silent", "undelivered", "ignored")
    rows: list[tuple[str, ...]] = [("Where the loop breaks most", *columns, "main reason")]
    for place in broken[:_PLACES_SHOWN]:
        reason = min(reasons[place], key=lambda word: (-reasons[place][word], word), default="")
        rows.append((f"  {_place(*place)}", *(f"{counts[place][column]:,}" for column in columns), reason))
    more = [f"  and {len(broken) - _PLACES_SHOWN} more"] if len(broken) > _PLACES_SHOWN else []
    return table(rows, "<>>>>><") + more if broken else []


def _place(agent: str, step: str) -> str:
    return f"{plain(agent, _NAME)} / {plain(step, _NAME)}"


def _top_findings(tally: Totals, mask: tuple[str, ...]) -> list[str]:
    by_code = tally.causes
    if not by_code:
        is_blind = tally.blind_spots.are_wide
        return ["These spans are too poor to judge: a fault may not show in them." if is_blind else "No findings."]
    codes = sorted(
        by_code, key=lambda code: (finding_type(code).severity != "error", -by_code[code].total(), rank(code))
    )
    lines = ["Top findings"]
    for code in codes[:_FINDINGS_SHOWN]:
        lines += _finding_block(code, tally, mask)
    if rest := codes[_FINDINGS_SHOWN:]:
        others = ", ".join(f"{plain(title(code))} ({by_code[code].total():,})" for code in rest)
        lines += textwrap.wrap(f"Also: {others}. `--format json` lists them all.", _WIDTH, initial_indent="  ")
    return lines


def _breakers(tally: Totals) -> list[str]:
    found = savings(tally)
    rows: list[tuple[str, ...]] = [("Breakers", "", "trips", "calls saved", "of which worked", "cause")]
    for each in found[:_PLACES_SHOWN]:
        what = f"{each.level}, {'enforced' if each.mode == 'enforce' else 'if enforced'}"
        counts = (f"{count:,}" for count in (each.trips, each.saved_calls, each.worked))
        rows.append((f"  {_place(each.service, each.step)}", what, *counts, ", ".join(each.causes)))
    more = [f"  and {len(found) - _PLACES_SHOWN} more"] if len(found) > _PLACES_SHOWN else []
    return table(rows, "<<>>><") + more if found else []


def _finding_block(code: str, tally: Totals, mask: tuple[str, ...]) -> list[str]:
    places = tally.causes[code]
    place, there = places.most_common(1)[0]
    trace_id, example = tally.examples[code, place]
    where = f"in {_place(*place)}" if len(places) == 1 else f"{there:,} of them in {_place(*place)}"
    fields = [
        ("example", f"trace {trace_id.hex()}, span {example.step.span_id.hex()}"),
        ("", plain(example.message, 300)),
        ("evidence", plain(mask_excerpt(example.step.evidence, EVIDENCE_LENGTH, mask), 90)),
    ]
    if code in CATALOGUE:
        fields += [("cause", CATALOGUE[code].cause), ("check", CATALOGUE[code].check)]
    if (rule := rule_of(example)) != code:
        fields.append(("rule", plain(rule)))
    fields.append(("if wrong", plain(setting_for(example), 300)))
    return [f"  {plain(title(code))}: {places.total():,}, {where}", *_fields(fields)]


def _fields(fields: Iterable[tuple[str, str]]) -> list[str]:
    lines = []
    for label, text in fields:
        lines += textwrap.wrap(text, _WIDTH, initial_indent=f"    {label:<10}", subsequent_indent=" " * 14)
    return lines
