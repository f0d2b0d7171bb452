"""Measures the OpenTelemetry Collector with its span-metrics connector on one load."""

import shutil
import tempfile
import time
from pathlib import Path

from benchmarks.serve import cpu
from benchmarks.serve.loads import Load, Skipped
from benchmarks.serve.processor import Costs, send
from benchmarks.serve.senders import over_grpc
from benchmarks.sink import running_sink
from tests.stack.build import built
from tests.stack.servers import Collector, address

_FLUSH_SECONDS = 1


def measure(load: Load, at_once: int = 1) -> Costs:
    """It counts a request's spans before it answers, so it is done when its metrics have gone out once more."""
    try:
        built("otelcol")
    except (OSError, RuntimeError) as error:
        raise Skipped(f"the Collector cannot be built{'' if shutil.which('go') else ' without Go'}: {error}") from error
    with tempfile.TemporaryDirectory() as directory, running_sink() as backend:
        config = _config(listener := address(), backend.rpartition("/")[2])
        with Collector(Path(directory), config) as collector, over_grpc(listener) as export:
            export(b"")
            before = cpu.seconds(collector.pid)
            read_all = send(load, export, at_once)
            time.sleep(1.3 * _FLUSH_SECONDS)
            spent = cpu.seconds(collector.pid) - before
            if "\terror\t" in collector.log:
                raise RuntimeError(f"The Collector did not handle the load properly:\n{collector.log}")
    return Costs(read_all.seconds / read_all.spans, {"all": spent / load.spans})


def _config(listener: str, backend: str) -> dict[str, object]:
    return {
        "receivers": {"otlp": {"protocols": {"grpc": {"endpoint": listener, "max_recv_msg_size_mib": 64}}}},
        "connectors": {"span_metrics": {"metrics_flush_interval": f"{_FLUSH_SECONDS}s"}},
        "exporters": {"otlp_grpc": {"endpoint": backend, "tls": {"insecure": True}}},
        "service": {
            "pipelines": {
                "traces": {"receivers": ["otlp"], "exporters": ["span_metrics"]},
                "metrics": {"receivers": ["span_metrics"], "exporters": ["otlp_grpc"]},
            }
        },
    }
