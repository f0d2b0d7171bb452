"""What the processor's store must hold for the panels about incidents and closing the loop."""

import time
from contextlib import contextmanager

from benchmarks.forecast import Scenario, simulate
from loopwatch_core.config import Settings
from loopwatch_processor.incidents.operations import IncidentOperations
from loopwatch_processor.learning.gate.repository import GateRecord, GateRecords
from loopwatch_processor.learning.lessons.repository import LessonRepository
from loopwatch_processor.learning.policies.operations import Answered, PolicyOperations, Reference, Value
from loopwatch_processor.learning.reflect.reflection import reflect
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.store import Store
from tests.processor.learning.forecast.samples import add_evaluations, add_history
from tests.support.incidents import stored_incident

SERVICE = ("learner", "production")
_DAY = 86400 * 10**9


def prepare(directory):
    """Before the processor starts there, so that its first forecast has a history."""
    with _store_in(directory) as store:
        database, now = store.database, time.time_ns()
        add_history(database, simulate(Scenario(10), seed=0, hours=12 * 24).history, now, *SERVICE)
        for run, passed in (("first", 1), ("second", 0)):
            add_evaluations(database, [(passed, 1)], now, *SERVICE, name="tickets", case="refund", run=run)
        LessonRepository(database, Settings()).add("Ask for the order's number first.", "me", service=SERVICE[0])
        _change_a_policy(database, now)
        stored_incident(database, service=SERVICE[0])
        muted = stored_incident(database, service=SERVICE[0], id="0123456789ab", step="export")
        IncidentOperations(database).mute(muted.id, 3600, "me")


def propose(directory):
    with _store_in(directory) as store:
        reflect(store, Settings(), time.time_ns())


def _change_a_policy(database, now):
    """The first version answers a signal and passes its gate. The second fails its gate, and has a canary."""
    policies, prompt, signed = PolicyOperations(database), Reference("prompt", None, *SERVICE), ("me", "a test")
    for number, accepted in ((1, True), (2, False)):
        policies.add(prompt, Value(f"Prompt {number}"), *signed, Answered("abcd", now - 2 * _DAY))
        names = {"baseline": "before", "candidate": f"prompt@{number}"}
        GateRecords(database).add(GateRecord(at=time.time_ns(), accepted=accepted, gain_shown=accepted, **names))
    policies.promote(prompt._replace(number=1), *signed)
    policies.canary(prompt._replace(number=2), 0.2, 3600, *signed)


@contextmanager
def _store_in(directory):
    with Store(Database.open(Settings(data=str(directory / Settings().data)))) as store:
        yield store
