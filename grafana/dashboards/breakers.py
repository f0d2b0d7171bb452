"""Breakers."""

from grafana import links, variables
from grafana.layout import Board, Line
from grafana.panels import Column, Panel, graph, legend, number, table, timeline
from grafana.queries import count, per_minute, seen, select, stored, total
from grafana.styles import COUNT, PER_MINUTE, below
from loopwatch_processor.alerts.thresholds import Thresholds
from loopwatch_processor.metrics import catalogue as metrics
from loopwatch_processor.metrics.catalogue import BREAKER_CALLS, BREAKER_STATE, BREAKER_TRIPS, SERVICE

_STATES = ("closed", "disabled", "half_open", "open", "forced_open")  # where modes differ, the later one shows
_BREAKER = (*SERVICE, "step")


def board(_: Thresholds) -> Board:
    return Board(
        "breakers",
        "Breakers",
        "What breakers stopped in `enforce` mode, and what they would have stopped in `observe` mode.",
        variables.about_agents(),
        {"Summary": [_summary()], "Fleet breakers": [[_states()], _fleet()], "Run breakers": [_runs()]},
    )


def _summary() -> Line:
    every_open = stored(BREAKER_STATE, 'state=~"open|half_open|forced_open"', by=_BREAKER, using="max")
    calls = count(BREAKER_CALLS)
    by_mode = {mode: count(BREAKER_CALLS, f'mode="{mode}"') for mode in ("enforce", "observe")}
    return [
        number(
            "Fleet breakers not closed",
            "Open, half open or forced open now. The agent variable does not apply.",
            {"breakers": f"sum({every_open}) or 0 * {stored(BREAKER_STATE)}"},
            below(1, COUNT),
        ).data_links([links.to_page("Breakers", "/breakers")]),
        number("Run breakers tripped", "In the time range, in either mode.", {"trips": count(BREAKER_TRIPS)}),
        number(
            "Calls stopped",
            "In the time range, by breakers of either level in `enforce` mode.",
            {"calls": f"{by_mode['enforce']} or 0 * {calls}"},
        ),
        number(
            "Calls that would be stopped",
            "What `enforce` mode would have blocked in the time range. Look at these before switching it on.",
            {"calls": f"{by_mode['observe']} or 0 * {calls}"},
        ),
    ]


def _states() -> Panel:
    selectors = (select(BREAKER_STATE, f'state="{state}"') for state in _STATES)
    ranked = " or ".join(f"{rank} * ({selector} == 1)" for rank, selector in enumerate(selectors, 1))
    return timeline(
        "State",
        "A line for each tool that has a fleet breaker. The agent variable does not apply.",
        legend(*_BREAKER),
        total(ranked, _BREAKER, "max"),
        _STATES,
    ).data_links([links.to_page("Breakers", "/breakers"), links.to_findings(_BREAKER, links.IN_GRAPH)])


def _fleet() -> Line:
    by = metrics.BREAKER_TRANSITIONS.labels
    return [
        table(
            "Transitions",
            "Changes to each state in the time range. Many to `open` mean that the tool keeps failing its probes.",
            by,
            Column("changes", seen(count(metrics.BREAKER_TRANSITIONS, by=by))),
            link=links.to_page("Breakers", "/breakers"),
        ),
        _calls_met("fleet"),
    ]


def _runs() -> Line:
    by = (*SERVICE, "agent", "cause", "mode", "step")
    return [
        table(
            "Trips by cause",
            "Run breakers in the time range. Click a step for its findings.",
            by,
            Column("trips", seen(count(BREAKER_TRIPS, by=by))),
            link=links.to_findings(by),
        ),
        _calls_met("run"),
    ]


def _calls_met(level: str) -> Panel:
    return graph(
        f"Calls that met an open {level} breaker",
        "Stopped in `enforce` mode, and let through in `observe` mode. A dot opens an example trace.",
        {legend("step", "mode"): per_minute(BREAKER_CALLS, f'level="{level}"', by=["step", "mode"])},
        PER_MINUTE,
        exemplars=True,
    )
