from prometheus_client import CollectorRegistry, generate_latest

from loopwatch_core.rules import Rules
from loopwatch_processor.chains.assembler import NO_HURRY
from loopwatch_processor.metrics import series
from loopwatch_processor.metrics.collectors import AgentCollector
from loopwatch_processor.metrics.recorder import EXPIRE_AFTER, Recorder
from loopwatch_processor.pipeline import Pipeline
from loopwatch_processor.serve.child import Scrape
from tests.support.spans import ERROR, GOOD, batch, run

STEPS = "loopwatch_steps_total"


class Metrics:
    def __init__(self, warmup=0, max_label_values=200):
        self.now = 0
        self.recorder = Recorder(max_label_values, lambda: self.now)
        self.registry = CollectorRegistry()
        self.registry.register(AgentCollector(self.recorder, warmup))

    def add(self, spans, **options):
        pipeline = Pipeline(Rules(), NO_HURRY, [self.recorder])
        pipeline.add(batch(spans, **options), 0)
        pipeline.assembler.finish()
        return self

    def scrape(self):
        return Scrape(generate_latest(self.registry).decode())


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


def test_too_many_series_overflow_too(monkeypatch):
    monkeypatch.setattr(series, "MAX_SERIES_PER_SERVICE", 5)
    scrape = Metrics().add(with_names(50)).scrape()
    assert len(scrape.select(STEPS)) <= 8
    assert scrape.total(STEPS, kind="tool", outcome="ok", service_name="shop") == 50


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
    scrape = Metrics().add(run({"result": GOOD, "name": name})).scrape()
    assert (scrape.total(STEPS, step=name), scrape.total("loopwatch_runs_total")) == (1, 1)
