"""Fills a store from spans, through the real pipeline."""

from loopwatch_core import attributes as ours
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.text.fingerprints import signal_id
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.store.sink import Scratch
from tests.support.spans import Trace


def store_of(batches, database=None, rules=None):
    """In memory, unless a database is given. `tests.support.spans.batch` makes the batches."""
    scratch = Scratch(rules or Rules(), database)
    pipeline = Pipeline(rules or Rules(), NO_HURRY, [scratch.sink])
    for each in batches:
        pipeline.add(each, 0)
    pipeline.assembler.finish()
    assert (pipeline.assembler.errors, pipeline.unreadable_spans) == (0, 0)
    return scratch.store()


def blocked_run(rule, content=None):
    """Spans as an instrumented agent sends them, under its own scope, when a guardrail withholds a result."""
    trace = Trace()
    agent = trace.agent()
    step = {"gen_ai.agent.name": "support", ours.STEP: "search", ours.OUTCOME: "ok"}
    call = trace.span("execute_tool search", step | {"gen_ai.operation.name": "execute_tool"}, agent.root)
    named = {ours.GUARDRAIL_RULE: rule, ours.SIGNAL_ID: signal_id(call.span_id).hex()}
    guardrail = {ours.KIND: "guardrail", ours.STEP: rule, ours.OUTCOME: "blocked", ours.REASON: "guardrail"}
    trace.span(f"guardrail {rule}", guardrail | named, agent.root)
    fate = {ours.DELIVERY: "quarantined", ours.QUARANTINE_CONTENT: content} if content else {ours.DELIVERY: "dropped"}
    signal = step | named | fate | {ours.KIND: "tool", ours.FEEDBACK_TO: "support", ours.RESPONSE: "not_applicable"}
    trace.span(ours.SIGNAL_SPAN, signal, call).span_id = signal_id(call.span_id)
    return agent.end()
