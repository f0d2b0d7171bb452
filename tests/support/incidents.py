"""A made-up incident, for tests of what shows or changes one, and runs to make real ones of."""

import time

from loopwatch_processor.compare.rates import Share
from loopwatch_processor.incidents.model import Coincidence, HistoryEntry, Incident
from loopwatch_processor.incidents.repository import Incidents
from tests.support.spans import ADMISSION, GOOD, SECOND, Trace


def run_at(end, result=GOOD, raises=None, calls=1, fields=None, agent="support", tool="refund", before=None):
    """The spans of a run that ends at this time. `raises` is the agent's exception, and `before` an earlier call."""
    trace = Trace()
    running = trace.agent(agent)
    if before:
        running.call(**before)
    for _ in range(calls if result is not None else 0):
        running.call(result, tool, fields=fields)
    return ending_at(end, trace, running.say(ADMISSION).end(raises))


def ending_at(end, trace, spans):
    for span in spans:  # a second between two spans becomes a millisecond
        span.start_time_unix_nano = end - (trace.now - span.start_time_unix_nano) // 1000
        span.end_time_unix_nano = end - (trace.now - span.end_time_unix_nano) // 1000
    return spans


def runs_until(end, *results, every=SECOND):
    return [run_at(end - every * left, result) for left, result in zip(range(len(results))[::-1], results, strict=True)]


def stored_incident(database, **fields):
    now = time.time_ns()
    given = {
        "id": "abcdef012345",
        "service": "shop",
        "environment": "production",
        "agent": "support",
        "kind": "tool",
        "step": "refund",
        "measure": "failed",
        "summary": "failed",
        "runs": 9,
        "conversations": 7,
        "began": now - 600 * 10**9,
        "last_seen": now,
        "opened": now,
        "first_trace_id": "1" * 32,
        "before": Share(0, 500),
        "after": Share(9, 9),
        "changed": [Coincidence("version", "1", "2", now)],
    }
    incident = Incident(**given | fields)
    incident.record(HistoryEntry(now, "opened"))
    with database.write() as connection:
        Incidents(database).save(connection, incident, is_news=True)
    return incident
