"""PromQL for the catalogue's metrics. A selector obeys every variable that its metric has a label for."""

from collections.abc import Sequence
from typing import Final, NamedTuple

from loopwatch_processor.metrics import catalogue
from loopwatch_processor.metrics.catalogue import Metric

Labels = Sequence[str]

RANGE: Final = "$__range"
INTERVAL: Final = "$__rate_interval"
WINDOW: Final = "$window"

OF_SERVICE: Final = 'service_name=~"$service", environment=~"$environment"'
OF_REPLICA: Final = 'job=~"$job", instance=~"$instance"'


class FigureQuery(NamedTuple):
    rate: str
    coverage: str


def select(metric: Metric, *matchers: str, suffix: str = "", agent: str = "agent") -> str:
    """`agent` is the label that the variable of that name applies to."""
    scope = [OF_SERVICE if "service_name" in metric.labels else OF_REPLICA]
    scope += [f'{agent}=~"$agent"'] if agent in metric.labels else []
    return f"{metric.name}{suffix}{{{', '.join([*scope, *matchers])}}}"


def total(expression: str, by: Labels = (), using: str = "sum") -> str:
    return f"{using} by ({', '.join(by)}) ({expression})" if by else f"{using}({expression})"


def count(metric: Metric, *matchers: str, by: Labels = (), over: str = RANGE, suffix: str = "") -> str:
    """Events in the window, over all replicas."""
    return total(f"increase({select(metric, *matchers, suffix=suffix)}[{over}])", by)


def per_second(metric: Metric, *matchers: str, by: Labels = ()) -> str:
    return total(f"rate({select(metric, *matchers)}[{INTERVAL}])", by)


def per_minute(metric: Metric, *matchers: str, by: Labels = ()) -> str:
    return f"60 * {per_second(metric, *matchers, by=by)}"


def stored(metric: Metric, *matchers: str, by: Labels = (), using: str = "sum") -> str:
    """Every replica reports the whole store, so its copies must not add up."""
    assert metric in catalogue.FROM_THE_STORE, metric.name
    return total(total(select(metric, *matchers), metric.labels, "max"), by, using)


def quantile(share: float, metric: Metric, *matchers: str, by: Labels = (), over: str = INTERVAL) -> str:
    buckets = count(metric, *matchers, by=(*by, "le"), over=over, suffix="_bucket")
    return f"histogram_quantile({share}, {buckets}) >= 0"  # an idle window gives NaN


def mean(metric: Metric, *matchers: str, by: Labels) -> str:
    amount, events = (count(metric, *matchers, by=by, suffix=suffix) for suffix in ("_sum", "_count"))
    return f"{amount} / ({events} > 0)"


def recorded(name: str) -> str:
    """From the recording rules, which know no agent and no version."""
    return f"loopwatch:{name}{{{OF_SERVICE}}}"


def recorded_figure(name: str) -> FigureQuery:
    return FigureQuery(recorded(f"{name}:ratio"), recorded(f"{name}_coverage:ratio"))


def seen(counts: str) -> str:
    """Leaves out the series in which nothing happened."""
    return f"{counts} > 0"


def part_of(part: str, whole: str) -> str:
    """Has a series, if only of 0, just where the whole is above 0."""
    return f"({part} or 0 * {whole}) and {seen(whole)}"


def share(part: str, whole: str) -> str:
    """0 if only the whole has a series, and no data if the whole is 0."""
    return f"clamp_max(({part} or 0 * {whole}) / ({whole} > 0), 1)"


def success(*matchers: str, by: Labels, over: str = RANGE) -> FigureQuery:
    """As `loopwatch_processor.common.health.success_rate`."""

    def steps(left_out: str) -> str:
        return count(catalogue.STEPS, *matchers, f'outcome!~"{left_out}"', by=by, over=over)

    calls, judged = steps("paused|blocked"), steps("paused|blocked|unverified")
    return FigureQuery(f"{share(steps('paused|blocked|failed'), calls)} and {judged} > 0", share(judged, calls))


def return_rate(*matchers: str, by: Labels, over: str = RANGE) -> FigureQuery:
    """As `common.health.return_rate` in the processor. Missing and expected signals count if they have the labels."""

    def signals(*deliveries: str) -> str:
        return count(catalogue.SIGNALS, *matchers, *deliveries, by=by, over=over)

    def adjusted(counts: str, *terms: tuple[str, Metric]) -> str:
        # Each term gets a label of its own, so that `or` keeps them all, whichever of them have no series.
        named = [
            f'label_replace({sign}{count(metric, *matchers, by=by, over=over)}, "term", "{metric.name}", "", "")'
            for sign, metric in terms
            if set(by) <= set(metric.labels)
        ]
        return total(" or ".join([counts, *named]), by)

    missing, expected = ("", catalogue.SIGNALS_MISSING), ("-", catalogue.SIGNALS_EXPECTED)
    counted = adjusted(signals('delivery!~"unknown|quarantined"'), missing, expected)
    judged = adjusted(signals('delivery!="unknown"'), missing)
    rate = share(signals('delivery="delivered"'), f"round({counted}, 1e-6)")  # or what cancels out leaves a trace
    return FigureQuery(rate, share(judged, adjusted(signals(), missing)))
