"""Closing the loop: the forecast, the weeks compared, proposals, lessons and policies."""

from grafana import links, variables
from grafana.layout import Board, Line
from grafana.panels import OF_SERVICE, Column, graph, table
from grafana.queries import recorded, stored
from grafana.styles import COUNT, COVERAGE, NUMBER, SECONDS, SHARE, at_least, below
from loopwatch_processor.alerts.thresholds import Thresholds
from loopwatch_processor.learning.forecast.model import LOW_PERIODS_TO_ALERT
from loopwatch_processor.metrics import catalogue as metrics
from loopwatch_processor.metrics.catalogue import SERVICE

_POLICY = (*SERVICE, "policy")
_POINTS = NUMBER._replace(decimals=1)
_VERSION = NUMBER._replace(unit="none", decimals=0)
_TO_FORECAST = "Forecast", "/forecast"
_TO_POLICIES = "Policies", "/policies"


def board(limits: Thresholds) -> Board:
    return Board(
        "learning",
        "Closing the loop",
        "Where the pass rate is heading, what is proposed about it, and whether the changes helped.",
        variables.about_services(),
        {
            "Forecast": [_forecast(), _grounds()],
            "This week and the last": [_weeks()],
            "Proposals and lessons": [_proposals_and_lessons()],
            "Policies": [_policies(), _learning(limits)],
        },
    )


def _forecast() -> Line:
    by = metrics.FORECAST.labels
    low = f"{stored(metrics.FORECAST_LOW, by=SERVICE)} + on ({', '.join(SERVICE)}) group_right () "
    return [
        graph(
            "Pass rate and forecast",
            "A forecast is drawn at the time that it was made, and is for 6 hours later.",
            {
                f"{OF_SERVICE} now": stored(metrics.PASS_RATE, by=SERVICE),
                f"{OF_SERVICE} in 6 hours, by the {{{{method}}}}": stored(metrics.FORECAST, by=by),
                f"{OF_SERVICE} floor": stored(metrics.PASS_RATE_FLOOR, by=SERVICE),
            },
            SHARE,
        ).data_links([links.to_page(*_TO_FORECAST)]),
        table(
            "The pass rate in 6 hours",
            "The method is `model` only where that won its back-test, and otherwise a plain `trend`.",
            by,
            Column("forecast", stored(metrics.FORECAST, by=by), SHARE),
            Column(
                "hours below the floor",
                f"{low}0 * {stored(metrics.FORECAST, by=by)}",
                below(LOW_PERIODS_TO_ALERT, COUNT),
            ),
            link=links.to_page(*_TO_FORECAST),
            rising=True,
        ),
    ]


def _grounds() -> Line:
    effects, errors = metrics.FORECAST_EFFECT, metrics.FORECAST_ERROR
    return [
        table(
            "What moves the forecast",
            "What each feature adds to the pass rate, in points of 100. The most harmful comes first.",
            effects.labels,
            Column("points", f"100 * {stored(effects, by=effects.labels)}", _POINTS),
            rising=True,
        ),
        table(
            "Error in the back-test",
            "The root mean square, in points of 100. There is none until the model has enough history.",
            errors.labels,
            Column("points", f"100 * {stored(errors, by=errors.labels)}", _POINTS),
            rising=True,
        ),
    ]


def _weeks() -> Line:
    figure, by = (*SERVICE, "figure"), metrics.WEEKLY_VERDICT.labels

    def of_week(metric: metrics.Metric, week: str) -> str:
        values = stored(metric, f'week="{week}"', by=figure)
        return f"{stored(metrics.WEEKLY_VERDICT, by=by)} * on ({', '.join(figure)}) group_left () {values}"

    return [
        table(
            "Better than last week?",
            "The last 7 days against the 7 before, whatever the time range. `better` and `worse` are significant.",
            by,
            Column("this week", of_week(metrics.WEEKLY_RATE, "this"), SHARE),
            Column("coverage", of_week(metrics.WEEKLY_COVERAGE, "this"), COVERAGE),
            Column("last week", of_week(metrics.WEEKLY_RATE, "last"), SHARE),
            Column("its coverage", of_week(metrics.WEEKLY_COVERAGE, "last"), COVERAGE),
            link=links.to_page(*_TO_FORECAST),
            rising=True,
        )
    ]


def _proposals_and_lessons() -> Line:
    proposals, lessons = metrics.PROPOSALS, metrics.LESSONS
    return [
        table(
            "Proposals",
            "From the latest `loopwatch reflect`. A change is `called_for` if outcomes are significantly worse.",
            proposals.labels,
            Column("proposals", stored(proposals, by=proposals.labels)),
            link=links.to_page("Proposals", "/proposals"),
        ),
        table(
            "Lessons",
            "Those for every service or every environment stand under `all`, and show only while All is chosen.",
            lessons.labels,
            Column("lessons", stored(lessons, by=lessons.labels)),
            link=links.to_page("Lessons", "/lessons"),
        ),
    ]


def _policies() -> Line:
    def of_policy(metric: metrics.Metric, *matchers: str) -> str:
        return stored(metric, *matchers, by=_POLICY)

    return [
        table(
            "Policies now",
            "Version 0 is the default in the code. A flagged version has expired and was never shown to help. "
            "Changes and rollbacks are those of the last 30 days.",
            _POLICY,
            Column("flagged", of_policy(metrics.POLICY_FLAGGED), below(1, COUNT)),
            Column("version", of_policy(metrics.POLICY_VERSION, 'role="current"'), _VERSION),
            Column("canary", of_policy(metrics.POLICY_VERSION, 'role="canary"'), _VERSION),
            Column("changes evaluated", of_policy(metrics.POLICY_CHANGES)),
            Column("improved", of_policy(metrics.POLICY_CHANGES, 'result="improved"')),
            Column("rolled back by a canary", of_policy(metrics.POLICY_ROLLBACKS, 'by="canary"')),
            Column("rolled back by hand", of_policy(metrics.POLICY_ROLLBACKS, 'by="hand"')),
            link=links.to_page(*_TO_POLICIES),
        )
    ]


def _learning(limits: Thresholds) -> Line:
    health = limits.health
    return [
        graph(
            "Policy effectiveness",
            "Evaluated changes of the last 30 days that raised the score.",
            {OF_SERVICE: recorded("policy_effectiveness:ratio")},
            at_least(health.policy_effectiveness),
        ).data_links([links.to_page(*_TO_POLICIES)]),
        graph(
            "Loop latency",
            "The median time from a signal to the policy change that answers it, over the last 30 days.",
            {OF_SERVICE: recorded("loop_latency:median_seconds")},
            below(int(health.loop_latency), SECONDS),
        ).data_links([links.to_page(*_TO_POLICIES)]),
        graph(
            "Evaluation spread",
            "The standard deviation between repeated runs of one set on one version, in points of 100.",
            {f"{OF_SERVICE} {{{{evaluation}}}} on {{{{version}}}}": recorded("evaluation_spread:points")},
            below(health.evaluation_spread, _POINTS),
        ),
    ]
