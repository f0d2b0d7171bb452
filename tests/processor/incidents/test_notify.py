import base64
import logging
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_processor.incidents.notify import TRIED_FOR, Notifier
from loopwatch_processor.incidents.operations import IncidentOperations
from loopwatch_processor.incidents.service import IncidentService
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.scheduler import Scheduler
from loopwatch_processor.tools.doctor.settings import rows_of
from tests.support.incidents import stored_incident
from tests.support.serving import free_port
from tests.support.webhooks import SECRET, Receiver


@pytest.fixture
def memory():
    return Database.in_memory()


def turn(notifier):
    if notifier.has_work():
        notifier.deliver()


def test_each_change_is_told_once_and_in_order_across_restarts(database):
    with Receiver() as receiver:
        incident, operations = stored_incident(database), IncidentOperations(database)
        turn(Notifier(database, receiver.url))
        operations.acknowledge(incident.id, "ana", "on it")
        operations.acknowledge(incident.id, "ana", "on it")
        operations.accept(incident.id, "ana")
        for _ in range(2):
            turn(Notifier(database, receiver.url))
    assert receiver.events == ["opened", "acknowledged", "accepted"]
    assert [body["incident"]["state"] for body in receiver.taken] == ["open", "acknowledged", "resolved"]
    assert len({headers["Idempotency-Key"] for _, headers in receiver.requests}) == 3
    assert "acknowledged by ana: refund: failed, 100% (usually 0%)" in receiver.taken[1]["text"]


def test_replicas_tell_it_once_between_them(database):
    def replica(name):
        service, scheduler = IncidentService(Settings(notify=(receiver.url,)), database), Scheduler(database, name)
        for job in service.jobs() * 3:
            scheduler.do_if_due(job)

    for number in range(5):
        stored_incident(database, id=f"{number:012}")
    with Receiver() as receiver, ThreadPoolExecutor() as pool:
        list(pool.map(replica, "abc"))
    assert len(receiver.taken) == 5


def test_it_tries_again_when_it_is_told_to_and_keeps_the_order(memory):
    now = time.time()
    with Receiver((503, {}), (429, {"Retry-After": "30"})) as receiver:
        notifier = Notifier(memory, receiver.url, clock=lambda: now)
        IncidentOperations(memory).acknowledge(stored_incident(memory).id, "ana")
        tries = []
        for wait in (0, 0.5, 1, 29, 2):
            now += wait
            turn(notifier)
            tries.append(len(receiver.requests))
    assert (tries, receiver.events, notifier.errors) == ([1, 1, 2, 2, 4], ["opened", "acknowledged"], 2)


@pytest.mark.parametrize(("status", "later"), [(400, 0), (302, 0), (500, TRIED_FOR + 1)])
def test_a_message_that_will_never_arrive_holds_up_no_other(memory, caplog, status, later):
    with Receiver((status, {"Location": "/elsewhere"})) as receiver:
        IncidentOperations(memory).acknowledge(stored_incident(memory).id, "ana")
        turn(Notifier(memory, receiver.url, clock=lambda: time.time() + later))
    assert receiver.events == ["acknowledged"]
    assert f"will not be told that abcdef012345 opened: HTTP {status}" in caplog.text


def test_a_new_address_hears_only_of_what_is_going_on(memory):
    IncidentOperations(memory).accept(stored_incident(memory, id="0" * 12).id, "ana")
    going_on = stored_incident(memory)
    with Receiver() as receiver:
        turn(Notifier(memory, receiver.url))
    assert [body["incident"]["id"] for body in receiver.taken] == [going_on.id]


def test_slack_gets_text_that_mentions_nobody(memory):
    stored_incident(memory, step="<!channel>\n&")
    with Receiver() as receiver:
        turn(Notifier(memory, f"slack+{receiver.url}", trace_url="http://jaeger/trace/{trace_id}"))
    (body,) = receiver.taken
    assert body["text"].startswith("[ticket] opened: &lt;!channel&gt;\\n&amp;: failed")
    assert f"http://jaeger/trace/{'1' * 32}" in body["text"]
    assert "incident" not in body


def test_a_login_in_the_address_becomes_a_header(memory):
    stored_incident(memory)
    with Receiver() as receiver:
        turn(Notifier(memory, receiver.url.replace("//", "//ana:p%40ss@")))
    assert receiver.requests[0][1]["Authorization"] == f"Basic {base64.b64encode(b'ana:p@ss').decode()}"


def test_apprise_takes_any_other_address(memory):
    pytest.importorskip("apprise")
    stored_incident(memory)
    with Receiver() as receiver:
        turn(Notifier(memory, receiver.url.replace("http", "json")))
    assert receiver.taken[0]["title"].startswith("[ticket] opened: refund")


@pytest.mark.parametrize("scheme", ["http", "slack+http", "json"])
def test_no_log_line_has_the_secret(memory, caplog, scheme):
    if scheme == "json":
        pytest.importorskip("apprise")
    caplog.set_level(logging.INFO if scheme == "json" else logging.DEBUG)  # `serve` never logs a library's DEBUG
    stored_incident(memory)
    with Receiver((500, {})) as receiver:
        for url in (receiver.url, f"http://ana:{SECRET}@127.0.0.1:{free_port()}/{SECRET}?key={SECRET}"):
            turn(Notifier(memory, url.replace("http", scheme)))
    assert caplog.text.count("was not told") == 2
    assert SECRET not in caplog.text
    assert SECRET not in repr(rows_of(Settings(notify=(receiver.url,)), None))


@pytest.mark.parametrize(
    "address", ["hooks/{}", "https:///{}", "http://127.0.0.1:x/{}", "http://127.0.0.1/a {}", "no://{}"]
)
def test_a_bad_address_is_refused_without_being_repeated(memory, address):
    with pytest.raises(UsageError, match="notify: ") as raised:
        Notifier(memory, address.format(SECRET))
    assert SECRET not in str(raised.value)
