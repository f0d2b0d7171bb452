"""Open traces keep to their memory, and their verdicts do not depend on where they wait."""

import gc
import shutil
import tempfile
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings

from benchmarks import coding_runs
from benchmarks.workload import Workload
from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.serve import checkpoint
from loopwatch_processor.store.sink import StoreSink
from loopwatch_processor.store.writer import FINDING_COLUMNS
from tests.processor.chains.test_checks import MADE_UP
from tests.processor.chains.test_time import PATIENCE, SETTLE, TIMEOUT, Served
from tests.support.random_traces import traces
from tests.support.spans import ABSENT, ERROR, GOOD, INVENTION, LONG_ERROR, Trace, judge, run

DROPPED = {"result": ERROR, "shown": ABSENT}


def spilling(folder, **limits):
    served = Served(**limits)
    served.pipeline.assembler.spill_to(Path(folder))
    return served


def spill_all(served):
    assembler = served.pipeline.assembler
    assembler._spill_down_to(0)
    assert not any(chain.pending or chain.tracker for chain in assembler.chains.values())
    return served


@pytest.mark.slow
@pytest.mark.parametrize("pause", [1, SETTLE + 5, PATIENCE - 5, TIMEOUT // 2 + 30])
@given(traces())
@settings(max_examples=25, deadline=None)
def test_a_trace_that_waits_on_disk_is_judged_as_one_in_memory(pause, spans):
    with tempfile.TemporaryDirectory() as folder:
        on_disk, in_memory = spilling(folder), Served()
        for at, span in enumerate(spans):
            for served in (on_disk, in_memory):
                served.send([span, spans[at // 2]])
            spill_all(on_disk).wait(pause)
            in_memory.wait(pause)
        assert on_disk.wait(2 * TIMEOUT).unordered() == in_memory.wait(2 * TIMEOUT).unordered()
        assert on_disk.pipeline.spans == in_memory.pipeline.spans
        assembler = on_disk.pipeline.assembler
        assert (assembler.open_bytes, assembler.open_spans, assembler.spill.size) == (0, 0, 0)


def test_runs_that_memory_cannot_hold_keep_their_verdicts(tmp_path):
    served, runs = spilling(tmp_path, memory=100_000), [run(GOOD, GOOD, DROPPED) for _ in range(40)]
    for at in range(len(runs[0])):
        for spans in runs:
            assert served.send([spans[at]]).pipeline.assembler.open_bytes <= 100_000
        served.wait(SETTLE - 1)
    assert served.pipeline.assembler.spill.size
    assert not list(tmp_path.iterdir()), "content would outlast a crash"
    assert served.wait(SETTLE).fates == [("dropped", "not_applicable")] * 40
    assert not +served.pipeline.limit_hits


def test_long_runs_that_memory_cannot_hold_keep_their_verdicts(tmp_path):
    runs = [run(GOOD, DROPPED, GOOD, ERROR) for _ in range(30)]
    short_of_memory, in_memory = spilling(tmp_path, memory=100_000), Served()
    for served in (short_of_memory, in_memory):
        for at in range(len(runs[0])):
            served.send([spans[at] for spans in runs]).wait(PATIENCE - 5)
        assert not +served.pipeline.limit_hits
    assert sorted(set(in_memory.wait(0).fates)) == [("delivered", "ignored"), ("dropped", "not_applicable")]
    assert short_of_memory.wait(0).unordered() == in_memory.wait(0).unordered()


@pytest.mark.parametrize("is_spilled", [False, True])
def test_findings_that_wait_in_a_long_run_can_be_stored_after_a_restart(is_spilled, tmp_path):
    *calls, root = run(ERROR, answer=MADE_UP)
    served = spilling(tmp_path).send(calls)
    served.wait(TIMEOUT - 30)
    if is_spilled:
        spill_all(served)
    saved = checkpoint.Checkpoint.of(served.pipeline, served.now, 0, replay_opened_after=-1)
    saved.save(tmp_path / "saved", spill=served.pipeline.assembler.spill)

    restarted, sink = spilling(tmp_path), StoreSink(Rules())
    restarted.now, restarted.pipeline.sinks = served.now, [sink]
    checkpoint.load(tmp_path / "saved", restarted.pipeline.assembler.spill).restore(restarted.pipeline)
    restarted.send([root]).wait(SETTLE + 5)
    assert "FDB-012" in {row[FINDING_COLUMNS.index("code")] for row in sink.take().findings}


def test_a_checkpoint_holds_what_is_on_disk(tmp_path):
    agent, served, sent = Trace().agent(), spilling(tmp_path), 0
    for result in (LONG_ERROR, GOOD, ERROR):
        spans = agent.call(result, arguments={"n": sent}).trace.spans
        spill_all(served).send(spans[sent:]).wait(SETTLE)
        sent = len(spans)
    saved = checkpoint.Checkpoint.of(served.pipeline, served.now, 0, replay_opened_after=-1)
    saved.save(tmp_path / "saved", spill=served.pipeline.assembler.spill)

    restarted = spilling(tmp_path)
    restarted.now, assembler = served.now, restarted.pipeline.assembler
    checkpoint.load(tmp_path / "saved", assembler.spill).restore(restarted.pipeline)
    assert (assembler.open_spans, [chain.pending for chain in assembler.chains.values()]) == (sent, [[]])
    spans = agent.say(INVENTION).end()
    report, whole = restarted.send(spans).wait(SETTLE + 5), judge(spans)
    assert (report.fates, report.codes, restarted.pipeline.spans["duplicate"]) == (whole.fates, whole.codes, sent)


def test_a_trace_on_disk_can_be_found_by_what_it_holds(tmp_path):
    served = spill_all(spilling(tmp_path).send(run(ERROR)[:-1]).send(run(GOOD)[:-1]))
    served.pipeline.assembler.close_now(lambda chain: any(each.verdict.outcome == "failed" for each in chain.pending))
    assert (len(served.pipeline.assembler.chains), len(served.tally.signals)) == (1, 1)


def test_on_a_full_disk_the_busy_service_gives_way_and_is_named(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1024**2))
    served, quiet = spilling(tmp_path, memory=100_000), run(DROPPED)
    served.send(quiet[:-1], service="quiet")
    for _ in range(100):
        served.send(run(DROPPED)[:-1], service="busy").wait(1)
        assert served.pipeline.assembler.open_bytes <= 100_000
    served.send(quiet[-1:], service="quiet").wait(SETTLE + 5)
    fates = {(signal.step.origin.service, signal.delivery) for _, signal in served.tally.signals}
    assert fates == {("busy", "unknown"), ("quiet", "dropped")}
    assert "the disk is nearly full" in caplog.text
    assert "open traces of 'busy' are judged early" in caplog.text


def coding(mark):
    return [request.replace(b"def ", mark) for request in coding_runs.interleaved(10)]


@pytest.mark.parametrize("is_spilled", [False, True])
@pytest.mark.parametrize(
    "requests",
    [
        pytest.param(lambda: Workload(1, prompts="absent").batches(100), id="no messages"),
        pytest.param(lambda: Workload(1, prompts="whole").batches(100), id="short runs"),
        pytest.param(lambda: coding(b"def "), id="resent history"),
        pytest.param(lambda: coding("\N{ROCKET}".encode()), id="wide characters"),
        pytest.param(lambda: coding("\N{ROCKET}".encode())[::12], id="only some turns"),
    ],
)
def test_the_estimate_is_near_what_is_held(requests, is_spilled, tmp_path):
    served, payloads = spilling(tmp_path), requests()
    assembler = served.pipeline.assembler
    tracemalloc.start()
    try:
        for payload in payloads:
            served.pipeline.add(Batch(BatchKind.TRACES, payload), 0)
        if is_spilled:
            spill_all(served)
        served.pipeline._reader = None  # its caches have limits of their own
        gc.collect()
        estimate, with_traces = assembler.open_bytes, tracemalloc.get_traced_memory()[0]
        assembler.chains.clear()
        assembler.spill.clear()
        assembler._first_reviews.clear()
        gc.collect()  # it empties the free lists, whose objects would still count as held
        held = with_traces - tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 0.75 < estimate / held < 1.5
