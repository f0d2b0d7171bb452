"""The agent's copy of the breakers, against the real control service."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest
from opentelemetry.sdk.resources import Resource

from loopwatch import _faults
from loopwatch._control import FleetView, Open, Probe, local_copy, subscribe_early
from loopwatch_core import attributes as ours
from loopwatch_core.config import Settings
from loopwatch_core.config.endpoints import parse_endpoint
from loopwatch_processor.common.access import Access
from loopwatch_processor.fleet.control import streams
from loopwatch_processor.serve.child import clean_environment
from tests.support.fleet import PARCEL, PATIENCE, Served, until
from tests.support.serving import free_port
from tests.support.spans import GOOD

SHOP = Resource({"service.name": "shop"})


@pytest.fixture
def stack(monkeypatch):
    monkeypatch.setattr(_faults, "counts", type(_faults.counts)())
    with ExitStack() as stack:
        yield stack
    assert not _faults.counts


@pytest.fixture
def served(stack, sqlite):
    return stack.enter_context(Served(sqlite))


@pytest.fixture
def watching(stack):
    def start(served, **settings):
        view = FleetView(parse_endpoint(served.address), Settings(**{"mode": "enforce"} | settings))
        stack.enter_context(closing(view)).subscribe(SHOP)
        until(lambda: view.is_current)
        return view

    return start


def check(view, key="", resource=SHOP):
    return view.check("find_parcel", key, resource)


def probe_of(view):
    return until(lambda: isinstance(answer := check(view), Probe) and answer)


def test_it_follows_its_own_services_breakers(served, watching):
    view, bank = watching(served), Resource({"service.name": "bank"})
    assert check(view) is None
    served.trip()
    answer = until(lambda: check(view))
    assert (answer.forced, 0 < answer.closes_in <= 30) == (False, True)
    assert [view.check("other", "", SHOP), check(view, "a key"), check(view, resource=bank)] == [None] * 3
    served.trip(resource={"service": "bank"})
    view.subscribe(bank)
    until(lambda: check(view, resource=bank))
    served.operations.reset(PARCEL, "ada", "it is back")
    until(lambda: check(view) is None)


def test_an_operators_word_on_a_tool_holds_for_every_key(served, watching):
    view = watching(served)
    served.trip(**{ours.BREAKER_KEY: "a"})
    until(lambda: check(view, "a"))
    served.operations.disable(PARCEL, "ada", "flaky")
    until(lambda: check(view, "a") is None)
    served.operations.force_open(PARCEL, "ada", "recall", 600)
    assert until(lambda: check(view, "b")).forced


def test_one_probe_goes_through_and_its_span_closes_the_breaker(stack, sqlite, watching):
    served = stack.enter_context(Served(sqlite, fleet_open_time=0.1, fleet_probe_timeout=600))
    view, observer = watching(served), watching(served, mode="observe")
    served.trip()
    probe = probe_of(view)
    until(lambda: any(lease.used for lease in served.fleet.cache.get(PARCEL).leases))
    other = watching(served)
    assert [check(view), check(other)] == [Open(False, 0.0)] * 2
    until(lambda: check(observer) is None)
    served.calls(GOOD, **{ours.BREAKER_PROBE: probe.lease})
    until(lambda: check(view) is None and check(other) is None)


@pytest.mark.slow
def test_a_lease_moves_from_an_idle_agent_to_a_busy_one_on_another_replica(stack, sqlite, watching):
    one, other = (stack.enter_context(Served(sqlite, fleet_open_time=0.1)) for _ in range(2))
    idle = watching(one)
    one.trip()
    until(lambda: one.fleet.cache.get(PARCEL).leases)
    probe_of(watching(other))
    assert check(idle) == Open(False, 0.0)


def test_the_copy_expires_without_the_processor_and_returns_with_it(stack, sqlite, watching, monkeypatch):
    monkeypatch.setattr(streams, "HEARTBEAT", 0.05)
    monkeypatch.setattr(streams, "VALID_FOR", 0.5)
    with Served(sqlite) as served:
        view = watching(served)
        served.operations.force_open(PARCEL, "ada", "recall", 600)
        until(lambda: check(view))
    until(lambda: check(view) is None)
    stack.enter_context(Served(sqlite, port=served.port))
    until(lambda: check(view))


def test_an_agent_that_is_refused_is_told_once(stack, sqlite, caplog):
    served = stack.enter_context(Served(sqlite, most_watchers=0))
    view = stack.enter_context(closing(FleetView(parse_endpoint(served.address), Settings(mode="enforce"))))
    view.subscribe(SHOP)
    until(lambda: any("no fleet breakers" in line and "limit of 0" in line for line in caplog.messages))


def test_a_control_endpoint_that_fails_is_warned_of_as_no_exporter_would(stack, sqlite, caplog):
    guarded = stack.enter_context(Served(sqlite, Access("right", "admin")))
    for address, said in ((guarded.address, "it refused the token"), (f"127.0.0.1:{free_port()}", "running there?")):
        view = FleetView(parse_endpoint(address), Settings(control_endpoint=address, token="wrong"))
        stack.enter_context(closing(view)).subscribe(SHOP)
        until(lambda said=said: said in caplog.text)
    assert [record.levelname for record in caplog.records if "no fleet breakers" in record.message] == ["WARNING"] * 2


def test_an_agent_that_would_block_watches_before_its_first_run(stack, served, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
    monkeypatch.delenv("OTEL_RESOURCE_ATTRIBUTES", raising=False)
    served.operations.force_open(PARCEL, "ada", "recall", 600)
    served.reaches("forced_open")
    address, settings = parse_endpoint(served.address), Settings(mode="enforce")
    subscribe_early(address, settings)
    subscribe_early(address, settings)
    until(lambda: served.watchers)
    view = stack.enter_context(closing(FleetView.of(address, settings)))
    assert until(lambda: check(view, resource=None)).forced
    assert served.watchers == 1


def test_a_first_call_waits_for_the_breakers_only_if_it_would_be_blocked(served, stack, monkeypatch):
    monkeypatch.setattr(local_copy, "FIRST_WAIT_FOR_BREAKERS", 60)
    served.trip().reaches("open")
    observing, enforcing = (
        stack.enter_context(closing(FleetView(parse_endpoint(served.address), Settings(mode=mode))))
        for mode in ("observe", "enforce")
    )
    assert check(observing) is None
    assert isinstance(check(enforcing), Open)


def test_a_silent_processor_is_waited_for_once(stack, monkeypatch):
    monkeypatch.setattr(local_copy, "FIRST_WAIT_FOR_BREAKERS", 0.01)
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    address = parse_endpoint(f"127.0.0.1:{listener.getsockname()[1]}")
    view = stack.enter_context(closing(FleetView(address, Settings(mode="enforce"))))
    assert check(view) is None
    monkeypatch.setattr(local_copy.Feeds, "await_first", lambda *_: pytest.fail("it waited again"))
    assert check(view) is None


FORKING = """
import os, subprocess, sys, time
from loopwatch._control import FleetView
from loopwatch_core.config.endpoints import parse_endpoint
from loopwatch_core.config import Settings

assert "grpc" not in sys.modules
view = FleetView(parse_endpoint(sys.argv[1]), Settings(mode="enforce"))

def hear_afresh():
    heard = view._subscriber.copy.valid_until
    view.subscribe(None)
    while view._subscriber.copy.valid_until == heard:
        time.sleep(0.005)
    assert view.check("find_parcel").forced

view.subscribe(None)  # the first fork comes while gRPC loads
for round in range(10):
    if not (child := os.fork()):
        hear_afresh()
        view.close()
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0
    if round % 2:
        hear_afresh()
subprocess.run(["true"], user=os.getuid())  # a fork that Python's hooks miss
view.close()
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_parent_and_children_of_a_fork_each_watch(served, monkeypatch):
    monkeypatch.setattr(streams, "HEARTBEAT", 0.05)
    served.operations.force_open(PARCEL, "ada", "recall", 600)
    served.reaches("forced_open")
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKING, served.address]
    environment = clean_environment() | {"OTEL_SERVICE_NAME": "shop"}
    environment.pop("GRPC_VERBOSITY", None)
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=3 * PATIENCE)
    assert (done.returncode, done.stderr) == (0, "")
