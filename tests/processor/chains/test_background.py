"""A large trace is judged beside the others, and to the same verdicts."""

import threading
from concurrent.futures import wait

import pytest

from loopwatch_processor.pipeline.chains import background
from loopwatch_processor.pipeline.chains.chain import Chain
from loopwatch_processor.serve import checkpoint
from tests.processor.chains.test_time import SETTLE, TIMEOUT, Served
from tests.support.programs import PATIENCE
from tests.support.spans import ERROR, GOOD, INVENTION, Trace, judge, run


@pytest.fixture
def gate(monkeypatch):
    """Traces of ten spans are large here, and the second thread waits until the gate is set."""
    gate, tree_of = threading.Event(), Chain.tree_of

    def held_up(chain, *given):
        assert threading.current_thread() is threading.main_thread() or gate.wait(PATIENCE)
        return tree_of(chain, *given)

    monkeypatch.setattr(background, "LARGE", 10)
    monkeypatch.setattr(Chain, "tree_of", held_up)
    yield gate
    gate.set()


def serving(**limits):
    served = Served(**limits)
    served.pipeline.assembler.background.enabled = True
    return served


def let_through(served, gate):
    tasks = served.pipeline.assembler.background.tasks
    assert tasks
    gate.set()
    wait([task.judged for task in tasks.values()], PATIENCE)
    return served.wait(1)


def long_agent():
    agent = Trace().agent()
    for page in range(6):
        agent.call(GOOD, arguments={"page": page})
    return agent.call(ERROR, name="get_hours")


def test_other_traces_are_judged_meanwhile_and_a_checkpoint_holds_it(gate):
    *spans, last_chat, root = long_agent().say(INVENTION).end()
    served = serving().send([*spans, last_chat, root])
    served.wait(SETTLE)
    assert served.send(run(ERROR)).wait(SETTLE).tally.runs.total() == 1
    (saved,) = checkpoint.Checkpoint.of(served.pipeline, served.now, 0, served.now).chains
    assert len(saved.pending) == len(spans) + 2
    assert let_through(served, gate).fates == [("delivered", "ignored")] * 2
    assert (served.pipeline.assembler.open_bytes, served.pipeline.assembler.background.weight) == (0, 0)


def test_a_span_that_comes_meanwhile_is_a_late_one(gate):
    *spans, last_chat, root = long_agent().say(INVENTION).end()
    aside, plain = serving().send([*spans, root]), Served().send([*spans, root])
    for served in (aside, plain):
        served.wait(SETTLE)
        served.send([last_chat])
    let_through(aside, gate)
    assert aside.send([last_chat]).wait(SETTLE).unordered() == plain.wait(SETTLE).unordered()


def test_a_long_run_goes_on_while_its_older_part_is_released(gate):
    agent = long_agent()
    served = serving().send(agent.trace.spans)
    served.wait(TIMEOUT // 2 + SETTLE)
    spans = agent.say(INVENTION).end()
    let_through(served.send(spans), gate)
    report, whole = served.wait(2 * SETTLE), judge(spans)
    assert (report.fates, report.codes, len(report.steps)) == (whole.fates, whole.codes, len(whole.steps))


def test_a_stop_waits_for_it(gate):
    served = serving().send(long_agent().say(INVENTION).end())
    served.wait(SETTLE)
    gate.set()
    served.pipeline.assembler.finish()
    assert (served.tally.runs.total(), served.pipeline.assembler.chains) == (1, {})


def test_a_runaway_trace_loses_no_span(gate):
    gate.set()
    served, spans = serving(spans_per_trace=12), run(*({"result": GOOD, "arguments": {"n": n}} for n in range(50)))
    for at in range(0, len(spans), 5):
        served.send(spans[at : at + 5])
        assert served.pipeline.assembler.open_spans <= 3 * 12 + 5
    served.pipeline.assembler.finish()
    assert len(served.wait(0).steps) == len(spans)


def test_an_error_there_is_counted_and_frees_the_trace(gate, monkeypatch):
    monkeypatch.setattr(Chain, "close", lambda *_: 1 / 0)
    assembler = serving().send(long_agent().say(INVENTION).end()).pipeline.assembler
    assembler.finish()
    assert (assembler.errors, assembler.open_bytes, assembler.background.tasks) == (1, 0, {})
