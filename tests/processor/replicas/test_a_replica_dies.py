"""kill -9, with spans arriving, agents watching and a job under way."""

import threading
import time
from contextlib import ExitStack, contextmanager
from itertools import pairwise

import psycopg
import pytest

from benchmarks.fleet_agent import AgentProcess
from loopwatch_core.breakers.fleet.policy import BreakerId
from loopwatch_processor.fleet.breakers.fleet import Fleet
from loopwatch_processor.learning.policies.operations import PolicyOperations, Reference, Value
from loopwatch_processor.store.scheduler import GIVEN_UP_AFTER
from loopwatch_processor.store.store import Store
from tests.processor.replicas.cluster import PATIENCE, contents_of, differences
from tests.processor.replicas.runs import varied_runs
from tests.support.fleet import DOWN, tool_span
from tests.support.serving import eventually
from tests.support.spans import batch, request
from tests.support.stores import store_of

pytestmark = pytest.mark.slow

CHARGE = BreakerId("shop", "unknown", "charge")
WATCHERS = "loopwatch_processor_watchers"
CANARIES = "judging canaries"
NOTE_EACH_TURN = """
    CREATE TABLE turns (id serial, name text, holder text, began float8);
    CREATE FUNCTION note_turn() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN INSERT INTO turns (name, holder, began) VALUES (NEW.name, NEW.holder, NEW.began); RETURN NULL; END';
    CREATE TRIGGER note_turn AFTER UPDATE ON chores FOR EACH ROW
        WHEN (NEW.holder NOT IN ('', OLD.holder)) EXECUTE FUNCTION note_turn();
"""


@contextmanager
def load_on(cluster):
    """Yields all the spans, once the block has ended. A run straddles each two requests."""
    sent, done = [], threading.Event()

    def send():
        waiting = []
        while not done.wait(0.1):
            waiting += (span for spans in varied_runs()[::-1] for span in spans)
            cluster.send(request(waiting[:-2]))
            sent.extend(waiting[:-2])
            del waiting[:-2]
        cluster.send(request(waiting))
        sent.extend(waiting)

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield sent
    finally:
        done.set()
        sender.join()


def takes_more(replica):
    wanted = replica.acknowledged + 5
    eventually(lambda: replica.acknowledged >= wanted, PATIENCE)


def watching(stack, replica):
    """Its spans go nowhere, so all that it knows is from the replica."""
    agent = stack.enter_context(AgentProcess("", {"LOOPWATCH_CONTROL_ENDPOINT": replica.address}))
    assert not is_blocked(agent)
    replica.process.wait_for(lambda scrape: scrape.total(WATCHERS))
    return agent


def is_blocked(agent):
    return not agent.call(CHARGE.tool, "up").ran


def test_nothing_is_lost_or_stored_twice_and_breakers_work_meanwhile(cluster):
    victim, second, third = cluster.start(3, fleet_open_time="10m")
    failures = []

    def fail_on(replica, times):
        for _ in range(times):
            failures.append(tool_span(DOWN, time.time(), name=CHARGE.tool))
            replica.send(request(failures[-1:]))
            eventually(lambda: [its.failures for its in breakers.listing(CHARGE).breakers] == [len(failures)])

    with ExitStack() as stack:
        breakers = Fleet(cluster.settings, stack.enter_context(Store.open(cluster.settings)).database).operations
        bereft, spared = watching(stack, victim), watching(stack, third)
        with load_on(cluster) as sent:
            fail_on(victim, 2)
            takes_more(victim)
            victim.process.kill()

            fail_on(second, 2)
            takes_more(third)
            assert not is_blocked(spared)
            failures.append(tool_span(DOWN, time.time(), name=CHARGE.tool))  # the fifth running
            third.send(request(failures[-1:]))
            eventually(lambda: is_blocked(spared))
            assert not is_blocked(bereft)

            victim.start()
            eventually(lambda: is_blocked(bereft))
            takes_more(victim)
    cluster.catch_up()
    cluster.stop()
    assert differences(cluster.stored(), contents_of(store_of([batch(sent + failures)]))) == {}


def test_a_shared_job_is_done_once_and_moves_on_when_its_holder_dies(cluster):
    url, prompt = cluster.settings.database_url, Reference("prompt", None, "shop", "live")
    replicas = {replica.name: replica for replica in cluster.start(3, retention="1s")}
    with psycopg.connect(url, autocommit=True) as database, Store.open(cluster.settings) as store:

        def turns(name):
            return database.execute("SELECT holder, began FROM turns WHERE name = %s ORDER BY id", [name]).fetchall()

        database.execute(NOTE_EACH_TURN)
        operations = PolicyOperations(store.database)
        operations.add(prompt, Value("Be brief."), "dev", "to try")
        with psycopg.connect(url) as obstacle:  # the canary's count reads this table, so its holder stays at work
            obstacle.execute("LOCK TABLE evaluations")
            operations.canary(prompt._replace(number=1), 0.2, 0.1, "dev", "to try")
            ((holder, _),) = eventually(lambda: turns(CANARIES))
            replicas.pop(holder).process.kill()
        # To spare the test the wait. Nobody renews that claim now.
        database.execute("UPDATE chores SET began = began - %s WHERE holder = %s", [GIVEN_UP_AFTER, holder])

        eventually(lambda: operations.records.history()[0].action == "canary_ended")
        assert turns(CANARIES)[1][0] in replicas
        assert [change.action for change in operations.records.history()].count("canary_ended") == 1
        eventually(lambda: len(turns("retention")) >= 4)
        assert min(later - earlier for (_, earlier), (_, later) in pairwise(turns("retention"))) > 0.95
