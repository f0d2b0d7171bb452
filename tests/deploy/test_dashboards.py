"""The committed JSON, held against Grafana's model and the catalogue."""

import itertools
import json
import re
import sys

import pytest

from loopwatch_processor.metrics import catalogue
from tests.deploy.dashboards import ANNOTATIONS, DASHBOARDS, FOLDER, PANELS, TARGETS
from tests.support.programs import run_program

# The SDK prefers its v2 model, which older Grafanas cannot load.
pytestmark = pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")
each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)
METRICS = {each.name: each for each in vars(catalogue).values() if isinstance(each, catalogue.Metric)}
QUERIES = [target["expr"] for _, target in TARGETS]


@pytest.fixture
def generate():
    if sys.version_info < (3, 11):
        pytest.skip("the Grafana Foundation SDK needs Python 3.11")
    from grafana.__main__ import main

    return lambda *arguments: main(list(map(str, arguments)))


def test_the_json_is_up_to_date(generate, tmp_path):
    assert generate("--out", tmp_path) == 0
    made, committed = ({file.name: file.read_text() for file in folder.iterdir()} for folder in (tmp_path, FOLDER))
    assert made.keys() == committed.keys()
    assert [name for name in made if made[name] != committed[name]] == [], "run `python -m grafana`"


def test_thresholds_and_the_page_come_from_the_alerts_file(generate, tmp_path):
    (tmp_path / "mine.yaml").write_text("links: {page: 'https://page.example/'}\nhealth: {feedback_return: 75%}")
    assert generate("--thresholds", tmp_path / "mine.yaml", "--out", tmp_path) == 0
    health = json.loads((tmp_path / "health.json").read_text())
    rate = next(panel for panel in health["panels"] if panel["title"] == "Feedback return rate")
    assert rate["fieldConfig"]["defaults"]["thresholds"]["steps"][1] == {"color": "green", "value": 0.75}
    assert health["templating"]["list"][-1]["query"] == "https://page.example"


def test_a_bad_thresholds_file_is_one_message(generate, tmp_path, capsys):
    assert generate("--thresholds", tmp_path / "absent.yaml", "--out", tmp_path) == 2
    assert "absent.yaml: No such file" in capsys.readouterr().err


@each_dashboard
def test_panels_fill_the_grid_and_never_overlap(dashboard):
    places = [panel["gridPos"] for panel in dashboard["panels"]]
    cells = [(x, y) for p in places for x in range(p["x"], p["x"] + p["w"]) for y in range(p["y"], p["y"] + p["h"])]
    assert sorted(cells) == list(itertools.product(range(24), range(max(p["y"] + p["h"] for p in places))))
    for field in ("id", "title"):
        assert len({panel[field] for panel in dashboard["panels"]}) == len(places)


@each_dashboard
def test_every_variable_is_declared_and_used(dashboard):
    declared = {variable["name"] for variable in dashboard["templating"]["list"]}
    assert set(re.findall(r"\$\{?([a-z]\w*)", json.dumps(dashboard))) == declared


def test_every_panel_has_a_description_a_unit_and_the_chosen_data_source():
    for name, panel in PANELS.items():
        assert panel["description"], name
        assert panel["fieldConfig"]["defaults"]["unit"], name
        assert {each["datasource"]["uid"] for each in (panel, *panel["targets"])} == {"${datasource}"}, name


def test_a_health_rate_comes_with_its_coverage():
    rates = {
        name: panel
        for name, panel in PANELS.items()
        if re.search("success|return rate", json.dumps(panel["targets"]) + name, re.I)
    }
    assert len(rates) > 10
    for name, panel in rates.items():
        assert any("coverage" in target["legendFormat"] for target in panel["targets"]), name


def test_every_metric_is_on_a_dashboard():
    text = " ".join(QUERIES)
    through_rules = {catalogue.LOOP_LATENCY.name}
    assert {name for name in METRICS if name not in text} == through_rules


def test_selectors_use_only_labels_that_their_metric_has():
    """Prometheus takes a misspelt label for an empty one, which `!=` then matches."""
    for query in QUERIES:
        for name, matchers in re.findall(r"\b(loopwatch_\w+?)(?:_bucket|_sum|_count)?\{(.*?)\}", query):
            assert set(re.findall(r'(\w+)[=!]~?=?"', matchers)) <= {*METRICS[name].labels, "job", "instance"}, query


def test_what_replicas_all_report_is_not_added_up():
    names = "|".join(metric.name for metric in catalogue.FROM_THE_STORE)
    innermost = [
        re.findall(r"\b(sum|max|min|avg)\b", query[: found.start()])[-1]
        for query in QUERIES
        for found in re.finditer(names, query)
    ]
    assert set(innermost) == {"max"}


def test_links_to_findings_keep_the_time_range():
    links = re.findall(r'/findings\?[^"]*', json.dumps(DASHBOARDS))
    assert len(links) > 20
    assert [link for link in links if not link.endswith("since=${__from:date:iso}&until=${__to:date:iso}")] == []


def test_a_release_and_a_rollback_are_marked_and_a_restart_or_a_quiet_spell_is_not(tmp_path):
    runs = {
        ("shop", "1"): "0+5x60 300x119 305+5x59",  # back after two hours
        ("shop", "2"): "_x60 0+5x120 600x59",
        ("restarted", "1"): "0+5x58 stale 0+5x180",
        ("quiet", "1"): "0 1x180 2x58",
        ("new", "1"): "_x60 0+5x180",
    }
    series = [
        {"series": f'loopwatch_runs_total{{service_name="{service}", version="{version}"}}', "values": values}
        for (service, version), values in runs.items()
    ]
    query = re.sub(r"\$\w+", ".*", ANNOTATIONS["Version changes"]["expr"])
    checks = [
        {
            "expr": f"group by (service_name, version) ({query})",
            "eval_time": at,
            "exp_samples": [{"labels": f'{{service_name="shop", version="{each}"}}', "value": 1} for each in marked],
        }
        for at, marked in {"30m": [], "63m": ["2"], "90m": [], "183m": ["1"], "200m": []}.items()
    ]
    case = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    (tmp_path / "case.yml").write_text(json.dumps({"tests": [case]}))
    done = run_program("promtool", "test", "rules", tmp_path / "case.yml")
    assert done.returncode == 0, done.stdout + done.stderr


def test_all_environments_means_all_but_the_drill():
    variables = {variable["name"]: variable for variable in DASHBOARDS["health"]["templating"]["list"]}
    pattern = re.compile(variables["environment"]["allValue"])
    names = "drill", "d", "dril", "drills", "drill-2", "Drill", "dev", "drilx", "unknown", "production", "生产"
    assert [name for name in names if not pattern.fullmatch(name)] == ["drill"]
