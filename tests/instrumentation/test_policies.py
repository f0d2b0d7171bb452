"""`loopwatch.policy`, against the real control service and store."""

import contextvars
import socket

import grpc
import pytest
from langchain_core.tools import tool

import loopwatch
from loopwatch._control import local_copy
from loopwatch._runtime import session
from loopwatch._runtime.runs import policy_versions
from loopwatch_core.config import Settings
from loopwatch_core.shared.policies import gets_canary
from loopwatch_processor.common.access import Access
from loopwatch_processor.fleet.breakers.fleet import Fleet
from loopwatch_processor.fleet.control import streams
from loopwatch_processor.fleet.control.service import ControlService
from loopwatch_processor.learning.policies.operations import PolicyOperations, Reference, Value
from loopwatch_processor.learning.policies.service import PolicyService
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.store import Store
from loopwatch_proto import control_pb2 as pb
from loopwatch_proto.control import ControlStub
from tests.support.fleet import until
from tests.support.langgraph_agents import INVENTION, QUESTION, call, prebuilt_agent, scripted


class Control:
    """It shares a port with the receiver of spans."""

    def __init__(self, folder, server):
        self.database = Database.open(Settings(data=str(folder)))
        self.operations = PolicyOperations(self.database)
        self.service = PolicyService(Settings(), Store(self.database))
        self.fleet = Fleet(Settings(), self.database)
        self.control = ControlService(self.fleet, Access(), policies=self.service.feed)
        self.control.add_to(server)
        self.fleet.start()
        self.service.publish()

    def add(self, value, name, service, is_json):
        wanted = Reference(name, None, service, "unknown")
        return wanted._replace(number=self.operations.add(wanted, Value(value, is_json), "dev", "why").number)

    def promote(self, value, name="prompt", service="shop", is_json=False):
        self.operations.promote(self.add(value, name, service, is_json), "dev", "why", override=True)
        self.service.publish()

    def canary(self, value):
        """A conversation that gets it, and one that does not."""
        self.operations.canary(self.add(value, "prompt", "shop", False), 0.5, 3600, "dev", "why")
        self.service.publish()
        salt = self.operations.existing(Reference("prompt")).canary.salt
        by_arm = {gets_canary(salt, f"c{number}", 0.5): f"c{number}" for number in range(64)}
        return by_arm[True], by_arm[False]

    def rollback(self):
        self.operations.rollback(Reference("prompt"), "dev", "why")
        self.service.publish()


@pytest.fixture(autouse=True)
def _afresh(monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
    monkeypatch.setattr(local_copy, "FIRST_WAIT", 60)  # for a busy machine
    monkeypatch.setattr(policy_versions, "_readings", contextvars.ContextVar("readings", default=None))


@pytest.fixture
def control(tmp_path, receiver):
    control = Control(tmp_path, receiver._server)
    yield control
    loopwatch.uninstrument()
    control.control.stop()
    control.fleet.stop()
    control.database.close()


def read(conversation=None):
    return loopwatch.policy("prompt", default="built in", conversation=conversation)


def read_elsewhere():
    return contextvars.Context().run(read)


def ask(conversation, work=lambda: "Error: timed out"):
    @tool
    def weather():
        """The weather."""
        return work()

    config = {"configurable": {"thread_id": conversation}} if conversation else {}
    prebuilt_agent(scripted(call("weather"), INVENTION), [weather]).invoke(QUESTION, config)


def versions_of_runs(spans):
    return [(root.attributes.get("gen_ai.conversation.id"), root["policy.version"]) for root in spans.roots]


def test_the_first_read_has_its_own_services_version_and_every_span_the_stamp(control, exported):
    control.promote("for another", service="another")
    control.promote("Be kind.")
    assert (read(), loopwatch.policy("limit", default=3)) == ("Be kind.", 3)
    ask("c")
    spans = exported()
    assert spans.signals
    assert {span["policy.version"] for span in spans} == {"limit@default,prompt@2"}


def test_a_canary_is_sticky_before_a_run_and_inside_one(control, exported):
    chosen, other = control.canary("new")
    assert [read(chosen), read(other), read()] == ["new", "built in", "built in"]
    seen = []
    for conversation in (chosen, other, chosen):
        contextvars.Context().run(ask, conversation, lambda: seen.append(read()) or "Sunny.")
    assert seen == ["new", "built in", "new"]
    assert versions_of_runs(exported()) == [(chosen, "prompt@1"), (other, "prompt@default"), (chosen, "prompt@1")]


def test_a_reading_is_stamped_only_on_runs_of_its_conversation(control, exported):
    chosen, other = control.canary("new")
    read(chosen)
    loopwatch.feedback(1, conversation=chosen)
    for conversation in (other, None, None, chosen):
        ask(conversation)
    expected = [(chosen, None), (other, None), (chosen, "prompt@1"), (None, None), (chosen, "prompt@1")]
    assert versions_of_runs(exported()) == expected


def test_a_rollback_reaches_the_next_run_but_not_one_under_way(control, exported):
    control.promote("new")
    seen = [read()]

    def roll_back():
        control.rollback()
        until(lambda: read_elsewhere() == "built in")
        seen.append(read())
        return "Sunny."

    ask("first", roll_back)
    ask("second", lambda: seen.append(read()) or "Sunny.")
    assert seen == ["new", "new", "built in"]
    assert versions_of_runs(exported()) == [("first", "prompt@1"), ("second", "prompt@default")]


def test_the_last_version_outlives_the_processor(control, exported, monkeypatch):
    monkeypatch.setattr(streams, "VALID_FOR", 0.2)
    control.promote("new")
    assert read() == "new"
    control.control.stop()
    until(lambda: not session.active().fleet.is_current)
    assert read() == "new"


def test_values_take_the_kind_of_the_default(control, exported):
    cases = [
        ("0.2", 0.7, 0.2),
        ("1", 0.7, 1.0),
        ("false", True, False),
        ("0", 5, 0),
        ('["a"]', (), ("a",)),
        ('{"k": [1]}', {}, {"k": [1]}),
        ("12", "text", "12"),
        ("12", None, "12"),
        ("true", 5, 5),
        ("not a number", 5, 5),
        ("null", {}, {}),
        ("12.0", 5, 12),
        ("0.5", 0, 0.5),
    ]
    for index, (value, _, _) in enumerate(cases):
        control.promote(value, f"p{index}")
    control.promote("[1]", "declared", is_json=True)
    got = [loopwatch.policy(f"p{index}", default=default) for index, (_, default, _) in enumerate(cases)]
    assert list(map(repr, got)) == [repr(expected) for _, _, expected in cases]
    loopwatch.policy("declared", default=None).append(2)
    assert loopwatch.policy("declared", default=None) == [1]
    ask("c")
    assert {"p7@1", "p8@default"} <= set(exported().roots[0]["policy.version"].split(","))


def test_only_subscribers_that_ask_get_policies(control, receiver):
    control.promote("new")
    with grpc.insecure_channel(receiver.address) as channel:
        for wants in (False, True):
            request = pb.WatchRequest(services=[pb.Service(name="shop", environment="unknown")], wants_policies=wants)
            assert next(ControlStub(channel).watch(request)).HasField("policies") == wants


@pytest.mark.parametrize("name", ["prompt", "a,b@1", None])
def test_without_a_processor_it_gives_the_default(name):
    default = object()
    assert loopwatch.policy(name, default=default) is default


def test_an_endpoint_that_knows_no_policies_gives_the_default(exported):
    assert read() == "built in"


def test_a_silent_processor_is_waited_for_only_once(monkeypatch):
    monkeypatch.setattr(local_copy, "FIRST_WAIT", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("LOOPWATCH_ENDPOINT", f"127.0.0.1:{silent.getsockname()[1]}")
        assert read() == "built in"
        monkeypatch.setattr(local_copy.Feeds, "await_first", lambda *_: pytest.fail("it waited again"))
        assert read() == "built in"
        loopwatch.uninstrument()


def test_a_stamp_leaves_a_steps_own_conversation_in_the_apps_provider(set_app_provider):
    backend = set_app_provider()
    with loopwatch.agent("desk", conversation="outer"):
        loopwatch.policy("prompt", default="Help.")
        with loopwatch.agent("helper", conversation="inner"):
            pass
        loopwatch.feedback(0, conversation="earlier")
    conversations = [span.attributes["gen_ai.conversation.id"] for span in backend.get_finished_spans()]
    assert conversations == ["inner", "earlier", "outer"]
