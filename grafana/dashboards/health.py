"""Loop health: incidents, the six figures, and the funnel."""

from grafana import links, variables
from grafana.layout import Board, Line
from grafana.panels import OF_SERVICE, Column, Panel, bars, graph, legend, number, rate_graph, stack, table
from grafana.queries import (
    RANGE,
    WINDOW,
    count,
    per_minute,
    recorded,
    recorded_figure,
    seen,
    select,
    share,
    stored,
    total,
)
from grafana.styles import COUNT, COVERAGE, MOMENT, NUMBER, PER_MINUTE, SECONDS, SHARE, Scale, at_least, below
from loopwatch_core.model.findings import CATALOGUE
from loopwatch_core.vocabulary import ACTIONS, DELIVERIES, RESPONSES
from loopwatch_processor.alerts.thresholds import Thresholds
from loopwatch_processor.metrics import catalogue as metrics
from loopwatch_processor.metrics.catalogue import SERVICE

_WORST = "Of several services this is the worst. The agent variable does not apply."


def board(limits: Thresholds) -> Board:
    return Board(
        "health",
        "Loop health",
        "Whether failures are noticed, reach the agent that has to act, and are acted on.",
        [*variables.about_agents(), variables.window()],
        {
            "Incidents": [[_incidents()]],
            "The six figures": [*_now(limits), _over_time(limits)],
            "Noticed, delivered, acted on": [_funnel()],
            "Runs and model calls": [_runs_and_models()],
            "Findings": [_findings()],
            "Review queue": [_review_queue(limits)],
            "Kept from the alerts": [[_silenced()]],
        },
    )


def _incidents() -> Panel:
    by = (*SERVICE, "severity", "state", "agent", "step", "summary", "incident")
    incidents = stored(metrics.INCIDENT_OPEN, by=by, using="max")

    def its(metric: metrics.Metric, *matchers: str) -> str:
        return f"{incidents} * on (incident) group_left () {stored(metric, *matchers, by=['incident'], using='max')}"

    return table(
        "Open incidents",
        "What is worse than usual now, the latest first. Click an incident for its cause and its first bad chain.",
        by,
        Column("began", f"1000 * {its(metrics.INCIDENT_BEGAN)}", MOMENT),
        Column("rate", its(metrics.INCIDENT_RATE, 'period="after"'), SHARE),
        Column("usually", its(metrics.INCIDENT_RATE, 'period="before"'), SHARE),
        Column("runs hit", its(metrics.INCIDENT_RUNS)),
        link=links.to_incident(),
        empty="No incident is open",
    ).height(7)


def _silenced() -> Panel:
    by = metrics.INCIDENT_COVERS.labels
    return table(
        "Muted and accepted",
        "The measures that no alert tells of, since a person muted or accepted their incident.",
        by,
        Column("covered", stored(metrics.INCIDENT_COVERS, 'state=~"muted|accepted"', by=by)),
        empty="Nothing is muted or accepted",
    ).height(6)


def _runs_and_models() -> Line:
    def runs(states: str) -> str:
        return count(metrics.RUNS, states, by=agent, over=WINDOW)

    def calls(outcomes: str) -> str:
        return count(metrics.STEPS, 'kind="model"', outcomes, by=model, over=WINDOW)

    agent, model = (*SERVICE, "agent"), (*SERVICE, "step")
    failures = per_minute(metrics.STEPS, 'kind="model"', 'outcome="failed"', by=["step", "reason"])
    return [
        graph(
            "Runs that fail",
            "The share that crashed, timed out or ended with no answer, over the window.",
            {legend(*agent): share(runs('state=~"failed|timeout"'), runs('state!~"paused|unknown"'))},
            SHARE,
        ).data_links([links.to_findings(SERVICE, links.IN_GRAPH)]),
        graph(
            "Model calls that fail",
            "The share that gave an error, or a reply that was of no use, over the window.",
            {legend(*model): share(calls('outcome="failed"'), calls('outcome!~"paused|blocked"'))},
            SHARE,
        ),
        graph(
            "Model failures by reason",
            "Why calls to each model failed. A dot opens an example trace.",
            {legend("step", "reason"): failures},
            PER_MINUTE,
            exemplars=True,
        ),
    ]


def _rates(limits: Thresholds) -> list[tuple[str, str, str, Scale]]:
    floors = limits.health
    return [
        (
            "feedback_return",
            "Feedback return rate",
            "Signals that reached the agent that had to act, less unknown, quarantined and expected ones.",
            at_least(floors.feedback_return),
        ),
        (
            "tool_success",
            "Tool success rate",
            "Tool calls that did not fail, silently or not. The caller's faults count here, but not against the floor.",
            at_least(floors.tool_success),
        ),
        (
            "memory_write_success",
            "Memory write success rate",
            "Memory writes that did not fail, swallowed errors included.",
            at_least(floors.memory_write_ticket),
        ),
    ]


def _now(limits: Thresholds) -> list[Line]:
    rates = []
    for name, title, about, scale in _rates(limits):
        rate, coverage = recorded_figure(name)
        # A service with no rate at all has the coverage that explains why.
        its_coverage = f"min({coverage} and ({rate} == scalar(min({rate})))) or min({coverage})"
        text = f"{about} Over {limits.windows.medium}. Coverage is the share that could be judged. {_WORST}"
        rates.append(number(title, text, {"rate": f"min({rate})"}, scale, Column("coverage", its_coverage, COVERAGE)))
    return [rates, _learning(limits)]


def _learning(limits: Thresholds) -> Line:
    effectiveness, changes = recorded("policy_effectiveness:ratio"), recorded("policy_changes:count")
    worst = f"min({effectiveness})"
    policies = number(
        "Policy effectiveness",
        f"Evaluated policy changes that raised the score, and how many were evaluated. {_WORST}",
        {"improved": worst},
        at_least(limits.health.policy_effectiveness),
        Column("changes", f"max({changes} and ({effectiveness} == scalar({worst})))"),
    )
    spread = number(
        "Evaluation spread",
        f"The standard deviation between repeated runs of one set on one version, in points of 100. {_WORST}",
        {"points": total(recorded("evaluation_spread:points"), using="max")},
        below(limits.health.evaluation_spread, NUMBER._replace(decimals=1)),
    )
    latency = number(
        "Loop latency",
        f"The median time from a signal to the policy change that answers it. {_WORST}",
        {"median": total(recorded("loop_latency:median_seconds"), using="max")},
        below(int(limits.health.loop_latency), SECONDS),
    )
    return [policies, spread, latency]


def _over_time(limits: Thresholds) -> Line:
    return [
        rate_graph(
            f"{title} by service",
            f"{about} Each point covers {limits.windows.medium}. The agent variable does not apply.",
            OF_SERVICE,
            recorded_figure(name),
            scale,
        ).data_links([links.to_findings(SERVICE, links.IN_GRAPH)])
        for name, title, about, scale in _rates(limits)
    ]


def _funnel() -> Line:
    """As `summarise` in the processor's `web.summary`."""

    def responses(words: str) -> str:
        return count(metrics.RESPONSES, f'response=~"{words}"')

    def signals(*matchers: str) -> str:
        return total(f"increase({select(metrics.SIGNALS, *matchers, agent='feedback_to')}[{RANGE}])")

    by = (*SERVICE, "agent", "step")
    failed = count(metrics.STEPS, f'kind=~"{"|".join(sorted(ACTIONS))}"', 'outcome="failed"', by=by)
    silent = count(metrics.FINDINGS, 'code="FDB-003"', by=by)
    missing = f'label_replace({count(metrics.SIGNALS_MISSING)}, "term", "missing", "", "")'
    stages = {
        "failures": total(failed),
        "noticed": total(f"clamp_min({failed} - ({silent} or 0 * {failed}), 0)"),
        "signals": total(f"{signals()} or {missing}"),
        "delivered": signals('delivery="delivered"'),
        "acted on": responses("recovered|escalated|continued"),
    }
    return [
        bars(
            "The funnel",
            "As on the processor's page, over the time range. A failure is noticed if the framework was told of it. "
            "Empty and blocked results are signals too, and their agent is the one that had to hear. Acted on means "
            "recovered, escalated or continued.",
            {stage: f"{query} or 0 * {count(metrics.STEPS)}" for stage, query in stages.items()},
        ),
        stack(
            "Signals by delivery",
            "Whether each signal reached the agent that had to act. A dot opens an example trace.",
            "delivery",
            per_minute(metrics.SIGNALS, by=["delivery"]),
            PER_MINUTE,
            list(DELIVERIES),
            exemplars=True,
        ),
        stack(
            "Responses",
            "What the agent did about the signals that it got. A dot opens an example trace.",
            "response",
            per_minute(metrics.RESPONSES, 'response!="not_applicable"', by=["response"]),
            PER_MINUTE,
            list(RESPONSES),
            exemplars=True,
        ),
    ]


def _findings() -> Line:
    tags = "|".join(code for code, finding in CATALOGUE.items() if finding.severity == "info")
    ranked, by = f'code!~"{tags}"', (*SERVICE, "agent", "step", "code")
    names = [f"{code}: {finding.name}" for code, finding in CATALOGUE.items() if finding.severity != "info"]
    return [
        table(
            "What was found, and where",
            "\n- ".join(["Findings in the time range. Click a code for its chains.\n", *names]),
            by,
            Column("findings", seen(count(metrics.FINDINGS, ranked, by=by))),
            link=links.to_findings(by),
        ),
        graph(
            "Findings by code",
            "When each kind of finding began. A dot opens an example trace.",
            {"{{code}}": per_minute(metrics.FINDINGS, ranked, by=["code"])},
            PER_MINUTE,
            exemplars=True,
        ).data_links([links.to_findings(["code"], links.IN_GRAPH)]),
    ]


def _review_queue(limits: Thresholds) -> Line:
    by, queue = metrics.REVIEW_BACKLOG.labels, limits.quarantine
    released = stored(metrics.REVIEW_DECISIONS, 'decision="released"', by=by)
    return [
        table(
            "Waiting for a reviewer",
            "Blocked results and surprises, by rule. A released block was a false one. Click a rule to review.",
            by,
            Column("waiting", stored(metrics.REVIEW_BACKLOG, by=by), below(queue.max_items, COUNT)),
            Column("oldest", stored(metrics.REVIEW_AGE, by=by, using="max"), below(int(queue.max_age), SECONDS)),
            Column("released", released),
            Column("confirmed", stored(metrics.REVIEW_DECISIONS, 'decision="confirmed"', by=by)),
            link=links.to_page("Review", "/review"),
        ),
        graph(
            "Review backlog",
            "Items that wait for a reviewer. The agent variable does not apply.",
            {OF_SERVICE: stored(metrics.REVIEW_BACKLOG, by=SERVICE)},
            below(queue.max_items, COUNT),
        ),
    ]
