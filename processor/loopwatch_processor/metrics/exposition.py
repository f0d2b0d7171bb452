"""Answers a scrape, which changes no state.

prometheus-client escapes every label of every line anew: through a custom collector, 50,000 series took 0.58 s of CPU,
against 0.02 s here. So it writes only the process's own metrics.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain
from typing import Any, Final

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.exposition import choose_encoder, gzip_accepted
from prometheus_client.utils import floatToGoString

from loopwatch_processor.metrics.catalogue import Metric
from loopwatch_processor.metrics.recorder import Recorder
from loopwatch_processor.metrics.series import Family, Labels, Series, spelled
from loopwatch_processor.otlp.compression import GZIP_WINDOW

Values = Mapping[Labels, float | Sequence[float]]  # a histogram's are its observations
Source = Callable[[], Iterable[tuple[Metric, Values]]]  # for figures that other parts keep themselves

_OPEN_METRICS: Final = "application/openmetrics-text"
_COMPRESSED_AT_ONCE: Final = 2 << 20


class Exposition:
    """A WSGI app. A new recorded series reads 0 for `warmup` seconds, so that increase() sees its first event."""

    def __init__(self, recorder: Recorder, warmup: float, sources: Sequence[Source] = ()) -> None:
        self._recorder = recorder
        self._warmup = warmup
        self._sources = sources
        self._process = CollectorRegistry()
        ProcessCollector(registry=self._process)

    def __call__(self, environ: dict[str, Any], start_response: Callable[..., Any]) -> list[bytes]:
        encode, chosen = choose_encoder(environ.get("HTTP_ACCEPT", ""))
        open_metrics = chosen.startswith(_OPEN_METRICS)
        # `chosen` echoes whichever version was asked for, though we write only these.
        version = f"{_OPEN_METRICS}; version=1.0.0" if open_metrics else "text/plain; version=0.0.4"
        headers = [("Content-Type", f"{version}; charset=utf-8")]
        # The process's come last, as they end with OpenMetrics' `# EOF`.
        parts = chain(self.families(open_metrics), [encode(self._process)])
        if gzip_accepted(environ.get("HTTP_ACCEPT_ENCODING", "")):
            headers.append(("Content-Encoding", "gzip"))
            body = [b"".join(_compressed(parts))]
        else:
            body = list(parts)
        start_response("200 OK", [*headers, ("Content-Length", str(sum(map(len, body))))])
        return [] if environ["REQUEST_METHOD"] == "HEAD" else _in_pieces(body)

    def families(self, open_metrics: bool = False) -> Iterator[bytes]:
        """Only OpenMetrics has exemplars."""
        warm_if_before = self._recorder.clock() - self._warmup
        for family in self._recorder.families.values():
            yield _header(family.metric, open_metrics) + b"".join(_recorded(family, warm_if_before, open_metrics))
        for read in self._sources:
            for metric, values in read():
                yield _header(metric, open_metrics) + b"".join(_given(metric, values))


def _compressed(parts: Iterable[bytes]) -> Iterator[bytes]:
    """In few calls, since each gives up the interpreter's lock, and waits for the judge to give it back."""
    deflater, waiting = zlib.compressobj(zlib.Z_BEST_SPEED, wbits=GZIP_WINDOW), bytearray()
    for part in parts:
        waiting += part
        if len(waiting) >= _COMPRESSED_AT_ONCE:
            yield deflater.compress(waiting)
            waiting.clear()
    yield deflater.compress(waiting) + deflater.flush()


def _in_pieces(body: list[bytes], size: int = 1 << 20) -> list[bytes]:
    """cheroot copies all that is left of a write each time that the socket takes a part."""
    return [part[at : at + size] for part in body for at in range(0, len(part), size)]


def _header(metric: Metric, open_metrics: bool) -> bytes:
    name = metric.name.removesuffix("_total") if open_metrics and metric.type == "counter" else metric.name
    text = metric.help.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"" if open_metrics else '"')
    return f"# HELP {name} {text}\n# TYPE {name} {metric.type}\n".encode()


def _recorded(family: Family, warm_if_before: float, with_exemplars: bool) -> Iterator[bytes]:
    name, bounds = family.metric.name.encode(), _bounds(family.metric)
    for series in family.series.copy().values():
        is_warm = series.created <= warm_if_before
        total = series.total if is_warm else 0
        if series.buckets:
            counts = list(accumulate(series.buckets.copy())) if is_warm else [0] * len(bounds)
            yield _histogram(name, series.spelled, bounds, counts, total)
        else:
            exemplar = _exemplar(series) if total and with_exemplars else b""
            yield b"%b{%b} %d.0%b\n" % (name, series.spelled, total, exemplar)


def _given(metric: Metric, values: Mapping[Labels, Any]) -> Iterator[bytes]:
    name, bounds = metric.name.encode(), _bounds(metric)
    for labels, value in values.items():
        text = spelled(metric, labels)
        if metric.buckets:
            counts = [*(sum(each <= bound for each in value) for bound in metric.buckets), len(value)]
            yield _histogram(name, text, bounds, counts, sum(value))
        else:
            yield b"%b%b %b\n" % (name, text and b"{%b}" % text, _number(value))


def _exemplar(series: Series) -> bytes:
    trace_id, span_id = series.trace_id, series.span_id
    if len(trace_id) != 16 or len(span_id) > 8:
        return b""
    return f' # {{span_id="{span_id.hex()}",trace_id="{trace_id.hex()}"}} 1.0'.encode()


def _histogram(name: bytes, labels: bytes, bounds: list[bytes], counts: list[int], total: float) -> bytes:
    start = b"%b_bucket{%b" % (name, labels)
    buckets = [b'%b,le="%b"} %d.0\n' % (start, bound, count) for bound, count in zip(bounds, counts, strict=True)]
    sums = b"%b_count{%b} %d.0\n%b_sum{%b} %b\n" % (name, labels, counts[-1], name, labels, _number(total))
    return b"".join(buckets) + sums


def _bounds(metric: Metric) -> list[bytes]:
    return [*map(_number, metric.buckets), b"+Inf"]


def _number(value: float) -> bytes:
    text: str = floatToGoString(value)  # type: ignore[no-untyped-call]
    return text.encode()
