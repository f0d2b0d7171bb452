"""Versions compared."""

from grafana import links, variables
from grafana.layout import Board, Line
from grafana.panels import Column, Panel, graph, legend, rate_columns, rate_graph, stack, table
from grafana.queries import (
    RANGE,
    WINDOW,
    FigureQuery,
    count,
    mean,
    per_minute,
    quantile,
    return_rate,
    seen,
    share,
    stored,
    success,
)
from grafana.styles import COUNT, COVERAGE, NUMBER, PER_MINUTE, SHARE, Scale, at_least, below
from loopwatch_processor.alerts.thresholds import Thresholds
from loopwatch_processor.metrics import catalogue as metrics
from loopwatch_processor.metrics.catalogue import RUNS, SERVICE, STEPS

_VERSION = (*SERVICE, "version")
_CHOSEN = 'version=~"$version"'
_TOOL = 'kind="tool"'


def board(limits: Thresholds) -> Board:
    return Board(
        "versions",
        "Versions compared",
        "The same figures for each version of an agent, to see what a release changed.",
        [*variables.about_agents(), variables.version(), variables.tool(), variables.window()],
        {
            "Side by side": [[_comparison(limits)], _over_time(limits)],
            "Where they differ": [[_traffic(), _tools(limits)]],
            "Evaluations": [_evaluations(limits)],
            "Cost of a run": [_costs()],
        },
    )


def _rates(limits: Thresholds, over: str = RANGE) -> dict[str, tuple[FigureQuery, Scale]]:
    floors = limits.health
    return {
        "Feedback return": (return_rate(_CHOSEN, by=_VERSION, over=over), at_least(floors.feedback_return)),
        "Tool success": (success(_TOOL, _CHOSEN, by=_VERSION, over=over), at_least(floors.tool_success)),
        "Memory write success": (
            success('kind="memory_write"', _CHOSEN, by=_VERSION, over=over),
            at_least(floors.memory_write_ticket),
        ),
    }


def _comparison(limits: Thresholds) -> Panel:
    def runs(*matchers: str) -> str:
        return count(RUNS, _CHOSEN, *matchers, by=_VERSION)

    columns = [Column("runs", seen(runs()))]
    columns += [Column("completed", share(runs('state="completed"'), runs('state!~"paused|unknown"')), SHARE)]
    for name, (figure, scale) in _rates(limits).items():
        columns.append(Column(name.lower(), figure.rate, scale))
        columns.append(Column(f"{name.split()[0].lower()} coverage", figure.coverage, COVERAGE))
    return table(
        "The figures by version",
        "Over the time range. Few runs make any difference uncertain. Completed leaves out paused and unknown runs. "
        "Signals that never arrived have no version, so they are left out.",
        _VERSION,
        *columns,
    ).height(7)


def _over_time(limits: Thresholds) -> Line:
    return [
        rate_graph(f"{name} by version", "Each point covers the window.", legend(*_VERSION), figure, scale)
        for name, (figure, scale) in _rates(limits, WINDOW).items()
    ]


def _traffic() -> Panel:
    about = "Shows when a rollout began, and each version's share. A dot opens an example trace."
    return stack("Runs by version", about, "version", per_minute(RUNS, _CHOSEN, by=["version"]), PER_MINUTE, (), True)


def _tools(limits: Thresholds) -> Panel:
    by, steps = (*_VERSION, "step"), (_TOOL, _CHOSEN, 'step=~"$tool"')
    return table(
        "Tools by version, worst first",
        "Over the time range. The tool variable applies only here. Click a step for its findings.",
        by,
        *rate_columns("success", success(*steps, by=by), at_least(limits.health.tool_success)),
        Column("calls", seen(count(STEPS, *steps, by=by))),
        link=links.to_findings(by),
        rising=True,
    )


def _evaluations(limits: Thresholds) -> Line:
    by, points = (*_VERSION, "evaluation"), NUMBER._replace(decimals=1)
    spread = stored(metrics.EVALUATION_SPREAD, _CHOSEN, by=by, using="max")
    labelled = per_minute(metrics.EVALUATIONS, _CHOSEN, by=["version", "evaluation", "label"])
    return [
        table(
            "Scores",
            "Over the time range, on each evaluation's own scale. The spread is between repeated runs, in points of "
            "100: a smaller difference between versions may be chance. The agent variable does not apply.",
            by,
            Column("results", seen(count(metrics.EVALUATIONS, _CHOSEN, by=by))),
            Column("mean score", mean(metrics.EVALUATION_SCORE, _CHOSEN, by=by), NUMBER._replace(decimals=2)),
            Column("spread", spread, below(limits.health.evaluation_spread, points)),
        ),
        graph(
            "Results by label",
            "Evaluation events and users' feedback. A dot opens an example trace.",
            {legend("version", "evaluation", "label"): labelled},
            PER_MINUTE,
            exemplars=True,
        ),
    ]


def _costs() -> Line:
    by = (*SERVICE, "agent")
    return [
        graph(
            f"{name} in a run",
            "Over the window, estimated from buckets, and for all versions together: look for a step at the rollout.",
            {
                f"{legend(*by)} {word}": quantile(part, metric, by=by, over=WINDOW)
                for word, part in (("median", 0.5), ("p95", 0.95))
            },
            COUNT,
        )
        for name, metric in (("Model calls", metrics.RUN_TURNS), ("Tokens", metrics.RUN_TOKENS))
    ]
