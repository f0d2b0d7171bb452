"""From a store to the command, the metrics and the page."""

import json
import subprocess
import sys
import time

import pytest

from benchmarks import forecast as simulation
from loopwatch_core.config import Settings
from loopwatch_processor.cli import main
from loopwatch_processor.common.nanoseconds import HOUR
from loopwatch_processor.learning.forecast import repository, service
from loopwatch_processor.learning.forecast.forecasting import make_report
from loopwatch_processor.learning.forecast.model import WEEK, ForecastReport
from loopwatch_processor.metrics import catalogue
from loopwatch_processor.store.database import Database, StoreError
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.scheduler import Scheduler
from loopwatch_processor.store.store import Store
from loopwatch_processor.web.summary import summarise
from tests.processor.learning.forecast.samples import add_evaluations, add_history
from tests.processor.web.samples import blocked, client_of, misrouted, text_of
from tests.support.spans import ERROR, GOOD, batch, run
from tests.support.stores import store_of

NOW = 500_000 * HOUR + HOUR // 3
SHOP = ("shop", "production")


def reported(database, now=NOW, wanted=None, **settings):
    return make_report(Store(database), Settings(**settings), wanted or Filter(), now)


@pytest.fixture
def on_disk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    opened = Database.open(Settings())
    yield opened
    opened.close()


def test_only_evaluations_that_have_a_rate_count(database):
    add_evaluations(database, [(60, 100), (90, 100)], NOW)
    add_evaluations(database, [(50, 100)], NOW, name="polite")
    add_evaluations(database, [(0, 100)], NOW, name="asked_again", source="behaviour")
    add_evaluations(database, [(0, 100)], NOW, name="grounded", source="model")
    add_evaluations(database, [(0, 100)], NOW, name="tickets", case="refund")
    add_evaluations(database, [(0, 100)], NOW + HOUR)
    add_evaluations(database, [(0, 100)], NOW, environment="drill")
    add_evaluations(database, [(0, 100)], NOW - 3 * WEEK * HOUR, service="retired")
    (every,) = reported(database).services
    (helpful,) = reported(database, pass_rate_evaluation="helpful").services
    (drill,) = reported(database, wanted=Filter(environment="drill")).services
    assert [each.forecast.hourly[-3:] for each in (every, helpful)] == [[None, 0.6, 0.7], [None, 0.6, 0.9]]
    assert drill.forecast.pass_rate == 0


def test_test_cases_count_if_they_are_named_or_all_there_is():
    database = Database.in_memory()
    add_evaluations(database, [(1, 1)], NOW)
    add_evaluations(database, [(25, 100)], NOW, name="tickets", case="refund")
    outlooks = [reported(database, pass_rate_evaluation=name).services[0] for name in (None, "tickets")]
    assert [(each.forecast.pass_rate, "test cases" in each.reason) for each in outlooks] == [
        (0.25, True),
        (0.25, False),
    ]


def test_the_weeks_figures_are_those_of_the_overview(database):
    store = store_of([batch(run(GOOD, ERROR)), batch(misrouted()), batch(run("null")), blocked()], database)
    (outlook,) = reported(database, store.extent()[1]).services
    figures = summarise(store.totals(Filter())).health
    assert {each.figure: (each.this_week.rate, each.this_week.coverage) for each in outlook.weeks} == {
        name: (figures[name].rate, figures[name].coverage) for name in ("feedback_return_rate", "tool_success_rate")
    }
    assert (outlook.forecast, "had no evaluations" in outlook.reason) == (None, True)


def test_the_model_warns_from_stored_counts_while_the_pass_rate_is_still_good():
    database, simulated = Database.in_memory(), simulation.simulate(simulation.Scenario(20, (5, 8)), seed=100)
    add_history(database, simulated.history, NOW)
    then = NOW - (simulated.history.last - simulated.drops[-2] + 2) * HOUR
    made = reported(database, then).services[0].forecast
    assert (made.method, made.alert, made.effects[0].feature) == ("model", True, "tool_success_rate")
    assert made.pass_rate > 0.8
    repository.save(database, reported(database, then))
    page = text_of(client_of(Store(database)).get("/forecast"))
    assert all(text in page for text in ("by the model", "two hours running", "Tool success rate", "back-tested"))


def test_of_too_many_services_the_busiest_are_kept(monkeypatch):
    monkeypatch.setattr(repository, "_MOST_SERVICES", 2)
    database = Database.in_memory()
    for name, total in (("a", 1), ("b", 3), ("c", 2)):
        add_evaluations(database, [(1, total)], NOW, service=name)
    report = reported(database)
    assert ([each.service for each in report.services], report.left_out) == (["b", "c"], 1)


def test_the_command_says_what_is_missing_and_what_it_used(on_disk, capsys):
    def said(*arguments, status=0):
        assert main(["forecast", *arguments]) == status
        return "".join(capsys.readouterr())

    assert "no evaluations or runs" in said()
    add_evaluations(on_disk, [(3, 4)], time.time_ns(), service="new\x1b[2J")
    add_evaluations(on_disk, [(70, 100)] * 3, time.time_ns() - HOUR // 2)
    text = said()
    assert all(part in text for part in ("70.0%, by a plain trend", "ALERT", "there were 4", "too few to tell"))
    assert "\x1b" not in text
    assert "ALERT" in said("--fail-on-alert", status=1)
    assert "ALERT" not in said("--fail-on-alert", "--pass-rate-floor", "0.6")
    assert "ALERT" not in said("--at", "2h")
    assert "no evaluations named 'helpfull'" in said("--evaluation", "helpfull")
    assert "is not a time" in said("--at", "soon", status=2)
    (shop,) = json.loads(said("--service", "shop", "--format", "json"))["services"]
    assert (shop["forecast"]["method"], shop["forecast"]["predicted"]) == ("trend", 0.7)


def test_one_replica_forecasts_in_a_child_and_all_serve_it_until_it_is_stale(database, store_settings):
    now = [time.time_ns()]
    one, other = (service.ForecastService(store_settings, Store(database), lambda: now[0]) for _ in range(2))
    (remake, _), (remake_too, read) = one.jobs(), other.jobs()
    remake.work()
    assert repository.latest(database) is None
    repository.save(database, reported(database, now[0]))  # new, but from before the first evaluations
    add_evaluations(database, [(70, 100)] * 3, now[0] - HOUR // 2)
    Scheduler(database, "one").do_if_due(remake)
    first = repository.latest(database)
    remake_too.work()
    read.work()
    assert repository.latest(database) == first
    values = dict(other.metrics())
    assert values == dict(one.metrics())
    assert (values[catalogue.FORECAST], values[catalogue.FORECAST_LOW]) == ({(*SHOP, "trend"): 0.7}, {SHOP: 2})
    assert all(len(labels) == len(metric.labels) for metric, series in values.items() for labels in series)
    now[0] += 2 * HOUR
    assert not list(other.metrics())


def test_a_child_that_cannot_read_the_store_says_why(on_disk):
    add_evaluations(on_disk, [(1, 1)], time.time_ns())
    remake, _ = service.ForecastService(Settings(data="elsewhere"), Store(on_disk)).jobs()
    with pytest.raises(StoreError, match="There is no store at elsewhere"):
        remake.work()


def test_the_processor_loads_no_numerical_library():
    code = f"import sys, {service.__name__}, loopwatch_processor.web.api; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "lightgbm", "scipy"} & set(loaded)


def test_the_page_and_the_api_show_the_stored_report():
    database = Database.in_memory()
    client = client_of(Store(database))
    assert "No forecast yet" in text_of(client.get("/forecast"))
    assert client.get("/api/v1/forecast").status_code == 404
    then = time.time_ns() - 2 * HOUR
    add_evaluations(database, [(8, 10)] * WEEK + [(10, 10)] * WEEK, then)
    add_evaluations(database, [(1, 1)], then, service="<script>")
    repository.save(database, reported(database, then))
    page = client.get("/forecast")
    assert all(text in text_of(page) for text in ("by a plain trend", "better p < 0.001", "there were 1", "2 h old"))
    assert "<script>" not in page.text
    (shop,) = client.get("/api/v1/forecast?service=shop").json["services"]
    assert shop["weeks"][0]["verdict"] == "better"
    assert "Nothing to forecast" in text_of(client.get("/forecast?environment=staging"))
    assert client.get("/api/v1/forecast?servce=shop").status_code == 400


def test_a_report_of_another_release_counts_as_none(database):
    repository.save(database, ForecastReport(NOW, None, [{"unknown": "form"}]))
    assert repository.latest(database) is None
