"""Stores with failures and evaluations in them, for admission, reflection and lessons."""

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.steps import Origin
from loopwatch_processor.pipeline.record import Evaluation
from loopwatch_processor.store.sink import Scratch
from tests.support.spans import ERROR, INVENTION, SECOND, Trace, batch

START = 1_700_000_000 * SECOND
DAY = 86400 * SECOND
NOW = START + DAY


def failing(result=ERROR, at=START, answer=INVENTION, **call):
    trace = Trace()
    trace.now = at
    agent = trace.agent()
    agent.call(result, **call)
    return agent.say(answer).end()


def batches(count, service="shop", environment="prod", **options):
    place = {"service": service, "deployment.environment.name": environment}
    return [batch(failing(**options), **place) for _ in range(count)]


def evaluate(database, *given, conversation=""):
    """Each is a trace id, a label, a source and a time."""
    scratch = Scratch(Rules(), database)
    for trace_id, label, source, at in given:
        scratch.sink.on_evaluation(
            Evaluation(trace_id, b"", Origin("shop", "prod"), "helpful", label, None, at, source, conversation)
        )
    return scratch.store()
