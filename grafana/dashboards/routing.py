"""Routing between agents: who should have heard, and who did."""

from grafana import links, variables
from grafana.layout import Board, Line
from grafana.panels import Column, Panel, graph, legend, rate_columns, rate_graph, table
from grafana.queries import WINDOW, count, part_of, per_minute, return_rate, seen
from grafana.styles import PER_MINUTE, Scale, at_least
from loopwatch_core.vocabulary import DELIVERIES
from loopwatch_processor.alerts.thresholds import Thresholds
from loopwatch_processor.metrics import catalogue as metrics
from loopwatch_processor.metrics.catalogue import SERVICE, SIGNALS, Metric

_ROUTE = (*SERVICE, "agent", "feedback_to")
_AGENT = (*SERVICE, "agent")


def board(limits: Thresholds) -> Board:
    scale = at_least(limits.health.feedback_return)
    return Board(
        "routing",
        "Routing between agents",
        "Who should have heard of each failure, who did, and what they did about it.",
        [*variables.about_agents(), variables.window()],
        {
            "Who should have heard": [[_routes(scale)], _over_time(scale)],
            "Who did instead": [_misrouted()],
            "What those who heard did": [[_responses()]],
            "Signals outside the routes": [_outside()],
        },
    )


def _breakdown(metric: Metric, label: str, words: list[str], by: tuple[str, ...]) -> list[Column]:
    whole = count(metric, by=by)
    return [Column(word, part_of(count(metric, f'{label}="{word}"', by=by), whole)) for word in words]


def _routes(scale: Scale) -> Panel:
    return table(
        "Routes, worst first",
        "Signals in the time range, from the agent whose step made them to the one that had to hear. The last "
        "columns add up to all of them; the rate still counts expected blocks, which name no addressee.",
        _ROUTE,
        *rate_columns("return rate", return_rate(by=_ROUTE), scale),
        *_breakdown(SIGNALS, "delivery", list(DELIVERIES), _ROUTE),
        link=links.to_findings(_ROUTE),
        rising=True,
    )


def _over_time(scale: Scale) -> Line:
    broken = per_minute(SIGNALS, 'delivery!~"delivered|unknown"', by=["agent", "feedback_to", "delivery"])
    return [
        rate_graph(
            "Return rate by sender",
            "The share of each agent's signals that reached whoever had to act, over the window.",
            legend(*_AGENT),
            return_rate(by=_AGENT, over=WINDOW),
            scale,
        ).data_links([links.to_findings(_AGENT, links.IN_GRAPH)]),
        graph(
            "Signals that did not get through",
            "By sender, addressee and what became of them. A dot opens an example trace.",
            {"{{agent}} to {{feedback_to}}: {{delivery}}": broken},
            PER_MINUTE,
            exemplars=True,
        ),
    ]


def _misrouted() -> Line:
    by = metrics.SIGNALS_MISROUTED.labels
    rate = per_minute(metrics.SIGNALS_MISROUTED, by=["feedback_to", "heard_by"])
    return [
        table(
            "Misrouted signals",
            "Signals in the time range that went to the wrong agent. Click that agent for the chains.",
            by,
            Column("signals", seen(count(metrics.SIGNALS_MISROUTED, by=by))),
            link=links.to_findings(by, code="FDB-006"),
        ),
        graph(
            "Misrouting over time",
            "A step up often follows a change to the graph's edges. A dot opens an example trace.",
            {"{{heard_by}} instead of {{feedback_to}}": rate},
            PER_MINUTE,
            exemplars=True,
        ),
    ]


def _responses() -> Panel:
    words = ["ignored", "repeated", "continued", "escalated", "recovered", "unknown", "not_applicable"]
    return table(
        "Responses by addressee",
        "Here the agent is the one that had to act. `not_applicable` signals never reached it.",
        _AGENT,
        *_breakdown(metrics.RESPONSES, "response", words, _AGENT),
        link=links.to_findings(SERVICE, code="FDB-009"),
    )


def _outside() -> Line:
    return [
        graph(
            "Signals that never arrived",
            "A run says that it emitted them, and the processor never got them. Look for a sampler or a full queue.",
            {legend(*_AGENT): per_minute(metrics.SIGNALS_MISSING, by=_AGENT)},
            PER_MINUTE,
            exemplars=True,
        ),
        graph(
            "Expected blocks",
            "Results stopped by a rule in `expected_guardrails`. The return rate leaves them out.",
            {legend("step", "rule"): per_minute(metrics.SIGNALS_EXPECTED, by=["step", "rule"])},
            PER_MINUTE,
            exemplars=True,
        ),
    ]
