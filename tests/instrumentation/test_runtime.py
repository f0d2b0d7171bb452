"""The API that adapters use, on a made-up framework."""

import asyncio
import functools
import gc
import inspect
import threading
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.tools import BaseTool
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from opentelemetry import trace

import loopwatch
from loopwatch import _faults
from loopwatch._runtime import Patches, begin_agent, begin_call, current
from loopwatch._runtime.runs import spans
from loopwatch_core.model.steps import Step


def begin_work(*_args, **_kwargs):
    return begin_call("tool", "work", {})


def traced(function, begin=begin_work, **hooks):
    holder = type("Holder", (), {"function": staticmethod(function)})
    Patches().trace(holder, "function", begin, **hooks)
    return holder.function


def test_a_generator_keeps_its_whole_protocol(exported):
    def echo():
        try:
            received = yield current().step.name
            yield received
        except KeyError:
            yield "caught"
        return "done"

    items = []
    generator = traced(echo, each=lambda operation, item: items.append(item))()
    assert [next(generator), generator.send("sent"), generator.throw(KeyError())] == items == ["work", "sent", "caught"]
    assert current() is None
    with pytest.raises(StopIteration, match="done"):
        next(generator)
    assert exported().one("execute_tool work")["outcome"] == "ok"


def test_a_fault_in_reading_an_item_does_not_reach_the_app(exported, monkeypatch):
    def letters():
        yield from "ab"

    def broken(operation, item):
        raise KeyError(item)

    monkeypatch.setattr(_faults, "strict", False)
    monkeypatch.setattr(_faults, "counts", Counter())
    assert list(traced(letters, each=broken)()) == ["a", "b"]
    assert _faults.counts == {broken.__qualname__: 2}


def test_a_waiting_generator_does_not_keep_the_item_that_it_gave(exported):
    def pages():
        yield {"a page"}

    stream = traced(pages)()
    page = weakref.ref(next(stream))
    assert page() is None
    stream.close()


def test_an_async_generator_keeps_its_whole_protocol(exported):
    async def echo():
        try:
            received = yield current().step.name
            yield received
        except KeyError:
            yield "caught"
        raise TimeoutError

    async def main():
        generator = traced(echo)()
        items = [await anext(generator), await generator.asend("sent"), await generator.athrow(KeyError())]
        with pytest.raises(TimeoutError):
            await anext(generator)
        return items

    assert asyncio.run(main()) == ["work", "sent", "caught"]
    assert exported().one("execute_tool work")["reason"] == "timeout"


def test_an_async_generator_that_is_left_open_is_closed_once_with_the_loop(exported, caplog):
    kept, cleaned = [], []

    async def endless():
        try:
            yield 1
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    async def main():
        kept.append(traced(endless)())
        await anext(kept[0])

    asyncio.run(main())
    assert (cleaned, caplog.messages) == ([True], [])
    assert exported().one("execute_tool work")["outcome"] == "paused"


def test_a_span_that_a_generator_holds_open_stays_the_parent_of_its_later_spans(set_app_provider):
    def generate():
        with trace.get_tracer("app").start_as_current_span("outer"):
            yield
            trace.get_tracer("app").start_span("inner").end()

    backend = set_app_provider()
    loopwatch.instrument()
    for _ in traced(generate)():
        assert not trace.get_current_span().get_span_context().is_valid
    inner, outer, ours = backend.get_finished_spans()
    assert (inner.parent.span_id, outer.parent.span_id) == (outer.context.span_id, ours.context.span_id)


def test_a_coroutine_behind_a_plain_decorator_is_followed_to_its_end(exported):
    async def fetch():
        return "Error: timed out"

    assert inspect.iscoroutinefunction(traced(fetch))
    assert asyncio.run(traced(functools.wraps(fetch)(lambda: fetch()))()) == "Error: timed out"
    assert exported().one("execute_tool work")["outcome"] == "failed"


def test_a_call_that_is_wrapped_twice_is_one_step(exported):
    assert traced(traced(lambda: "fine"))() == "fine"
    assert exported().names == ["execute_tool work"]


def test_parallel_calls_are_tracked_in_the_order_of_their_start(exported):
    agent = begin_agent("assistant")
    for ending_order in (1, -1, 1):
        calls = [begin_call("tool", name, {}, parent=agent) for name in ("left", "right")]
        for call in calls[::ending_order]:
            call.returned("the same")
            call.end()
    agent.end()
    assert "(left, right)" in exported().named("execute_tool right")[-1].findings["FDB-010"]


def test_a_failure_does_not_wait_for_a_slow_call_and_that_may_outlive_the_run(exported, receiver):
    agent = begin_agent("assistant")
    slow, quick = (begin_call("tool", name, {}, parent=agent) for name in ("slow", "quick"))
    quick.raised(TimeoutError())
    quick.end()
    assert receiver.wait_for("execute_tool quick")
    agent.end()
    slow.raised(TimeoutError())
    slow.end()
    assert [signal[:3] for signal in exported().signals] == [
        (name, "assistant", "unknown") for name in ("quick", "slow")
    ]


def test_calls_from_many_threads_are_all_counted(exported):
    def fail(number):
        call = begin_call("tool", "work", {"number": number})
        call.raised(TimeoutError())
        call.end()

    agent = begin_agent("assistant")
    with agent.active(), ThreadPoolExecutor(8) as pool:
        list(pool.map(fail, range(300)))
    agent.end()
    spans = exported()
    assert len(spans.named("execute_tool work")) == len(spans.signals) == spans.roots[0]["signal.count"] == 300


def count_steps():
    gc.collect()
    return len({id(each) for holder in gc.get_objects() for each in gc.get_referents(holder) if type(each) is Step})


def test_a_long_run_keeps_little_and_an_ended_one_nothing():
    loopwatch.instrument()
    before = count_steps()
    agent = begin_agent("assistant")
    run = agent.run
    for number in range(1000):
        call = begin_call("tool", "work", {}, call_id=str(number), parent=agent)
        if number % 2:  # the others are never ended
            call.returned(f"result {number}")
            call.end()
    assert max(len(run.tracking.start_order.calls), len(run._readings), len(run.tracking.trails)) <= 128
    agent.end()
    del agent, call
    assert count_steps() <= before


def test_a_bug_in_an_adapter_is_counted_logged_once_and_not_raised(exported, monkeypatch, caplog):
    def broken(*_args):
        raise RuntimeError("private content")

    monkeypatch.setattr(_faults, "strict", False)
    functions = [traced(lambda: "fine", begin=broken), traced(lambda: "fine", finish=broken)]
    assert [function() for function in functions] == ["fine", "fine"]
    assert exported().one("execute_tool work")["outcome"] == "unverified"
    assert sum(_faults.counts.values()) == 2
    assert len(caplog.messages) == 1
    assert "private content" not in caplog.text


def test_an_exception_that_cannot_be_printed_still_fails_its_step(exported, monkeypatch):
    class UnprintableError(Exception):
        def __str__(self):
            raise TypeError

    def fail():
        raise UnprintableError

    monkeypatch.setattr(_faults, "strict", False)
    with pytest.raises(UnprintableError):
        traced(fail)()
    assert exported().one("execute_tool work").attributes["error.type"] == "UnprintableError"


def test_a_hook_that_a_version_lacks_leaves_the_others_working(exported, monkeypatch, caplog):
    monkeypatch.setattr(_faults, "strict", False)
    framework = type("Framework", (), {"run": lambda self: "fine"})
    Patches().trace(framework, "renamed run", begin_work)
    assert framework().run() == "fine"
    assert exported().names == ["execute_tool work"]
    assert "Framework.renamed" in caplog.text


def test_uninstrument_restores_everything_and_instrument_is_idempotent():
    owners = (BaseTool, BaseStore, InMemoryStore, threading.Thread, ThreadPoolExecutor)
    before = [dict(vars(owner)) for owner in owners]
    loopwatch.instrument()
    patched = [dict(vars(owner)) for owner in owners]
    loopwatch.instrument()
    assert [dict(vars(owner)) for owner in owners] == patched
    assert all(old != new for old, new in zip(before, patched, strict=True))
    loopwatch.uninstrument()
    assert [dict(vars(owner)) for owner in owners] == before


def test_another_librarys_wrappers_keep_working_below_and_above_ours(exported):
    wrapt = pytest.importorskip("wrapt")
    framework = type("Framework", (), {"run": lambda self: "fine"})
    seen = []

    def theirs(wrapped, instance, args, kwargs):
        seen.append((type(instance), args))
        return wrapped(*args, **kwargs)

    patches = Patches()
    wrapt.wrap_function_wrapper(framework, "run", theirs)
    patches.trace(framework, "run", begin_work)
    wrapt.wrap_function_wrapper(framework, "run", theirs)
    framework().run()
    patches.undo()
    framework().run()
    assert seen == [(framework, ())] * 4
    assert exported().names == ["execute_tool work"]


@pytest.mark.parametrize(
    ("variable", "value", "spans"),
    [
        ("OTEL_SDK_DISABLED", "True", 0),
        ("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "redis, loopwatch", 0),
        ("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "loopwatch.langgraph", 0),
        ("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "langgraph", 1),
    ],
)
def test_the_standard_switches(set_app_provider, monkeypatch, variable, value, spans):
    backend = set_app_provider()
    monkeypatch.setenv(variable, value)
    loopwatch.instrument()
    InMemoryStore().get(("users",), "ada")
    assert len(backend.get_finished_spans()) == spans


@pytest.mark.parametrize(("name", "operation"), [("notes.add", "upsert_memory"), ("notes.adelete", "delete_memory")])
def test_a_memory_span_names_its_store_and_its_operation(name, operation):
    attributes = spans.of_step(Step(b"", "memory_write", name, 0, 0)).attributes
    assert (attributes["gen_ai.memory.store.id"], attributes["gen_ai.operation.name"]) == ("notes", operation)
