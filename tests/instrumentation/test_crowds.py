"""Many threads, and many hand-written loops, at once."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import loopwatch
from loopwatch._export import backlog, otlp
from loopwatch._runtime import session
from loopwatch._runtime.runs.fast_path import read_arguments
from loopwatch._runtime.steps.operation import RequestedCall
from loopwatch._runtime.steps.waiting_loops import Loop, WaitingLoops


def test_busy_threads_give_way_to_a_sender_that_is_behind(exported, monkeypatch):
    """The sender is still importing, as at a cold start, and goes on only once a thread has waited for it."""
    monkeypatch.setattr(backlog, "CAPACITY", 400)
    monkeypatch.setattr(backlog, "_CROWDED", 50)
    monkeypatch.setattr(backlog, "_WAKE_AT", 10)
    monkeypatch.setattr(backlog, "_YIELD_SECONDS", 0.2)
    gave_way, give_way, encode = threading.Event(), backlog.Backlog._let_the_sender_run, otlp.encode
    monkeypatch.setattr(backlog.Backlog, "_let_the_sender_run", lambda self: (gave_way.set(), give_way(self)))
    monkeypatch.setattr(otlp, "encode", lambda batch: gave_way.wait(60) and encode(batch))
    tool = loopwatch.tool("get")(lambda number: {"number": number})
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(tool, range(600)))
    assert len(exported()) == 600


def test_each_of_2000_waiting_loops_is_found_without_reading_the_others(exported, monkeypatch):
    loopwatch.tool(lambda: None)()
    waiting, loops = WaitingLoops(session.active()), [Loop(Mock(), topic) for topic in range(2000)]
    for loop in loops:
        loop.asked = [RequestedCall("call_0", "get", {"id": loop.topic}, "assistant", b"")]
        waiting.add(loop)
    reads, read = [], RequestedCall.read_arguments
    monkeypatch.setattr(RequestedCall, "read_arguments", lambda asked: reads.append(asked) or read(asked))
    for loop in reversed(loops):
        assert waiting.agent_asking_for("get", None, read_arguments({"id": loop.topic})) is loop.agent
    assert len(reads) <= 2 * len(loops)
    assert [waiting.take(["call_0"], loop.topic) for loop in loops] == loops
    waiting.close()
