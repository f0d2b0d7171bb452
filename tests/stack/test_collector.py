"""Processors behind the real Collector, on the files that we ship."""

import re
from contextlib import closing

import grpc
import pytest
import urllib3

from loopwatch_processor.serve.child import ChildProcessor
from tests.deploy.image import DEPLOY
from tests.processor.replicas.cluster import PATIENCE, Cluster, Sender, contents_of, differences
from tests.processor.replicas.test_a_replica_dies import load_on
from tests.processor.replicas.test_three_as_one import requests, totals
from tests.stack.servers import TOKEN, Collector, Jaeger, LoadBalancer, address
from tests.support.serving import eventually, runs_counted, send
from tests.support.spans import ERROR, GOOD, batch, request, run
from tests.support.stores import store_of

TOKENS = {"token": TOKEN, "admin_token": "admins-token-0123456789abcdef"}
GUARDED = {f"LOOPWATCH_{name.upper()}": value for name, value in TOKENS.items()}
REQUESTS = "loopwatch_processor_requests_total"
SPANS = "loopwatch_processor_spans_total"


@pytest.fixture
def three(tmp_path, postgres):
    """Three replicas on PostgreSQL, and a sender to the Collector before them."""
    with closing(Cluster(tmp_path / "three", postgres.new_database())) as cluster:
        # A step waits 8 times `settle` for its agent's span, which the Collector may retry up to 15 s later.
        replicas = cluster.start(3, review_surprises="false", settle="4", **TOKENS)
        with (
            LoadBalancer(tmp_path, *(replica.address for replica in replicas)) as collector,
            closing(Sender(collector.grpc, TOKEN)) as sender,
        ):
            yield cluster, sender, collector


def test_three_replicas_give_the_totals_of_one(three, tmp_path, postgres):
    cluster, sender, collector = three
    with closing(Cluster(tmp_path / "alone", postgres.new_database())) as alone:
        alone.start(1, review_surprises="false")
        for each in requests():
            sender.send(each)
            alone.send(each)
        sender.flush()
        alone.catch_up()
        single = alone.scrape()
        eventually(lambda: cluster.scrape().total(SPANS) >= single.total(SPANS), PATIENCE)
        cluster.catch_up()
        summed = cluster.scrape()
        assert not re.findall(r"\t(?:warn|error)\t.*", collector.log)
        assert all(replica.process.scrape().total("loopwatch_findings_total") for replica in cluster.replicas)
        for each in (cluster, alone):
            each.stop()
        assert differences(cluster.stored(), alone.stored()) == {}
    assert totals(summed) == pytest.approx(totals(single))


def test_a_replica_that_is_killed_under_load_loses_nothing(three):
    cluster, sender, collector = three
    victim = cluster.replicas[0]
    with load_on(sender) as sent:
        victim.process.wait_for(lambda scrape: scrape.total("loopwatch_findings_total"))
        victim.process.kill()
        eventually(lambda: collector.log.count("Will retry") >= 2, PATIENCE)
        victim.start()
    sender.flush()
    wanted = contents_of(store_of([batch(sent)]))
    eventually(lambda: cluster.stored()["counts"].total() >= wanted["counts"].total(), PATIENCE)
    cluster.catch_up()
    cluster.stop()
    assert differences(cluster.stored(), wanted) == {}
    pauses = [float(each) for each in re.findall(r'"interval": "([\d.]+)s"', collector.log)]
    assert min(pauses) >= 0.5, "the Collector must pause between its tries"


def test_the_collector_finds_a_replica_by_dns_and_takes_only_the_agents_token(tmp_path):
    with ChildProcessor(tmp_path, environment=GUARDED) as processor, LoadBalancer(tmp_path, processor.grpc) as balancer:
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            send(balancer, run(GOOD))
        headers = {"Content-Type": "application/x-protobuf", "Authorization": f"Bearer {TOKEN}"}
        body = request(run(ERROR)).SerializeToString()
        assert urllib3.request("POST", f"http://{balancer.http}/v1/traces", body=body, headers=headers).status == 200
        assert processor.wait_for(runs_counted(1)).total("loopwatch_findings_total", code="FDB-009") == 1
        assert urllib3.request("GET", f"http://{balancer.health}/").status == 200


def test_our_file_adds_loopwatch_to_a_collector_and_leaves_its_pipelines(tmp_path):
    with Jaeger(tmp_path) as jaeger, ChildProcessor(tmp_path, environment=GUARDED) as processor:
        theirs = {
            "receivers": {"otlp": {"protocols": {"grpc": {"endpoint": (listener := address())}}}},
            "exporters": {"otlp_grpc": {"endpoint": jaeger.grpc, "tls": {"insecure": True}}},
            "service": {"pipelines": {"traces": {"receivers": ["otlp"], "exporters": ["otlp_grpc"]}}},
        }
        files = theirs, DEPLOY / "collector/beside.yaml"
        with (
            Collector(tmp_path, *files, LOOPWATCH_ENDPOINT=processor.grpc, LOOPWATCH_TOKEN=TOKEN),
            closing(Sender(listener)) as sender,
        ):
            sender.send(request(spans := run(ERROR), "shop"))
            assert processor.wait_for(runs_counted(1)).total("loopwatch_findings_total", code="FDB-009") == 1
            (trace,) = eventually(lambda: jaeger.search("shop"))
    assert len(trace["spans"]) == len(spans)


def test_every_compression_of_the_collector_is_taken_over_http_and_those_that_grpc_lacks_are_named(tmp_path):
    over_http = ("gzip", "zlib", "deflate", "zstd", "snappy", "x-snappy-framed", "lz4")
    with ChildProcessor(tmp_path) as processor:
        http, grpc_ = {"endpoint": f"http://{processor.http}"}, {"endpoint": processor.grpc, "tls": {"insecure": True}}
        exporters = {f"otlp_http/{each}": http | {"compression": each} for each in over_http}
        exporters |= {f"otlp_grpc/{each}": grpc_ | {"compression": each} for each in ("gzip", "zstd", "snappy")}
        config = {
            "receivers": {"otlp": {"protocols": {"grpc": {"endpoint": (listener := address())}}}},
            "exporters": exporters,
            "service": {"pipelines": {"traces": {"receivers": ["otlp"], "exporters": list(exporters)}}},
        }
        with Collector(tmp_path, config), closing(Sender(listener)) as sender:
            sender.send(request(spans := run(ERROR)))
            processor.wait_for(lambda scrape: scrape.total(REQUESTS) == len(exporters))
            scrape = processor.wait_for(lambda scrape: scrape.total(SPANS) == 8 * len(spans))
        assert "compressed with zstd or snappy" in processor.log
    assert scrape.total(REQUESTS, transport="http", result="accepted") == len(over_http)
    assert scrape.total(REQUESTS, transport="grpc", result="accepted") == 1
