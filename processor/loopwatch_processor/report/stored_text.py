"""Stored findings and the review queue, as text."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Final

from loopwatch_core.vocabulary import UNKNOWN
from loopwatch_processor.common import periods
from loopwatch_processor.common.terminal import plain, table
from loopwatch_processor.common.wording import percent
from loopwatch_processor.store.corrections import correction
from loopwatch_processor.store.rows import Filter, Review, RuleRecord, StoredFinding
from loopwatch_processor.store.store import Store

_NAME: Final = 32
_MESSAGE: Final = 160
_NAMES_SHOWN: Final = 6
_FLAGS: Final = {name: name for name in ("service", "environment", "version", "policy", "agent")} | {"step": "tool"}
_NO_CONTENT: Final = "not sent; the agent sends it with LOOPWATCH_QUARANTINE_CONTENT=true"


def findings_table(found: Sequence[StoredFinding], totals: Sequence[int] = ()) -> str:
    """The findings as a table, each with how often it came if that is given. A trace's id is whole, to be pasted."""
    is_fleet = len({each.labels.service for each in found}) > 1
    rows = [("time", "code", "where", "trace", "message")]
    for each in found:
        labels = each.labels
        where = _where(labels.service if is_fleet else "", labels.agent, labels.step)
        rows.append(
            (periods.local(each.at), plain(labels.code, _NAME), where, each.trace_id, plain(each.message, _MESSAGE))
        )
    if not totals:
        return _text([*table(rows, "<<<<<"), *_corrections(found)])
    times = "times", *(f"{total:,}" for total in totals)
    counted = [(row[0], each, *row[1:]) for row, each in zip(rows, times, strict=False)]
    return _text([*table(counted, "<><<<<"), *_corrections(found)])


def _corrections(found: Sequence[StoredFinding]) -> list[str]:
    """Each setting once, after the codes that it would change."""
    codes: dict[str, set[str]] = {}
    for each in found:
        if setting := correction(each).setting:
            codes.setdefault(setting, set()).add(each.labels.code)
    rows = [(plain(", ".join(sorted(changed))), plain(setting, 300)) for setting, changed in codes.items()]
    return ["", *table([("if wrong", "set in loopwatch.yaml"), *rows], "<<")] if rows else []


def why_no_findings(store: Store, wanted: Filter) -> str:
    if (extent := store.extent()) is None:
        return (
            "No findings: the store has seen no run yet. A run shows about 15 seconds after it ends "
            "(`serve --settle`). To send one: `loopwatch run -- python app.py`."
        )
    seen = "It has runs from {} until {}.".format(*(periods.local(time, with_seconds=False) for time in extent))
    if wanted == Filter():
        return f"No findings in the store. {seen}"
    unknown = unknown_name(store, wanted)
    return f"No findings: {unknown}" if unknown else f"No findings in the store match. {seen}"


def unknown_name(store: Store, wanted: Filter) -> str:
    """What to say of a name in the filter that the store has never seen, if there is one."""
    series = [count.labels for count in store.totals(Filter())]
    for name, flag in _FLAGS.items():
        given, known = getattr(wanted, name), sorted({getattr(labels, name) for labels in series} - {""})
        if given and given not in known:
            names = ", ".join(get_close_matches(given, known, _NAMES_SHOWN) or known[:_NAMES_SHOWN])
            return plain(f"the store knows no {flag} {given!r}." + (f" It has {names}." if names else ""))
    return ""


def reviews_table(items: Sequence[Review]) -> str:
    is_fleet = len({item.service for item in items}) > 1
    rows = [("id", "time", "kind", "where", "summary")]
    for item in items:
        where = _where(item.service if is_fleet else "", item.agent, item.step)
        rows.append((item.id, periods.local(item.at), item.kind, where, plain(item.summary, _MESSAGE)))
    return _text(table(rows, "<<<<<"))


def rules_table(records: Sequence[RuleRecord], now: int) -> str:
    rows: list[tuple[str, ...]] = [
        ("rule", "service", "pending", "oldest", "released", "confirmed", "expected", "false blocks")
    ]
    for record in records:
        names = plain(record.rule, _NAME), _where(record.service, record.environment)
        waited = "" if record.waiting_since is None else periods.length(max(10**9, now - record.waiting_since))
        decided = (f"{count:,}" for count in (record.released, record.confirmed, record.expected))
        share = percent(record.false_share) if record.kind == "blocked" else "(a surprise)"
        rows.append((*names, f"{record.pending:,}", waited, *decided, share))
    return _text(table(rows, "<<>>>>>>"))


def review_details(item: Review) -> str:
    fields = {
        "state": item.state + (f" by {item.decided_by} at {periods.local(item.decided_at)}" if item.decided_at else ""),
        "why": item.note,
        "rule": item.rule,
        "time": periods.local(item.at),
        "service": _where(item.service, item.environment, item.version),
        "agent": item.agent,
        "step": item.step,
        "meant for": item.feedback_to,
        "conversation": item.conversation,
        "trace": item.trace_id,
        "content": _NO_CONTENT if item.kind == "blocked" and item.content is None else None,
    }
    lines = [f"{item.id}: {plain(item.summary)}"]
    lines += (f"  {name:<14}{plain(value)}" for name, value in fields.items() if value)
    if item.content is not None:  # behind a bar, so that it cannot pass for one of our lines
        lines += ["  content", *(f"  | {plain(line)}" for line in item.content.split("\n"))]
    return _text(lines)


def decision_line(was: Review, now: Review) -> str:
    how = f"was already {now.state}" if was.state == now.state else now.state
    return plain(f"{now.id} {how} by {now.decided_by}: {now.summary}")


def _where(*names: str) -> str:
    return " / ".join(
        plain(name, _NAME) for name in dict.fromkeys(names) if name and (name != UNKNOWN or name == names[0])
    )


def _text(lines: Sequence[str]) -> str:
    return "\n".join(lines) + "\n"
