"""A made-up incident, for tests of what shows or changes one."""

import time

from loopwatch_processor.compare.rates import Share
from loopwatch_processor.incidents.model import Coincidence, Entry, Incident
from loopwatch_processor.incidents.repository import Incidents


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
    incident.record(Entry(now, "opened"))
    with database.write() as connection:
        Incidents(database).save(connection, incident, is_news=True)
    return incident
