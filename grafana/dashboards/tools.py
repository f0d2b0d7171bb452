"""Tools and memory."""

from grafana import links, variables
from grafana.layout import Board, Line
from grafana.panels import Column, Panel, graph, legend, rate_columns, rate_graph, stack, table
from grafana.queries import WINDOW, count, part_of, per_minute, quantile, seen, share, success
from grafana.styles import PER_MINUTE, SECONDS, SHARE, Scale, at_least
from loopwatch_core.vocabulary import CALLERS_FAULTS, OUTCOMES
from loopwatch_processor.alerts.thresholds import Thresholds
from loopwatch_processor.metrics.catalogue import FINDINGS, SERVICE, STEP_DURATION, STEPS

_CHOSEN = 'step=~"$tool"'
_TOOLS = f'kind=~"tool|retrieval", {_CHOSEN}'
_WRITES = f'kind="memory_write", {_CHOSEN}'
_MEMORY = f'kind=~"memory_read|memory_write", {_CHOSEN}'
_FAILED = 'outcome="failed"'
_BY_STEP = (*SERVICE, "step")


def board(limits: Thresholds) -> Board:
    tools = at_least(limits.health.tool_success)
    writes = at_least(limits.health.memory_write_ticket)
    return Board(
        "tools",
        "Tools and memory",
        "Which tool or store fails, why, and whether anything told the framework.",
        [*variables.about_agents(), variables.tool(), variables.window()],
        {
            "Tools and retrievers": [
                [_ranking("Tools, worst first", _TOOLS, tools)],
                [_success("Success by tool", _TOOLS, tools), _outcomes("Calls by outcome", _TOOLS)],
                [_reasons("Failures by reason", _TOOLS), _silent_failures()],
                _disguises(),
            ],
            "Memory": [
                [_ranking("Memory writes, worst first", _WRITES, writes)],
                [
                    _success("Write success by store", _WRITES, writes),
                    _outcomes("Reads and writes by outcome", _MEMORY),
                    _reasons("Memory failures by reason", _MEMORY),
                ],
            ],
        },
    )


def _ranking(title: str, kind: str, scale: Scale) -> Panel:
    calls = count(STEPS, kind, by=_BY_STEP)

    def those(*matchers: str) -> str:
        return part_of(count(STEPS, kind, *matchers, by=_BY_STEP), calls)

    return table(
        title,
        "Over the time range. Coverage is the share of calls whose result could be seen. The caller's faults are bad "
        "arguments, not found and business refusals. Click a step for its findings.",
        _BY_STEP,
        *rate_columns("success", success(kind, by=_BY_STEP), scale),
        Column("calls", seen(calls)),
        Column("failed", those(_FAILED)),
        Column("caller's fault", those(f'reason=~"{"|".join(sorted(CALLERS_FAULTS))}"')),
        Column("empty", those('outcome="empty"')),
        Column("blocked", those('outcome="blocked"')),
        link=links.to_findings(_BY_STEP),
        rising=True,
    )


def _success(title: str, kind: str, scale: Scale) -> Panel:
    figure = success(kind, by=_BY_STEP, over=WINDOW)
    panel = rate_graph(title, "Calls that did not fail, over the window.", legend(*_BY_STEP), figure, scale)
    return panel.data_links([links.to_findings(_BY_STEP, links.IN_GRAPH)])


def _outcomes(title: str, kind: str) -> Panel:
    about = "Empty means that it worked and found nothing. A dot opens an example trace."
    return stack(title, about, "outcome", per_minute(STEPS, kind, by=["outcome"]), PER_MINUTE, list(OUTCOMES), True)


def _reasons(title: str, kind: str) -> Panel:
    failures = {legend("step", "reason"): per_minute(STEPS, kind, _FAILED, by=["step", "reason"])}
    panel = graph(title, "Why calls failed. A dot opens an example trace.", failures, PER_MINUTE, exemplars=True)
    return panel.data_links([links.to_findings(["step"], links.IN_GRAPH)])


def _silent_failures() -> Panel:
    return graph(
        "Silent failures",
        "Failures of which no exception, flag or span status told the framework. A dot opens an example trace.",
        {legend("step"): per_minute(FINDINGS, 'code="FDB-003"', _CHOSEN, by=["step"])},
        PER_MINUTE,
        exemplars=True,
    ).data_links([links.to_findings(["step"], links.IN_GRAPH, "FDB-003")])


def _disguises() -> Line:
    def calls(outcomes: str) -> str:
        return count(STEPS, _TOOLS, f'outcome=~"{outcomes}"', by=_BY_STEP, over=WINDOW)

    return [
        graph(
            "Empty results",
            "The share of the calls with a visible result that found nothing. A jump may be an outage in disguise.",
            {legend(*_BY_STEP): share(calls("empty"), calls("ok|empty|failed"))},
            SHARE,
        ),
        graph(
            "Duration, 95th percentile",
            "Over the window, and estimated from buckets. The agent variable does not apply.",
            {legend(*_BY_STEP): quantile(0.95, STEP_DURATION, _TOOLS, by=_BY_STEP, over=WINDOW)},
            SECONDS,
        ),
    ]
