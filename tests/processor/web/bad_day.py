"""A day of a made-up shop, as spans, played through the real pipeline and the real detector."""

import json
import random
import time

from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.incidents.detection import Detection
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.store.sink import StoreSink
from loopwatch_processor.store.store import Store
from loopwatch_processor.store.writer import RowWriter
from tests.support.incidents import ending_at
from tests.support.spans import ADMISSION, ERROR, SECOND, Trace, batch, key_values

MINUTE = 60 * SECOND
_NOTHING = '{"results": []}'


def _run(draw, end, is_refund_broken, is_index_broken):
    trace, order = Trace(), {"order": draw.randrange(10**6)}
    agent = trace.agent()
    user = {"gen_ai.conversation.id": f"user-{draw.randrange(400)}"}
    agent.root.attributes.extend(key_values(user))
    found = json.dumps({"results": [{"id": order["order"], "text": "Refunds take five days."}]})
    is_empty = draw.random() < (0.65 if is_index_broken else 0.08)
    agent.call(_NOTHING if is_empty else found, "search_policies", order, fields=user)
    if draw.random() < 0.5:
        agent.call(ERROR if draw.random() < 0.1 else found, "find_parcel", order, fields=user)
    is_down = is_refund_broken and draw.random() < 0.85
    agent.call(json.dumps({"status": "queued"} | order), "refund", order, fields=user)
    if is_down:
        request = {"http.request.method": "POST", "http.response.status_code": 503, "server.address": "payments"}
        below = trace.span("POST", request, agent.last_call, raises="HTTPError: 503")
        below.kind = below.SPAN_KIND_CLIENT
        agent.last_call.end_time_unix_nano = trace.now
    return ending_at(end, trace, agent.say(ADMISSION).end())


def bad_day(database, hours=20, runs_an_hour=25, bad_minutes=40, runs_a_minute=6, service="shop"):
    """A release breaks `refund`, which hides it. `search_policies` has found less for six hours."""
    draw, now, rules = random.Random(5), time.time_ns(), Rules()
    release = now - bad_minutes * MINUTE
    past = range(release - hours * 60 * MINUTE, release, 60 * MINUTE)
    rounds = [(start, 60 * MINUTE, runs_an_hour) for start in past]
    rounds += [(start, MINUTE, runs_a_minute) for start in range(release, now, MINUTE)]
    sink, writer, clock = StoreSink(rules), RowWriter(database, "sample"), [0]
    pipeline, detection = Pipeline(rules, NO_HURRY, [sink]), Detection(database, rules, lambda: clock[0])
    for start, length, runs in rounds:
        resource = {
            "deployment.environment.name": "production",
            "service.version": "2.4.0" if start >= release else "2.3.1",
        }
        for number in range(1, runs + 1):
            faults = start >= release + 2 * MINUTE, start >= release - 360 * MINUTE
            pipeline.add(batch(_run(draw, start + length * number // runs, *faults), service=service, **resource), 0)
        pipeline.assembler.finish()
        writer.write(sink.take())
        clock[0] = start + length
        detection.catch_up()
    return Store(database)
