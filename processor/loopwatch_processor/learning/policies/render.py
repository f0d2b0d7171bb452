"""Policies as text and as JSON. The commands and the API give the same JSON."""

from collections.abc import Iterator, Sequence
from typing import Any, Final

from loopwatch_core.shared.policies import DEFAULT, label, version_name
from loopwatch_processor.common import periods
from loopwatch_processor.common.terminal import plain, table
from loopwatch_processor.learning.policies.canaries import Standing
from loopwatch_processor.learning.policies.model import PolicyChange, PolicyState, PolicyVersion, summary
from loopwatch_processor.learning.policies.trial import ENOUGH, Arm, CanaryTrial

_LONGEST_CELL: Final = 64
_LONGEST_REASON: Final = 160


def standing_json(standing: Standing) -> dict[str, Any]:
    state, trial = standing.state, standing.trial
    canary = None
    if state.canary is not None and trial is not None:
        canary = {
            "version": version_name(state.canary.number),
            "share": state.canary.share,
            "since": periods.rfc3339(state.canary.began),
            "until": periods.rfc3339(state.canary.until),
            "conversations": trial.canary_conversations,
            "result": trial.verdict()[0],
            "measures": [
                {"name": each.name, "canary": each.canary._asdict(), "current": each.current._asdict()}
                for each in trial.measures
            ],
        }
    return state.target._asdict() | {
        "version": version_name(state.current),
        "since": periods.rfc3339(state.since) if state.since else None,
        "shown_to_help": standing.evidence.has_helped,
        "flagged": standing.is_flagged,
        "canary": canary,
    }


def change_json(change: PolicyChange) -> dict[str, Any]:
    return change.target._asdict() | {
        "version": version_name(change.number),
        "action": change.action,
        "time": periods.rfc3339(change.at),
        "who": change.who or None,
        "why": change.why,
        "result": change.result or None,
    }


def version_json(version: PolicyVersion) -> dict[str, Any]:
    texts = {name: getattr(version, name) for name in ("service", "environment", "name", "who", "why", "value")}
    about = {"version": version_name(version.number), "time": periods.rfc3339(version.at)}
    return texts | about | {"is_json": version.is_json, "answers": version.answers or None}


def standing_lines(standings: Sequence[Standing]) -> Iterator[str]:
    if not standings:
        yield "No policy found. Add one with `loopwatch policy add`."
        return
    heading = "SERVICE", "ENVIRONMENT", "POLICY", "VERSION", "SINCE", "SHOWN TO HELP", "CANARY"
    yield from table([heading, *map(_standing_row, standings)], "<<<<<<<")
    for state, _, trial in standings:
        if state.canary is not None and trial is not None:
            yield ""
            yield plain(f"{label(state.target.name, state.canary.number)} in {state.target.place}: {summary(trial)}.")
            yield from _trial_table(trial)


def history_lines(changes: Sequence[PolicyChange]) -> list[str]:
    heading = "TIME", "SERVICE", "ENVIRONMENT", "VERSION", "CHANGE", "WHO", "WHY"
    return table([heading, *map(_change_row, changes)], "<<<<<<<") if changes else ["No change fits."]


def state_line(state: PolicyState) -> str:
    name, canary = state.target.name, state.canary
    current = label(name, state.current) if state.current != DEFAULT else f"the default of {name} from its code"
    if canary is None:
        return plain(f"{state.target.place} now has {current}.")
    trial = f"{label(name, canary.number)} in {canary.share * 100:g}% of conversations"
    return plain(f"{state.target.place} now has {trial} until {periods.local(canary.until)}, and else {current}.")


def helped(standing: Standing) -> str:
    if standing.state.current == DEFAULT:
        return ""
    return "yes" if standing.evidence.has_helped else "no, and it has expired" if standing.is_flagged else "no"


def _standing_row(standing: Standing) -> tuple[str, ...]:
    state, canary = standing.state, standing.state.canary
    trial = f"{canary.number}, {canary.share * 100:g}% until {periods.local(canary.until, False)}" if canary else ""
    since = periods.local(state.since, False) if state.since else ""
    names = (plain(part, _LONGEST_CELL) for part in state.target)
    return *names, version_name(state.current), since, helped(standing), trial


def _trial_table(trial: CanaryTrial) -> list[str]:
    heading = "BAD CONVERSATIONS BY", "CANARY", "CURRENT", f"EVIDENCE OF HARM ({ENOUGH:g} ROLLS BACK)"
    rows = (
        (plain(each.name, _LONGEST_CELL), _of(each.canary), _of(each.current), f"{min(trial.against(each), 1e6):.1f}")
        for each in trial.measures
    )
    return table([heading, *rows], "<>>>")


def _of(arm: Arm) -> str:
    return f"{arm.bad} of {arm.total}"


def _change_row(change: PolicyChange) -> tuple[str, ...]:
    service, environment, name = change.target
    cells = service, environment, label(name, change.number), change.action.replace("_", " "), change.who or "loopwatch"
    return periods.local(change.at), *(plain(cell, 80) for cell in cells), plain(change.why, _LONGEST_REASON)
