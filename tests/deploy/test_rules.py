"""The generated rules, through promtool, and their generator."""

import json
import re
from pathlib import Path

import pytest
import yaml

from loopwatch_processor.alerts import rule_files, thresholds
from loopwatch_processor.alerts.runbooks import entries
from loopwatch_processor.cli import build_parser, main
from loopwatch_processor.common import health
from loopwatch_processor.metrics import catalogue
from tests.deploy import simulation
from tests.support.programs import run_program

FOLDER = Path(__file__).parents[2] / "deploy/prometheus"
CASES = sorted(FOLDER.glob("tests/*.yml"))
TICKET = 'measure="empty", severity="ticket"'


def rules_in(file):
    return [rule for group in yaml.safe_load(file.read_bytes())["groups"] for rule in group["rules"]]


def alerts_in(file):
    return {rule["alert"]: rule for rule in rules_in(file) if "alert" in rule}


def promtool(*arguments):
    done = run_program("promtool", *arguments)
    assert done.returncode == 0, done.stdout + done.stderr


def generate(folder, text):
    (folder / "mine.yaml").write_text(text, encoding="utf-8")
    return main(["rules", "--thresholds", str(folder / "mine.yaml")])


def test_generated_files_are_current():
    made = rule_files.render(thresholds.load())
    assert [name for name in made if (FOLDER / name).read_text(encoding="utf-8") != made[name]] == [], "run: make docs"


def test_the_printed_defaults_give_the_shipped_rules(tmp_path, capsys):
    assert main(["rules", "--defaults"]) == 0
    assert generate(tmp_path, capsys.readouterr().out) == 0
    assert (tmp_path / "rules.yml").read_bytes() == (FOLDER / "rules.yml").read_bytes()


def test_the_rules_never_overwrite_their_thresholds(tmp_path):
    (tmp_path / "rules.yml").write_text("health: {tool_success: 90%}")
    assert main(["rules", "--thresholds", str(tmp_path / "rules.yml")]) == 2
    assert (tmp_path / "rules.yml").read_text() == "health: {tool_success: 90%}"


def test_promtool_accepts_the_rules_and_the_example_configuration():
    promtool("check", "rules", "--lint-fatal", FOLDER / "rules.yml")
    promtool("check", "config", FOLDER / "prometheus.yml")


@pytest.mark.slow
@pytest.mark.parametrize("file", CASES, ids=lambda file: file.stem)
def test_cases(file):
    promtool("test", "rules", file)


def test_every_alert_has_a_silent_case_a_firing_case_and_a_runbook():
    silent, firing = set(), set()
    for test in (test for file in CASES for test in yaml.safe_load(file.read_bytes())["tests"]):
        for case in test.get("alert_rule_test", ()):
            (firing if case["exp_alerts"] else silent).add(case["alertname"])
        for case in test["promql_expr_test"]:
            if case["exp_samples"]:
                firing.update(re.findall(r'alertname="(\w+)", alertstate="firing"', case["expr"]))
                firing.update(re.findall(r"Loopwatch\w+", str(case["exp_samples"])))
    assert set(alerts_in(FOLDER / "rules.yml")) == silent == firing == set(entries())


def test_rules_and_runbooks_name_only_metrics_that_exist():
    metrics = [value.name for value in vars(catalogue).values() if isinstance(value, catalogue.Metric)]
    rules = rules_in(FOLDER / "rules.yml")
    text = json.dumps([rules, [entry.query for entry in entries().values()]])
    named = {re.sub("_(bucket|sum|count)$", "", name) for name in re.findall(r"loopwatch_\w+", text)}
    assert named <= set(metrics)
    assert set(re.findall(r"loopwatch:[\w:]+", text)) == {rule["record"] for rule in rules if "record" in rule}


def test_the_commands_that_runbooks_say_to_check_with_can_be_typed():
    commands = {command for entry in entries().values() for command in re.findall("`loopwatch ([^`]+)`", entry.check)}
    assert len(commands) > 3
    for command in commands:
        assert build_parser().parse_args(command.split()).handler


def test_the_shipped_floors_are_those_of_the_reports():
    shipped = thresholds.load().health
    floors = shipped.feedback_return, shipped.tool_success, shipped.memory_write_ticket
    assert floors == (health.RETURN_RATE_FLOOR, health.TOOL_SUCCESS_FLOOR, health.MEMORY_WRITE_FLOOR)


@pytest.mark.slow
def test_noise_raises_nothing_and_a_broken_tool_does(tmp_path):
    broken = simulation.TOOLS | {"track": (15, 0.8, 0)}
    services = [simulation.Service("healthy", simulation.TOOLS), simulation.Service("broken", broken)]
    raised = simulation.alerts_raised(tmp_path, services, days=0.6)
    assert '{alertname="LoopwatchToolDegraded", service_name="broken", step="track"}' in raised
    assert [labels for labels in raised if "healthy" in labels] == []


def test_a_file_of_ones_own_changes_only_what_it_names(tmp_path):
    mine = """
        links: {page: "https://watch.example.com/lw/"}
        tools: [{service: shop, tool: 'fetch "网页"', success: 0.4}]
        severities: {LoopwatchEmptyResultsHigh: page, LoopwatchStuckLoops: none}
        kubernetes_labels: {release: monitoring}
    """
    assert generate(tmp_path, mine) == 0
    alerts = alerts_in(tmp_path / "rules.yml")
    assert set(alerts_in(FOLDER / "rules.yml")) - set(alerts) == {"LoopwatchStuckLoops"}
    link = alerts["LoopwatchToolFailing"]["annotations"]["incident_url"]
    assert link == "https://watch.example.com/lw/incidents/{{ $labels.incident }}"
    runbook = alerts["LoopwatchStoreDown"]["annotations"]["runbook_url"]
    assert runbook == "https://watch.example.com/lw/runbooks#loopwatchstoredown"
    resource = yaml.safe_load((tmp_path / "prometheusrule.yaml").read_bytes())
    assert resource["metadata"]["labels"]["release"] == "monitoring"
    assert resource["spec"] == yaml.safe_load((tmp_path / "rules.yml").read_bytes())

    half_fail = [
        {"series": f'loopwatch_steps_total{{service_name="{service}", {labels}}}', "values": "0+100x20"}
        for service in ("shop", "other")
        for labels in (f'kind="tool", step="fetch \\"网页\\"", outcome="{outcome}"' for outcome in ("ok", "failed"))
    ]
    only_the_other = {
        "expr": 'group by (service_name) (ALERTS{alertname="LoopwatchToolDegraded"})',
        "eval_time": "20m",
        "exp_samples": [{"labels": '{service_name="other"}', "value": 1}],
    }
    empty = [
        {"series": f'loopwatch_incident_open{{environment="{name}", incident="{name}", {TICKET}}}', "values": "1x5"}
        for name in ("prod", "qa-2")
    ]
    only_production_pages = {
        "expr": 'group by (environment, severity) (ALERTS{alertname="LoopwatchEmptyResultsHigh"})',
        "eval_time": "5m",
        "exp_samples": [
            {"labels": '{environment="prod", severity="page"}', "value": 1},
            {"labels": '{environment="qa-2", severity="ticket"}', "value": 1},
        ],
    }
    case = {"interval": "1m", "input_series": half_fail + empty}
    case["promql_expr_test"] = [only_the_other, only_production_pages]
    (tmp_path / "case.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": [case]}))
    promtool("test", "rules", tmp_path / "case.yml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("helth: {}", "unknown key helth; did you mean health?"),
        ("health: {tool_sucess: 70%}", "health: unknown key tool_sucess; did you mean tool_success?"),
        ("health: {tool_success: 80}", "health.tool_success: 80 is not a share above 0 and below 100%"),
        ("rise: {factor: 2}", "unknown key rise"),
        ("health: {}\nhealth: {}", "health is given twice"),
        ("health: 5", "health: Expected `object`, got `int`"),
        ("windows: {short: 5}", "windows.short: 5 needs a unit"),
        ("windows: {short: soon}", "windows.short: 'soon' is not a duration"),
        ("windows: {short: 2h}", "must grow in this order"),
        ("links: {page: localhost}", "links.page: 'localhost' is not a URL"),
        ("tools: [{success: 50%}]", "tools[0]: Object missing required field `tool`"),
        ("severities: {LoopwatchStuckLoop: page}", "did you mean LoopwatchStuckLoops?"),
        ("health: [", "is not valid YAML"),
        ("- 1", "must hold sections"),
    ],
)
def test_a_bad_thresholds_file_gets_one_clear_error(tmp_path, capsys, text, message):
    assert generate(tmp_path, text) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "rules.yml").exists()
