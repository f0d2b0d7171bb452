"""Real processes, which the kernel holds to 1 GB, get the largest inputs."""

import gzip
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import grpc
import pytest

from loopwatch_processor.pipeline.dialects.values import MAX_ATTRIBUTE
from loopwatch_processor.serve.child import ChildProcessor, clean_environment
from tests.processor.limits import extremes
from tests.processor.limits.extremes import JSON, MIB, SPANS, bomb, deep_result, export, post, request_of
from tests.support.serving import send
from tests.support.spans import ERROR, GOOD, batch, json_line, run

resource = pytest.importorskip("resource")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's prlimit and /proc")]

CAP = 10**9
REQUESTS = "loopwatch_processor_requests_total"
HITS = "loopwatch_processor_limit_hits_total"
long_trace = cache(extremes.long_trace)


def cap(process):
    resource.prlimit(process.pid, resource.RLIMIT_DATA, (CAP, CAP))


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    with ChildProcessor(tmp_path_factory.mktemp("capped")) as processor:
        cap(processor.process)
        yield processor


@pytest.fixture
def go_on(capped, request):
    """Sends a healthy run, and gives the scrape that has it and all that was sent before it."""

    def scrape():
        service = request.node.name
        send(capped, run(ERROR), service=service)
        found = capped.wait_for(lambda scrape: scrape.total("loopwatch_findings_total", service_name=service))
        peak = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{capped.process.pid}/status").read_text())
        assert int(peak[1]) * 1024 < CAP
        assert found.total("loopwatch_processor_errors_total") == 0
        assert "Traceback" not in capped.log
        return found

    return scrape


def test_bombs_on_every_transport_at_once(capped, go_on):
    sends = [
        lambda: post(capped.http, bomb(), encoding="gzip").status,
        lambda: post(capped.http, bomb(), JSON, "gzip").status,
        lambda: export(capped.grpc, bomb()),
    ]
    assert [each() for each in sends] == [413, 413, "RESOURCE_EXHAUSTED"]
    assert export(capped.grpc, bytes(70 * MIB), grpc.Compression.Gzip) == "RESOURCE_EXHAUSTED"
    with ThreadPoolExecutor(9) as pool:
        replies = list(pool.map(lambda each: each(), sends * 3))
    assert set(replies) <= {413, "RESOURCE_EXHAUSTED", 503, "UNAVAILABLE"}
    scrape = go_on()
    assert scrape.total(REQUESTS, result="too_large") + scrape.total(HITS, limit="request_memory") == 13


def test_requests_of_millions_of_empty_parts(capped, go_on):
    assert export(capped.grpc, request_of(beside=b"\x12\x00" * 30_000_000)) == "RESOURCE_EXHAUSTED"
    assert post(capped.http, b'{"resourceSpans":[' + b"{}," * 20_000_000 + b"{}]}", JSON).status == 413
    go_on()


def test_a_result_that_is_too_deep_or_too_large(capped, go_on):
    send(capped, deep_result(), service="odd")
    assert post(capped.http, json_line(deep_result(SPANS + 1)).replace("shop", "odd").encode(), JSON).status == 200
    send(capped, run({"result": "x" * (MAX_ATTRIBUTE + 1), "shown": GOOD}), service="odd")
    scrape = go_on()
    assert scrape.total("loopwatch_runs_total", service_name="odd") == 3
    assert (scrape.total(HITS, limit="nesting_depth"), scrape.total(HITS, limit="attribute_size")) == (2, 1)


@pytest.mark.parametrize("shape", ["flat", "deep"])
def test_a_long_trace_is_judged_whole(capped, go_on, shape):
    assert export(capped.grpc, long_trace(shape)) == "OK"
    capped.wait_for(lambda scrape: scrape.total("loopwatch_runs_total", service_name=shape))  # others may overtake it
    scrape = go_on()
    assert scrape.total("loopwatch_runs_total", service_name=shape, state="completed") == 1
    assert scrape.total("loopwatch_steps_total", service_name=shape) == SPANS
    assert scrape.total(HITS, limit="open_traces") + scrape.total(HITS, limit="spans_per_trace") == 0


def analyze(folder, **files):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    command = [sys.executable, "-m", "loopwatch_processor", "analyze", "--format", "json", *files]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, env=clean_environment(), text=True, **pipes) as process:
        cap(process)
        output, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    return json.loads(output)["summary"], errors


def test_analyze_names_a_bomb_and_reads_the_other_files(tmp_path):
    files = {"deep": json_line(deep_result()).encode(), "healthy": gzip.compress(batch(run(ERROR)).payload)}
    summary, errors = analyze(tmp_path, bomb=bomb(), **files)
    assert (summary["traces"], summary["spans"]) == (2, 8)
    assert re.search(r"bomb: .* unpack", errors)


@pytest.mark.parametrize("shape", ["flat", "deep"])
def test_analyze_reads_a_long_trace(tmp_path, shape):
    summary, _ = analyze(tmp_path, trace=long_trace(shape))
    assert (summary["traces"], summary["spans"]) == (1, SPANS)
