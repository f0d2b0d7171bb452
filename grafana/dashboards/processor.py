"""The processor's own health."""

from grafana import variables
from grafana.layout import Board, Line
from grafana.panels import Column, Panel, graph, legend, number, stack, table
from grafana.queries import INTERVAL, OF_REPLICA, count, per_minute, per_second, select, total
from grafana.styles import BYTES, COLOURS, COUNT, NUMBER, PER_MINUTE, PER_SECOND, SECONDS, SHARE, below
from loopwatch_processor.alerts.thresholds import Thresholds
from loopwatch_processor.metrics import catalogue as metrics
from loopwatch_processor.metrics.catalogue import Metric

_REPLICA = legend("instance")
_JOURNAL_USE = f"{select(metrics.JOURNAL_SIZE)} / {select(metrics.JOURNAL_LIMIT)}"


def board(limits: Thresholds) -> Board:
    return Board(
        "processor",
        "Processor",
        "Whether the processor keeps up, and whether the other dashboards can be trusted.",
        variables.about_replicas(),
        {
            "Summary": [_summary(limits)],
            "Receiving and judging": [_receiving(), _judging()],
            "Limits": [_limits()],
            "Journal and forwarding": [_journal(limits)],
            "Store": [_store()],
            "Replicas": [_resources(), _replicas()],
        },
    )


def _summary(limits: Thresholds) -> Line:
    none = below(1, COUNT)
    return [
        number("Replicas down", "Those that Prometheus cannot scrape.", {"down": f"sum(1 - up{{{OF_REPLICA}}})"}, none),
        number(
            "Spans accepted",
            "Over all replicas.",
            {"spans": per_second(metrics.SPANS, 'result="accepted"')},
            PER_SECOND,
        ),
        number(
            "Fullest journal",
            "At 100% senders are pushed back.",
            {"used": f"max({_JOURNAL_USE})"},
            below(limits.processor.journal_full, SHARE),
        ),
        number(
            "Replicas without a store",
            "Those that cannot write to it. Their verdicts wait in the journal.",
            {"replicas": f"sum(1 - {select(metrics.STORE_UP)})"},
            none,
        ),
        number("Faults", "In the time range. Each has a log line.", {"faults": count(metrics.ERRORS)}, none),
        number(
            "Label overflows",
            "Events in the time range that were counted under `__overflow__`. Look for ids in names.",
            {"events": count(metrics.OVERFLOWS)},
            none,
        ),
    ]


def _parts(title: str, about: str, metric: Metric, label: str) -> Panel:
    words = [word for word in COLOURS if word in metric.help]
    return stack(title, about, label, per_second(metric, by=[label]), PER_SECOND, words)


def _receiving() -> Line:
    return [
        _parts("Requests", "OTLP requests. Senders retry only what was pushed back.", metrics.REQUESTS, "result"),
        _parts("Spans", "Many late spans call for a longer `--settle`.", metrics.SPANS, "result"),
    ]


def _judging() -> Line:
    held = {f"{_REPLICA} traces": select(metrics.OPEN_CHAINS), f"{_REPLICA} spans": select(metrics.OPEN_SPANS)}
    return [
        graph("Waiting to be judged", "Runs that go on, or wait for `--settle`.", held, COUNT),
        _parts("Traces closed", "A timeout or an eviction gives `unknown` verdicts.", metrics.CLOSED_CHAINS, "cause"),
        graph(
            "Faults by stage",
            "Faults of the processor or its disk. The log has each cause.",
            {legend("stage"): per_minute(metrics.ERRORS, by=["stage"])},
            PER_MINUTE,
        ),
    ]


def _limits() -> Line:
    return [
        graph(
            "Limits reached",
            "Something was refused, cut or judged early. Requests that are too large are under Requests.",
            {legend("limit"): per_minute(metrics.LIMIT_HITS, by=["limit"])},
            PER_MINUTE,
        ),
        graph(
            "Memory of open traces",
            "Past `open_memory`, the quietest traces wait on disk.",
            {_REPLICA: select(metrics.OPEN_SIZE)},
            BYTES,
        ),
    ]


def _journal(limits: Thresholds) -> Line:
    forwarded = {
        legend("signal", "result"): per_second(metrics.FORWARDED, by=["signal", "result"]),
        "retries": per_second(metrics.FORWARD_RETRIES),
    }
    return [
        graph(
            "Journal use",
            "Its size against `journal_size`.",
            {_REPLICA: _JOURNAL_USE},
            below(limits.processor.journal_full, SHARE),
        ),
        graph(
            "Lag",
            "What is yet to be read. If `judge` grows, add CPU or replicas. If `forward` grows, look at the backend.",
            {legend("instance", "consumer"): select(metrics.JOURNAL_LAG)},
            below(limits.processor.max_lag_mb * 2**20, BYTES),
        ),
        graph("Forwarding", "Spans and log records sent on. No data without `--forward`.", forwarded, PER_SECOND),
    ]


def _store() -> Line:
    return [
        graph(
            "Store size",
            "Replicas that share a store report the same size.",
            {"size": total(select(metrics.STORE_SIZE), using="max")},
            BYTES,
        ),
        graph(
            "Rows waiting",
            "Yet to be written. It grows while the database is slow or down.",
            {_REPLICA: select(metrics.STORE_WAITING)},
            COUNT,
        ),
        graph(
            "Rows removed",
            "By retention. Removal for `size` means that the store holds less time than `--retention`.",
            {legend("what", "cause"): per_minute(metrics.STORE_REMOVED, by=["what", "cause"])},
            PER_MINUTE,
        ),
    ]


def _resources() -> Line:
    return [
        graph(
            "CPU",
            "Cores in use. A replica judges on one core, so add replicas as this nears 1.",
            {_REPLICA: f"rate(process_cpu_seconds_total{{{OF_REPLICA}}}[{INTERVAL}])"},
            below(0.8, NUMBER),
        ),
        graph(
            "Memory",
            "Resident memory. Most of what varies is open spans.",
            {_REPLICA: f"process_resident_memory_bytes{{{OF_REPLICA}}}"},
            BYTES,
        ),
    ]


def _replicas() -> Line:
    by = ("instance", "version")
    build = total(select(metrics.BUILD), by, "max")
    age = f"max by (instance) (time() - process_start_time_seconds{{{OF_REPLICA}}})"
    uptime = f"{build} * on (instance) group_left () {age}"
    return [
        table("Versions", "A short uptime that nobody asked for is a crash.", by, Column("uptime", uptime, SECONDS)),
        graph(
            "Watching agents",
            "Agent processes that watch the fleet breakers, by their mode.",
            {legend("instance", "mode"): select(metrics.WATCHERS)},
            COUNT,
        ),
    ]
