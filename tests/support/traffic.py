"""Seeded traffic, for trying `diff` hundreds of times. A run is a list of labels, one for each event."""

import math
from collections import Counter

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.steps import Finding, Origin, Signal
from loopwatch_core.outcome.verdicts import OK, Verdict
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.compare.sources import Stored, Traces
from loopwatch_processor.pipeline.chains.judged import Judged, JudgedRun
from loopwatch_processor.pipeline.record import Record
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.observations import roll_up
from loopwatch_processor.store.rows import Labels
from loopwatch_processor.store.series import Catalogue
from loopwatch_processor.store.sink import StoreSink
from loopwatch_processor.store.store import Store
from loopwatch_processor.store.writer import RowBatch, RowWriter

START = 1_699_999_200  # a whole hour
RUN = Labels("run", "shop", "production", "", "", "support", outcome="completed")
FAILURE_RATES = {"search": 0.02, "order": 0.05, "shell": 0.3, "email": 0.1, "rare": 0.05}


def call(tool, outcome="ok", reason="", shape="object:id,text", agent="support", delivery="delivered"):
    step = RUN._replace(what="step", agent=agent, kind="tool", step=tool, outcome=outcome, reason=reason)
    if outcome == "ok":
        return [step._replace(shape=shape)]
    response = "continued" if delivery == "delivered" else "not_applicable"
    signal = step._replace(what="signal", feedback_to=agent, delivery=delivery, response=response)
    return [step, signal, step._replace(what="finding", code="FDB-001")]


def traffic(draw, runs, rates=None):
    """Each period has its own mix of tools. A few runs are long, and a few get stuck on one failing call."""
    mix = [draw.uniform(0.2, 1) * (0.02 if tool == "rare" else 1) for tool in FAILURE_RATES]
    made = []
    for _ in range(runs):
        run = [RUN]
        for tool in draw.choices(list(FAILURE_RATES), mix, k=2):
            rate, reason = (FAILURE_RATES | (rates or {}))[tool], draw.choice(["timeout", "not_found"])
            if draw.random() < 0.03:
                run += call(tool, "failed", reason) * draw.randint(5, 30)
            shape = "array" if draw.random() < 0.02 else "object:id,text"
            for _ in range(math.ceil(draw.lognormvariate(0, 1))):
                run += call(tool, "failed", reason) if draw.random() < rate else call(tool, shape=shape)
        made.append(run)
    return made


def timed(runs, start=START, every=10):
    """Each with its time and its trace id, which is made of that time."""
    return [(at * SECOND, f"{at:032x}", run) for at, run in zip(range(start, 2**40, every), runs, strict=False)]


def judged(at, trace_id, run):
    """The run as the pipeline hands it over."""
    out, last = Judged(trace_id=bytes.fromhex(trace_id)), None
    for number, labels in enumerate(run):
        origin = Origin(labels.service, labels.environment, labels.version, "", labels.policy)
        if labels.what in ("run", "step"):
            outcome = "ok" if labels.outcome == "completed" else labels.outcome
            verdict = OK if outcome == "ok" else Verdict(outcome, labels.reason or None)
            span_id = (at + number).to_bytes(8, "big")
            last = Record(span_id, labels.kind or "agent", labels.step or labels.agent, at, at, verdict, labels.agent)
            last.origin, last.shape, last.run = origin, labels.shape, at.to_bytes(8, "big")
        if labels.what == "run":
            out.runs.append(JudgedRun(last, labels.outcome, 0, 0))
        elif labels.what == "step":
            out.steps.append(last)
        elif labels.what == "signal":
            out.signals.append(Signal(last, labels.feedback_to, labels.delivery, labels.response))
        else:
            out.findings.append(Finding(labels.code, last, ""))
    out.context = out.steps
    return out


def as_traces(timed_runs):
    traces = Traces()
    for each in timed_runs:
        traces.on_judged(judged(*each))
    return traces


def as_stored(timed_runs):
    sink, database = StoreSink(Rules()), Database.in_memory()
    for each in timed_runs:
        sink.on_judged(judged(*each))
    RowWriter(database, "tests").write(sink.take())
    roll_up(database, 0)
    return Stored(Store(database))


def as_counted(timed_runs):
    """A store with counts and no observations, as an older release leaves it."""
    row_batch, catalogue, ids = RowBatch(), Catalogue(), {}
    for at, trace_id, run in timed_runs:
        for labels, total in Counter(run).items():
            series = ids.get(labels) or ids.setdefault(labels, catalogue.id_of(labels))
            if labels.what != "finding":
                row_batch.totals.add(at // SECOND // 60 * 60, series, total, at, bytes.fromhex(trace_id))
                continue
            for number in range(total):
                step_id = f"{labels.agent} {labels.step} {labels.reason} {number}".encode()
                row_batch.findings.append(
                    (bytes.fromhex(trace_id), step_id, series, at, 0, step_id, labels.code, "", "")
                )
    row_batch.series, database = catalogue.labels, Database.in_memory()
    RowWriter(database, "tests").write(row_batch)
    return Stored(Store(database))
