"""Three replicas on PostgreSQL give what one processor gives."""

import gzip
import itertools
from collections import Counter
from contextlib import closing

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from loopwatch_core.attributes import SCOPE
from loopwatch_processor.metrics.catalogue import ABOUT_AGENTS, SPANS
from loopwatch_processor.otlp import json
from tests.processor.replicas.cluster import DRIFT, Cluster, differences
from tests.processor.replicas.runs import evaluations_of, varied_runs
from tests.shared.conftest import SHARED
from tests.support.spans import request
from tests.support.stores import blocked_run

pytestmark = pytest.mark.slow

SUMMED = tuple(metric.name for metric in (*ABOUT_AGENTS, SPANS))


def real_traces():
    """Every fifth, if they are there."""
    for path in sorted((SHARED / "traces").glob("*.otlp.jsonl.gz")):
        if path.name.startswith("native"):  # its traces straddle lines
            continue
        with gzip.open(path) as lines:
            for line in itertools.islice(lines, 0, None, 5):
                yield ExportTraceServiceRequest.FromString(json.decode(line).batch.payload)


def requests():
    for number in range(12):
        runs = varied_runs()
        spans = request([span for spans in runs for span in spans], f"shop-{number % 2}", **{"service.version": "7"})
        yield from (spans, evaluations_of(runs))
        yield request(blocked_run("pii", f"card {number}") + blocked_run("tone"), "bank", SCOPE)
    yield spans  # as after an answer that was lost
    yield from real_traces()


def totals(scrape):
    summed = Counter()
    for sample in scrape.samples:
        if sample.name.startswith(SUMMED) and sample.labels.get("code") != DRIFT:
            summed[sample.name, frozenset(sample.labels.items())] += sample.value
    return dict(summed)


def test_the_same_metrics_and_the_same_store(cluster, tmp_path, postgres):
    with closing(Cluster(tmp_path / "alone", postgres.new_database())) as alone:
        replicas = cluster.start(3, review_surprises="true")
        alone.start(1, review_surprises="true")
        for each in requests():
            cluster.send(each)
            alone.send(each)
        for each in (cluster, alone):
            each.catch_up()
        assert all(replica.process.scrape().total("loopwatch_findings_total") for replica in replicas)
        summed, single = cluster.scrape(), alone.scrape()
        for each in (cluster, alone):
            each.stop()
        stored, wanted = cluster.stored(), alone.stored()

    assert totals(summed) == pytest.approx(totals(single))
    assert summed.total("loopwatch_processor_errors_total") == 0
    assert differences(stored, wanted) == {}
    assert all(wanted.values())
    assert len({code for _, _, code, *_ in wanted["findings"]}) >= 8
    assert {kind for _, kind, *_ in wanted["reviews"]} == {"blocked", "surprise"}
