"""The control service and `loopwatch breakers`, over real gRPC."""

import json
from contextlib import ExitStack

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from loopwatch_processor.cli import main
from loopwatch_processor.common import limits
from loopwatch_processor.common.access import Access
from loopwatch_processor.fleet.control import streams as streams_module
from loopwatch_proto import control_pb2 as pb
from loopwatch_proto.control import SERVICE, ControlStub
from tests.support.fleet import PARCEL, PATIENCE, Served, until
from tests.support.serving import free_port
from tests.support.spans import GOOD

WATCH = pb.WatchRequest(services=[pb.Service(name="shop", environment="unknown")], blocks=True)
CHANGE = pb.ChangeRequest(id=pb.BreakerId(**PARCEL._asdict()), who="ada", why="recall", expires_in=600, anyway=True)


@pytest.fixture
def serve(sqlite):
    with ExitStack() as stack:

        def start(**options):
            served = stack.enter_context(Served(sqlite, **options))
            served.channel = stack.enter_context(grpc.insecure_channel(served.address))
            return served, ControlStub(served.channel)

        yield start


@pytest.fixture
def breakers(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRPC_VERBOSITY", "NONE")  # or the command sets it, for good
    for name in ("TOKEN", "ADMIN_TOKEN", "CONFIG", "TLS_CA"):
        monkeypatch.delenv(f"LOOPWATCH_{name}", raising=False)

    def run(address, *arguments):
        status = main(["breakers", *arguments, "--endpoint", address])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


def code_of(call):
    try:
        call()
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def next_changes(stream):
    return next([(update.id.tool, update.state) for update in each.breakers] for each in stream if each.breakers)


def test_a_watch_gives_a_snapshot_then_its_own_services_changes_and_heartbeats(serve, monkeypatch):
    monkeypatch.setattr(streams_module, "HEARTBEAT", 0.05)
    served, stub = serve()
    served.trip().reaches("open")
    stream = stub.watch(WATCH, timeout=PATIENCE)
    snapshot, heartbeat = next(stream), next(stream)
    assert snapshot.snapshot and 0 < snapshot.breakers[0].remaining <= 30  # noqa: PT018
    assert heartbeat == pb.WatchResponse(valid_for=streams_module.VALID_FOR)
    served.operations.force_open(PARCEL._replace(service="bank"), "ada", "recall", 600)
    stub.reset(CHANGE)
    assert next_changes(stream) == [("find_parcel", pb.STATE_CLOSED)]
    stream.cancel()
    until(lambda: served.watchers == 0)


def test_an_agent_may_watch_any_replica(serve):
    (one, _), (_, stub) = serve(), serve()
    stream = stub.watch(WATCH, timeout=PATIENCE)
    assert not next(stream).breakers
    one.trip()
    assert next_changes(stream) == [("find_parcel", pb.STATE_OPEN)]


def test_hundreds_of_watchers_take_none_of_the_servers_threads_have_a_limit_and_end_at_once(serve):
    served, stub = serve(most_watchers=300)
    refused_before = limits.hits()["watchers"]
    streams = [stub.watch(WATCH) for _ in range(300)]
    assert all(next(stream).snapshot for stream in streams)
    assert code_of(lambda: next(stub.watch(WATCH))) == "RESOURCE_EXHAUSTED"
    assert limits.hits()["watchers"] == refused_before + 1
    checked = health_pb2_grpc.HealthStub(served.channel).Check(health_pb2.HealthCheckRequest(), timeout=PATIENCE)
    assert checked.status == checked.SERVING
    assert stub.force_open(CHANGE).breakers[0].obeying == 300
    assert all(next_changes(stream) == [("find_parcel", pb.STATE_FORCED_OPEN)] for stream in streams)
    served.stop()  # it fails if a stream is left


@pytest.mark.parametrize(
    ("token", "reading", "changing"),
    [
        ("", "UNAUTHENTICATED", "UNAUTHENTICATED"),
        ("wrong", "UNAUTHENTICATED", "UNAUTHENTICATED"),
        ("agents", "OK", "PERMISSION_DENIED"),
        ("admin", "OK", "OK"),
    ],
)
def test_only_the_admin_changes_anything(serve, token, reading, changing):
    served, stub = serve(access=Access("agents", "admin"))
    options = {"metadata": [("authorization", f"Bearer {token}")] if token else []}
    assert code_of(lambda: next(stub.watch(WATCH, **options))) == reading
    assert code_of(lambda: stub.list(pb.ListRequest(), **options)) == reading
    assert code_of(lambda: stub.probe(pb.ProbeRequest(lease="a"), **options)) == reading
    for change in (stub.force_open, stub.disable, stub.reset):
        assert code_of(lambda change=change: change(CHANGE, **options)) == changing
    assert len(served.operations.history()) == (3 if changing == "OK" else 0)


def test_bad_requests_are_refused(serve):
    _, stub = serve()
    for call in (
        lambda: next(stub.watch(pb.WatchRequest())),
        lambda: stub.probe(pb.ProbeRequest(lease="a", pace=float("nan"))),
        lambda: stub.probe(pb.ProbeRequest()),
        lambda: stub.force_open(pb.ChangeRequest(id=CHANGE.id, expires_in=60, anyway=True)),
    ):
        assert code_of(call) == "INVALID_ARGUMENT"


def test_reflection_describes_every_service(serve):
    described = ProtoReflectionDescriptorDatabase(serve()[0].channel)
    services = list(described.get_services())
    assert SERVICE in services
    assert all(described.FindFileContainingSymbol(service).service for service in services)


def test_the_command_opens_lists_resets_and_disables(serve, breakers):
    served, stub = serve()
    assert breakers(served.address, "list") == (0, "No breaker is open, and no tool has been called lately.\n")
    observing = pb.WatchRequest(services=WATCH.services)
    streams = [stub.watch(request) for request in (WATCH, observing)]
    assert all(next(stream).snapshot for stream in streams)
    assert served.calls(GOOD).counts() == (0, 1)

    status, text = breakers(
        served.address, "open", "find_parcel", "--for", "1h", "--reason", "recall\x1b[2J", "--by", "ada"
    )
    assert status == 0
    assert "find_parcel of shop (unknown) is forced open for 1h, until" in text
    assert "1 of 2 connected agents will obey." in text
    listed = breakers(served.address, "list")[1]
    assert "forced_open" in listed.splitlines()[1]
    assert listed.count("ada: recall\\x1b[2J") == 2

    assert "is closed" in breakers(served.address, "reset", "find_parcel", "--reason", "over")[1]
    assert "until it is reset" in breakers(served.address, "disable", "find_parcel", "--reason", "flaky")[1]
    report = json.loads(breakers(served.address, "list", "find_parcel", "--format", "json")[1])
    assert [(its["state"], its["why"], its["until"]) for its in report["breakers"]] == [("disabled", "flaky", None)]
    assert [change["state"] for change in report["history"]] == ["disabled", "closed", "forced_open"]
    assert all(change["who"] for change in report["history"])


@pytest.mark.parametrize("action", ["open", "disable"])
def test_the_command_refuses_a_mistyped_tool_unless_one_insists(serve, breakers, action):
    served, _ = serve()
    assert served.calls(GOOD).counts() == (0, 1)
    words = action, "find_parcle", "--for", "1h", "--reason", "recall"
    status, text = breakers(served.address, *words)
    assert status == 2
    assert "no call of find_parcle has been seen. Did you mean find_parcel? If the name is right, add --anyway." in text
    assert served.operations.history() == []
    assert breakers(served.address, *words, "--anyway")[0] == 0
    assert [change.breaker.tool for change in served.operations.history()] == ["find_parcle"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["open", "search", "--for", "soon", "--reason", "x"], "--for: 'soon' is not a duration"),
        (["disable", "search", "--for", "0", "--reason", "x"], "more than 0"),
        (["open", "search", "--for", "1m", "--reason", "x"], "Set LOOPWATCH_ADMIN_TOKEN"),
        (["list", "--history", "-1"], "--history"),
    ],
)
def test_the_command_explains_a_refusal(serve, breakers, arguments, words):
    status, text = breakers(serve(access=Access(None, "admin"))[0].address, *arguments)
    assert (status, text.count("\n")) == (2, 1)
    assert words in text


def test_the_command_says_when_there_is_no_processor(breakers):
    assert "Cannot reach a processor" in breakers(f"127.0.0.1:{free_port()}", "list")[1]
    assert "hunter2" not in breakers("grpc://me:hunter2@localhost:port", "list")[1]
