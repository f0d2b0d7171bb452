"""A replica that leaves for good, and one that starts while PostgreSQL is down."""

import itertools
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest
import urllib3

from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_processor.serve import processor as processor_module
from loopwatch_processor.serve import shutdown
from loopwatch_processor.serve.child import Scrape
from loopwatch_processor.serve.outputs import ServedOutputs
from loopwatch_processor.serve.processor import Processor
from loopwatch_processor.store.store import Store
from tests.processor.replicas.cluster import Cluster, contents_of, differences
from tests.support.backends import FakeGrpcBackend
from tests.support.postgres import Postgres
from tests.support.serving import eventually, send
from tests.support.spans import ERROR, batch, request, run
from tests.support.stores import store_of

ANY_PORTS = dict.fromkeys(("grpc", "http", "web"), "127.0.0.1:0")
STORE_UP = "loopwatch_processor_store_up"


def get(processor, path):
    return urllib3.request("GET", f"http://{processor.web.address}{path}", timeout=60)


def given_and_stopped(settings, spans, monkeypatch):
    """Whether it stopped cleanly, and how it answered while it waited for its last scrape."""
    processor, seen = Processor(settings), SimpleNamespace()

    def wait(_seconds):
        seen.scrape, seen.ready = Scrape(get(processor, "/metrics").data.decode()), get(processor, "/readyz").status

    monkeypatch.setattr(shutdown, "time", SimpleNamespace(sleep=wait))
    processor.start()
    try:
        for span in spans:
            send(SimpleNamespace(grpc=str(processor.grpc.address)), [span])
    finally:
        seen.is_clean = processor.stop()
    return seen


def test_a_draining_replica_judges_stores_forwards_and_shows_what_was_open(tmp_path, monkeypatch):
    spans = run(ERROR) + run(ERROR)[:2]
    with FakeGrpcBackend() as backend:
        settings = Settings(**ANY_PORTS, data=str(tmp_path), settle=600, warmup=0, drain=True, forward=backend.url)
        first = given_and_stopped(settings, spans, monkeypatch)
        forwarded = backend.spans()
        second = given_and_stopped(settings, spans, monkeypatch)
    assert (first.is_clean, first.ready) == (True, 503)
    fates = {each.labels["delivery"]: each.value for each in first.scrape.select("loopwatch_signals_total")}
    assert fates == {"delivered": 1, "unknown": 1}
    assert {span.span_id for span in spans} <= {span.span_id for span in forwarded}
    assert [span.name for span in forwarded].count("loopwatch.signal") == 2
    assert second.scrape.total("loopwatch_steps_total") == 0
    with Store.open(settings) as store:
        assert differences(contents_of(store), contents_of(store_of([batch(spans)]))) == {}


@pytest.mark.parametrize("recovers", [True, False])
def test_a_backlog_behind_a_slow_store_is_read_before_any_run_is_closed(tmp_path, monkeypatch, recovers):
    turns = itertools.cycle([not recovers, True])  # once it is stopping, the store takes one request at a time
    is_behind = property(lambda _: threading.current_thread().name == "judge" or next(turns))
    monkeypatch.setattr(ServedOutputs, "is_congested", is_behind)
    settings, spans = Settings(**ANY_PORTS, data=str(tmp_path), drain=True), run(ERROR)
    assert given_and_stopped(settings, spans, monkeypatch).is_clean == recovers
    with Store.open(settings) as store:
        assert contents_of(store) == contents_of(store_of([batch(spans if recovers else [])]))


def test_a_replica_that_could_not_forward_all_says_so(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(processor_module, "_FORWARD_GRACE", 0)
    with FakeGrpcBackend() as backend:
        backend.hang()
        settings = Settings(**ANY_PORTS, data=str(tmp_path), drain=True, forward=backend.url)
        assert not given_and_stopped(settings, run(ERROR), monkeypatch).is_clean
    assert "they stay in the journal" in caplog.text


@pytest.mark.slow
def test_a_replica_starts_without_a_database_that_it_has_used_and_catches_up(tmp_path):
    earlier, later = run(ERROR), run(ERROR, ERROR)
    with Postgres() as postgres, closing(Cluster(tmp_path, url := postgres.new_database())) as cluster:
        (replica,) = cluster.start(1)
        cluster.send(request(earlier))
        cluster.flush()
        eventually(lambda: cluster.stored()["signals"])
        replica.process.kill()  # before a checkpoint, so that only the store knows what is counted
        postgres.stop()

        used, new = str(tmp_path / "0" / "loopwatch-data"), str(tmp_path / "new")
        for data, other_url in ((new, url), (used, url.replace("@", ":mistyped@"))):
            with pytest.raises(UsageError, match="Cannot read the store"):
                Processor(Settings(**ANY_PORTS, data=data, database_url=other_url))

        replica.start()
        cluster.send(request(later))
        cluster.flush()
        assert [each.value for each in cluster.scrape().select(STORE_UP)] == [0]
        assert "spans wait in the journal" in replica.process.log
        replica.stop()

        replica.start()
        postgres.start()
        cluster.catch_up()
        assert cluster.scrape().total(STORE_UP) == 1
        replica.stop()
        assert differences(cluster.stored(), contents_of(store_of([batch(earlier + later)]))) == {}
