"""Loop health: the six figures, and the funnel."""

from deploy.prometheus.generator.thresholds import Thresholds
from grafana import links, variables
from grafana.layout import Board, Line
from grafana.panels import OF_SERVICE, Column, bars, graph, number, rate_graph, stack, table
from grafana.queries import RANGE, count, per_minute, recorded, recorded_figure, seen, select, stored, total
from grafana.styles import COUNT, COVERAGE, NUMBER, PER_MINUTE, SECONDS, Scale, at_least, below
from loopwatch_core.model.findings import CATALOGUE
from loopwatch_core.vocabulary import DELIVERIES, RESPONSES
from loopwatch_processor.metrics import catalogue as metrics
from loopwatch_processor.metrics.catalogue import SERVICE

_WORST = "Of several services this is the worst. The agent variable does not apply."


def board(limits: Thresholds) -> Board:
    return Board(
        "health",
        "Loop health",
        "Whether failures are noticed, reach the agent that has to act, and are acted on.",
        variables.about_agents(),
        {
            "The six figures": [*_now(limits), _over_time(limits)],
            "Noticed, delivered, acted on": [_funnel()],
            "Findings": [_findings()],
            "Review queue": [_review_queue(limits)],
        },
    )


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
            "Tool calls that did not fail, silently or not. The caller's faults count here, but not in the alert.",
            at_least(floors.tool_success),
        ),
        (
            "memory_write_success",
            "Memory write success rate",
            "Memory writes that did not fail, swallowed errors included.",
            at_least(floors.memory_write_page, floors.memory_write_ticket),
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
    # Responses are counted under the addressee, so here the agent is the one that had to hear.
    def responses(*matchers: str) -> str:
        return count(metrics.RESPONSES, *matchers)

    noticed = responses()
    delivered = select(metrics.SIGNALS, 'delivery="delivered"', agent="feedback_to")
    unknown = responses('response="unknown"')
    stages = {
        "noticed": noticed,
        "delivered": total(f"increase({delivered}[{RANGE}])"),
        "acted on": responses('response=~"recovered|escalated|continued"'),
        "recovered": responses('response="recovered"'),
        "could not be judged": unknown,
    }
    return [
        bars(
            "The funnel",
            "Signals in the time range that the agent had to hear. Acted on means recovered, escalated or continued. "
            "What could not be judged may belong to any later stage.",
            {stage: f"{query} or 0 * {noticed}" for stage, query in stages.items()},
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
