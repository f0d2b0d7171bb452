"""Runs to look at, and the site over a store of them."""

import re
from html import unescape

from werkzeug.test import Client

from loopwatch_core import attributes as ours
from loopwatch_core.config import Settings
from loopwatch_processor.common.access import Access
from loopwatch_processor.web import site
from tests.support.spans import ADMISSION, ERROR, GOOD, INVENTION, Trace, batch
from tests.support.stores import blocked_run

# The sample spans are from 2023.
THEN = "since=2023-11-14&until=2023-11-17"


def client_of(store, access=None, breakers=None, **settings):
    return Client(site(store, Settings(**settings), access or Access(), breakers))


def text_of(response):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def trace_of(spans):
    return spans[0].trace_id.hex()


def blocked(rule="card_filter", content="Refunds go to the card.", **resource):
    return batch(blocked_run(rule, content), scope=ours.SCOPE, **resource)


def misrouted(router="router", finder="finder", writer="writer", tool="find_parcel", result=ERROR, conversation="c-1"):
    trace = Trace()
    boss = trace.agent(router).say("Ask the finder.")
    fields = {ours.FEEDBACK_TO: router, "gen_ai.conversation.id": conversation}
    trace.agent(finder, boss.root).call(result, tool, fields=fields).end()
    trace.agent(writer, boss.root).hear(result).say(INVENTION).end()
    return boss.end()


def long_run(calls, failing):
    agent = Trace().agent()
    for number in range(calls):
        agent.prompt = agent.prompt[:1] + agent.prompt[1:][-4:]
        result = ERROR if number in failing else GOOD.replace("1", str(number))
        agent.call(result, f"tool_{number}", {"order": number})
    return agent.say(ADMISSION).end()


def parallel_run(results, agent_name="support", tool="look_up"):
    trace = Trace()
    agent = trace.agent(agent_name)
    calls = [(f"{tool}_{number}", {"order": number}) for number in range(len(results))]
    call_ids = agent.ask(*calls)
    spans = [
        agent.execute(call_id, *call, result) for call_id, call, result in zip(call_ids, calls, results, strict=True)
    ]
    for span, call_id, result in zip(spans, call_ids, results, strict=True):
        span.end_time_unix_nano = trace.now
        agent.show(call_id, result)
    return agent.say(ADMISSION).end()
