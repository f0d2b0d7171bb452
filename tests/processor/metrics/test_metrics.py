import gzip

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from werkzeug.test import Client

from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.common import limits
from loopwatch_processor.metrics import catalogue, series
from loopwatch_processor.metrics import series as series_module
from loopwatch_processor.metrics.exposition import Exposition
from loopwatch_processor.metrics.recorder import EXPIRE_AFTER, Recorder
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.serve.child import Scrape
from tests.support.spans import ERROR, GOOD, batch, run

STEPS = "loopwatch_steps_total"


class Metrics:
    def __init__(self, warmup=0, max_label_values=200, sources=()):
        self.now = 0
        self.recorder = Recorder(max_label_values, lambda: self.now)
        self.exposition = Exposition(self.recorder, warmup, sources)

    def add(self, spans, **options):
        pipeline = Pipeline(Rules(), NO_HURRY, [self.recorder])
        pipeline.add(batch(spans, **options), 0)
        pipeline.assembler.finish()
        return self

    def scrape(self):
        return Scrape(b"".join(self.exposition.families()).decode())


def test_the_labels_of_each_metric():
    scrape = Metrics().add(run(ERROR), **{"deployment.environment.name": "prod", "service.version": "3"}).scrape()
    service = {"service_name": "shop", "environment": "prod", "agent": "support"}
    step = service | {"version": "3", "kind": "tool", "step": "find_parcel", "outcome": "failed"}
    for name, labels in {
        STEPS: step | {"reason": "timeout"},
        "loopwatch_signals_total": step | {"feedback_to": "support", "delivery": "delivered"},
        "loopwatch_signal_responses_total": service | {"response": "ignored"},
        "loopwatch_findings_total": service | {"step": "find_parcel", "code": "FDB-009"},
        "loopwatch_runs_total": service | {"version": "3", "state": "completed"},
    }.items():
        assert [(sample.labels, sample.value) for sample in scrape.select(name, **labels)] == [(labels, 1)]
    assert [scrape.total(f"loopwatch_run_{name}_sum") for name in ("turns", "tokens")] == [2, 240]
    durations = scrape.select("loopwatch_step_duration_seconds_bucket", kind="tool")
    assert {sample.labels["le"]: sample.value for sample in durations if sample.labels["le"] in ("0.25", "1.0")} == {
        "0.25": 0,
        "1.0": 1,
    }


def test_a_new_series_reads_0_and_then_its_true_total():
    metrics = Metrics(warmup=60).add(run(GOOD))
    metrics.now = 59
    metrics.add(run(GOOD))
    assert {sample.value for sample in metrics.scrape().samples} == {0}
    metrics.now = 60
    metrics.add(run(ERROR))
    for _ in range(2):  # a scrape changes nothing
        tools = metrics.scrape().select(STEPS, kind="tool")
        assert {sample.labels["outcome"]: sample.value for sample in tools} == {"ok": 2, "failed": 0}


def with_names(count):
    return run(*({"result": f"row {number}", "name": f"get_{number}"} for number in range(count)))


def test_too_many_values_overflow_without_losing_a_count_or_crowding_out_another_service():
    metrics = Metrics(max_label_values=10).add(with_names(50)).add(run(GOOD), service="quiet")
    scrape = metrics.scrape()
    assert len(scrape.select(STEPS, service_name="shop", kind="tool")) <= 11
    assert scrape.total(STEPS, service_name="shop", kind="tool") == 50
    assert scrape.total(STEPS, kind="tool", step=series.OVERFLOW) >= 40
    assert scrape.total(STEPS, service_name="quiet", step="find_parcel") == 1
    assert metrics.recorder.families[STEPS].overflows >= 40


@pytest.fixture
def small_quota(monkeypatch):
    for name, size in {"GUARANTEED": 12_000, "PER_SERVICE": 40_000, "SHARED": 1_000_000}.items():
        monkeypatch.setattr(series_module, name, size)


def test_too_many_series_overflow_too(small_quota):
    scrape = Metrics().add(with_names(190)).scrape()
    assert len(scrape.select(STEPS)) < 180
    assert scrape.total(STEPS, kind="tool", outcome="ok", service_name="shop") == 190


def test_durations_do_not_take_the_room_of_counts(small_quota):
    scrape = Metrics().add(with_names(50)).scrape()
    assert len(scrape.select(STEPS, kind="tool")) == 50
    assert scrape.total("loopwatch_step_duration_seconds_count", step=series.OVERFLOW) > 0


def make_noise(metrics, label, number):
    noisy = {label: f"{label} {number}"}
    result = {"result": ERROR, "name": noisy.pop("step", "get")}
    spans = run(result, *[GOOD] * (label == "service"), name=noisy.pop("agent", "support"))
    metrics.add(spans, **{"service": "noisy"} | noisy)


@pytest.mark.parametrize("label", ["step", "agent", "service.version", "deployment.environment.name", "service"])
def test_noise_leaves_another_service_its_series_and_room_for_more(small_quota, label):
    metrics = Metrics(max_label_values=60).add(run(GOOD))
    metrics.now = series_module.LASTED
    for number in range(200):
        make_noise(metrics, label, number)
    scrape = metrics.add(run(GOOD)).add(run(ERROR)).add(with_names(5)).scrape()
    assert scrape.total(STEPS, service_name="shop", step="find_parcel") == 3
    assert not any(series.OVERFLOW in sample.labels.values() for sample in scrape.select(STEPS, service_name="shop"))
    assert scrape.total("loopwatch_findings_total", service_name="shop", code="FDB-009") == 1
    assert scrape.total(STEPS, kind="tool", outcome="failed") == 201
    assert metrics.recorder.families[STEPS].overflows > 100


def test_a_service_that_comes_after_a_flood_of_names_gets_its_own_once_it_has_lasted():
    metrics = Metrics(max_label_values=10)
    for number in range(50):
        make_noise(metrics, "service", number)
    assert not metrics.add(run(GOOD)).scrape().select(STEPS, service_name="shop")
    metrics.now = series_module.LASTED
    make_noise(metrics, "service", 50)
    scrape = metrics.add(run(GOOD)).scrape()
    assert scrape.total(STEPS, service_name="shop", step="find_parcel") == 1
    assert len({sample.labels["service_name"] for sample in scrape.samples}) == 12


def test_expiry_frees_the_names_and_the_room_of_services(small_quota):
    metrics = Metrics(max_label_values=20)
    for number in range(20):
        metrics.add(with_names(20), service=f"job {number}")
    metrics.now = EXPIRE_AFTER + 1
    metrics.recorder.expire_idle_series()
    assert not metrics.scrape().samples
    assert metrics.add(with_names(10)).scrape().total(STEPS, service_name="shop", step="get_9") == 1


def test_a_long_value_is_cut_visibly_and_counted():
    before = limits.hits()["label_length"]
    scrape = Metrics().add(run({"result": GOOD, "name": "n" * 190})).scrape()
    assert scrape.total(STEPS, step="n" * (series.MAX_VALUE_LENGTH - 1) + "…") == 1
    assert limits.hits()["label_length"] > before


def test_open_metrics_passes_the_strict_parser_with_exemplars_and_gzip():
    given = [(catalogue.LOOP_LATENCY, {("shop", "prod", 'a"b'): [10.0, 1e9]}), (catalogue.OPEN_SPANS, {(): 7})]
    spans = run(ERROR)
    metrics = Metrics(sources=[lambda: given]).add(spans)
    accepted = {"Accept": "application/openmetrics-text;version=1.0.0", "Accept-Encoding": "gzip"}
    text = gzip.decompress(Client(metrics.exposition).get(headers=accepted).data).decode()
    samples = {sample.name: sample for family in text_string_to_metric_families(text) for sample in family.samples}
    assert samples["loopwatch_signals_total"].exemplar.labels["trace_id"] == spans[0].trace_id.hex()
    assert (samples["loopwatch_loop_latency_seconds_count"].value, samples[catalogue.OPEN_SPANS.name].value) == (2, 7)


def test_the_version_that_is_announced_is_the_one_that_is_written():
    client = Client(Metrics().exposition)
    for kind, written in (("application/openmetrics-text", "1.0.0"), ("text/plain", "0.0.4")):
        reply = client.get(headers={"Accept": f"{kind};version=2.0.0"})
        assert reply.content_type == f"{kind}; version={written}; charset=utf-8"


def test_an_idle_series_expires_and_frees_its_place():
    metrics = Metrics(max_label_values=4).add(with_names(2))
    metrics.now = EXPIRE_AFTER + 1
    metrics.recorder.expire_idle_series()
    scrape = metrics.add(run(GOOD)).scrape()
    assert [(sample.labels["step"], sample.value) for sample in scrape.select(STEPS, kind="tool")] == [
        ("find_parcel", 1)
    ]


def test_a_name_cannot_forge_a_line():
    name = 'x"} 1\nloopwatch_runs_total{a="\\'
    scrape = Metrics().add(run(name=name)).scrape()
    assert (scrape.total(STEPS, step=name), scrape.total("loopwatch_runs_total")) == (1, 1)
