"""What opens an incident, what it tells, and what ends it."""

import itertools
import json

import pytest

from loopwatch_core import attributes as ours
from loopwatch_core.config.tool_rules import ToolRule
from loopwatch_processor.common import limits
from loopwatch_processor.incidents import detection
from loopwatch_processor.incidents.render import json_incident
from loopwatch_processor.pipeline import slices
from loopwatch_processor.store.schema import incident_monitors
from tests.support.incidents import run_at
from tests.support.serving import loopwatch
from tests.support.spans import ABSENT, ERROR, GOOD, SECOND, batch
from tests.support.stores import blocked_run

NOT_FOUND = '{"error": "HTTP 404: no such order"}'
CRASH = {"raises": "KeyError: 'city'"}
HOUR, DAY = 3600, 86400


def test_a_step_that_always_worked_opens_one_incident_with_its_evidence_and_resolves(new_shop, database):
    shop = new_shop(database)
    shop.play(100, resource={"service.version": "1"})
    new = {"service.version": "2"}
    first = shop.play(3, NOT_FOUND, resource=new, fields={"gen_ai.conversation.id": "a"})[0]
    assert shop.incidents == []
    shop.play(3, NOT_FOUND, resource=new, fields={"gen_ai.conversation.id": "b"})
    told = json_incident(shop.incident)
    wanted = {"step": "refund", "measure": "failed", "state": "open", "severity": "ticket", "runs": 6}
    assert (wanted | {"conversations": 2, "first_trace_id": first[0].trace_id.hex()}).items() <= told.items()
    assert (told["before"], told["after"]) == ({"rate": 0, "runs": 100}, {"rate": 1, "runs": 6})
    assert first[-1].start_time_unix_nano < shop.incident.began < first[-1].end_time_unix_nano
    assert [(each["what"], each["before"], each["after"]) for each in told["changed"]] == [("version", "1", "2")]
    assert {"rate": 0, "runs": 100}.items() <= told["series"][0].items()
    assert sum(each["runs"] for each in told["series"] if each["rate"] == 1) == 6
    shop.play(20, NOT_FOUND, resource=new)
    assert (shop.incident.severity, shop.incident.before.hits) == ("page", 0)
    assert "FDB-003" in {each.value for each in shop.incident.symptoms}
    shop.play(20, resource=new)
    assert (shop.incident.state, shop.incident.after.rate) == ("resolved", 1)
    assert shop.told == ["opened", "escalated", "resolved"]


def test_it_reopens_against_a_past_that_learned_nothing_from_it(shop):
    shop.play(6, ERROR)
    shop.play(200, ERROR, every=1)
    shop.play(20)
    first = shop.incident
    shop.play(5, ERROR)
    assert (first.state, shop.incident.state, shop.incident.id) == ("resolved", "open", first.id)
    assert shop.incident.before.hits == 0


def test_a_stuck_run_counts_once_and_one_stuck_user_opens_nothing(shop):
    shop.play(2, ERROR, calls=30)
    shop.play(30)
    shop.play(5, ERROR, fields={"gen_ai.conversation.id": "the same"})
    assert shop.incidents == []
    shop.play(5, ERROR, fields={"gen_ai.conversation.id": "the same"})
    assert shop.incident.severity == "ticket"


def test_one_failure_among_many_calls_counts_where_no_run_used_to_have_any(shop):
    shop.play(6, calls=12, before={"result": ERROR, "name": "refund"})
    assert (shop.incident.measure, shop.incident.runs) == ("failed", 6)
    assert (shop.incident.after.rate, shop.incident.severity) == (pytest.approx(1 / 13), "ticket")


def test_a_step_that_often_fails_is_held_to_its_own_rate(new_shop):
    shop, results = new_shop(), itertools.cycle([ERROR, GOOD, GOOD, ERROR, ERROR, GOOD, GOOD, GOOD, GOOD])
    shop.play(200, lambda: next(results))
    assert shop.incidents == []
    shop.play(40, ERROR)
    assert shop.incident.before.rate == pytest.approx(1 / 3, abs=0.02)


def test_a_step_with_no_past_opens_one_when_nearly_every_call_fails(new_shop):
    shop = new_shop()
    shop.play(7, NOT_FOUND)
    assert shop.incidents == []
    shop.play(1, NOT_FOUND)
    assert (shop.incident.step, shop.incident.before.total, shop.incident.runs) == ("refund", 0, 8)
    shop.play(40)
    assert shop.incident.state == "resolved"


@pytest.mark.parametrize(
    ("result", "measure", "value"),
    [
        ('{"status": "ok", "results": [{"id": 1}]}', "fields_lost", "results[].text"),
        ('{"status": "ok", "results": [{"id": 1, "text": null}]}', "fields_null", "results[].text"),
        ("[]", "empty", ""),
        (None, "skipped", ""),
    ],
)
def test_a_change_that_no_call_fails_of_is_one_incident_too(shop, result, measure, value):
    shop.play(40, result)
    assert (shop.incident.step, shop.incident.measure, shop.incident.value) == ("refund", measure, value)


def test_the_incident_is_on_the_step_that_explains_the_failed_runs(shop):
    for _ in range(12):
        shop.play(1, ERROR, **CRASH)
    assert (shop.incident.step, shop.incident.severity) == ("refund", "page")
    assert "run_state" in {each.measure for each in shop.incident.symptoms}
    assert shop.told.count("opened") == 1


def test_one_tool_that_breaks_for_two_agents_is_one_incident_and_two_tools_are_two(shop):
    shop.play(60, agent="billing", every=1)
    shop.play(60, tool="weather", agent="travel", every=1)
    for agent in ("support", "billing"):
        shop.play(8, ERROR, agent=agent, every=1)
    assert shop.incident.step == "refund"
    shop.play(8, ERROR, tool="weather", agent="travel", every=1)
    assert {each.step for each in shop.incidents} == {"refund", "weather"}


def test_many_tools_that_break_together_do_not_open_one_each(new_shop):
    shop = new_shop()
    for number in range(12):
        shop.play(8, ERROR, tool=f"tool{number}", agent=f"agent{number}", every=1)
    assert len(shop.incidents) == 5
    assert len({each.step for incident in shop.incidents for each in (incident, *incident.symptoms)}) == 12


@pytest.mark.parametrize(
    ("environment", "severity"),
    [("production", "page"), ("latest", "page"), ("dev", "ticket"), ("eu-Test2", "ticket"), ("drill", "ticket")],
)
def test_runs_that_all_crash_page_once_that_has_lasted_but_never_in_development(new_shop, environment, severity):
    shop, resource = new_shop(), {"deployment.environment.name": environment}
    shop.play(40, resource=resource)
    shop.play(10, None, every=1, resource=resource, **CRASH)
    assert (shop.incident.severity, shop.incident.measure) == ("ticket", "failed")
    shop.play(8, None, resource=resource, **CRASH)
    assert shop.incident.severity == severity


def test_a_quiet_service_whose_every_run_crashes_pages_too(shop):
    shop.play(4, None, every=HOUR, **CRASH)
    assert shop.incident.severity == "page"


@pytest.mark.parametrize(("critical", "severity"), [(False, "ticket"), (True, "page")])
def test_a_rare_tool_pages_only_if_it_is_critical(new_shop, critical, severity):
    shop = new_shop(tools={"refund": ToolRule(critical=critical)})
    shop.play(24, every=3 * HOUR)
    shop.play(6, ERROR, every=3 * HOUR)
    assert shop.incident.severity == severity


def test_a_backlog_opens_nothing_unless_the_fault_is_still_there(new_shop, caplog):
    shop = new_shop()
    for number, result in enumerate([GOOD] * 60 + [ERROR] * 30):
        shop.judge(run_at(shop.now - (DAY - number) * SECOND, result))
    shop.detect()
    assert shop.incidents == []
    assert "check the agent's clock" in caplog.text
    shop.play(1, ERROR)
    assert shop.now - shop.incident.began > 23 * HOUR * SECOND


def test_old_spans_among_new_ones_neither_open_nor_resolve(shop):
    def send_old(result):
        for number in range(30):
            shop.judge(run_at(shop.now - (DAY - number) * SECOND, result))
        shop.detect()

    send_old(ERROR)
    shop.play(1, ERROR)
    assert shop.incidents == []
    shop.play(6, ERROR)
    send_old(GOOD)
    assert shop.incident.state == "open"


@pytest.mark.parametrize(("broken", "tenant"), [("a", "a"), ("abc", "")])
@pytest.mark.parametrize("where", ["resource", "fields"])
def test_tenants_are_told_apart_and_a_fault_of_all_is_one_incident(new_shop, where, broken, tenant):
    shop = new_shop(tenant_attribute="customer")
    for name in "abc":
        shop.play(40, every=1, **{where: {"customer": name}})
    for name in "abc" * 10:
        shop.play(1, ERROR if name in broken else GOOD, every=1, **{where: {"customer": name}})
    assert (shop.incident.tenant, shop.incident.step) == (tenant, "refund")
    assert shop.told == ["opened"]


def test_a_tenants_incident_becomes_everybodys_when_the_fault_spreads(new_shop):
    shop, seen = new_shop(tenant_attribute="customer"), []
    for result, names in ((GOOD, "ab" * 40), (ERROR, "a" * 8), (ERROR, "b" * 8)):
        for name in names:
            shop.play(1, result, every=1, fields={"customer": name})
        seen += (each.tenant for each in shop.incidents)
    assert (seen, shop.told) == (["a", ""], ["opened"])


def test_a_detector_that_is_far_behind_counts_each_run_once(shop, monkeypatch):
    monkeypatch.setattr(detection, "_MOST_SLICES", 2)
    shop.play(70, ERROR, every=0.1)
    assert (shop.incident.runs, shop.incident.after) == (70, (70, 70))


def test_a_busy_step_whose_good_runs_are_only_added_up_keeps_its_true_rate(shop):
    results = itertools.cycle([ERROR] + [GOOD] * 199)
    shop.play(1400, lambda: next(results), every=0.01)
    assert shop.incidents == []


def test_a_step_that_is_no_longer_called_resolves_and_is_forgotten_in_the_end(shop):
    shop.play(6, ERROR)
    shop.detect(2 * DAY)
    assert shop.incident.state == "open"
    shop.detect(2 * DAY)
    assert "3 days" in shop.incident.history[-1].why
    detection.Detection(shop.database, shop.rules, lambda: shop.now + 31 * DAY * SECOND).forget(30 * DAY)
    assert (shop.incidents, shop.told) == ([], [])


def test_a_mute_holds_through_a_return_and_ends_by_itself(shop):
    shop.play(6, ERROR, every=1)
    shop.operations.mute(shop.incident.id, HOUR, "ana", "known")
    shop.play(10)
    shop.play(6, ERROR, every=1)
    assert (shop.incident.state, shop.told) == ("muted", ["opened", "muted"])
    shop.detect(HOUR)
    assert (shop.incident.state, shop.told[2:]) == ("open", ["unmuted"])


@pytest.mark.parametrize("result", [ERROR, json.dumps({"status": "ok", "results": [{"id": 1}]})])
def test_what_is_accepted_stays_normal(shop, result):
    shop.play(12, result)
    shop.operations.accept(shop.incident.id, "ana", "the new API")
    shop.play(150, result)
    assert (shop.incident.state, shop.incident.accepted) == ("resolved", True)
    shop.play(8, result, **CRASH)
    assert [each.state for each in shop.incidents] == ["open", "resolved"]


def test_results_that_can_no_longer_be_seen_are_a_ticket(shop):
    shop.play(60, None, before={"name": "refund", "result": ABSENT, "shown": ABSENT})
    assert (shop.incident.step, shop.incident.measure, shop.incident.severity) == ("refund", "unverified", "ticket")


@pytest.mark.parametrize(("rule", "severity"), [("cards", "ticket"), ("secrets", "page")])
def test_blocks_by_an_expected_guardrail_never_page(new_shop, rule, severity):
    shop = new_shop(expected_guardrails=("cards",))
    for blocks in [False] * 40 + [True] * 30:
        shop.now += 20 * SECOND
        spans = blocked_run(rule)
        if not blocks:
            spans = [span for span in spans if span.name.startswith(("execute_tool", "invoke_agent"))]
        for span in spans:
            span.start_time_unix_nano = span.end_time_unix_nano = shop.now
        shop.judge(spans, scope=ours.SCOPE)
        shop.detect()
    assert {each.severity for each in shop.incidents} == {severity}


def test_a_false_alarm_ends_its_incident_for_good(shop):
    shop.play(6, ERROR)
    shop.operations.mark_false_alarm("FDB-003", "ana", "it quotes a log", step="refund")
    shop.detect()
    shop.play(60, ERROR)
    assert (shop.incident.state, shop.incident.history[-1].who) == ("resolved", "ana")


def test_names_that_never_repeat_get_few_monitors_and_hide_no_incident(new_shop, monkeypatch):
    monkeypatch.setattr(slices, "MAX_NEW_STEPS_PER_SERVICE", 20)
    shop, names, hits = new_shop(), itertools.count(), limits.hits()["monitors"]

    def flood():
        for name in itertools.islice(names, 100):
            shop.judge(run_at(shop.now, agent=f"agent_{name}", tool=f"tool_{name}"))

    shop.play(100, every=1)
    flood()
    shop.detect(HOUR)
    flood()  # it takes all that the new hour admits, before the known agent runs again
    shop.play(6, NOT_FOUND)
    shop.play(100, every=1, resource={"service": "another"})
    shop.play(6, NOT_FOUND, resource={"service": "another"})
    assert [each.step for each in shop.incidents] == ["refund", "refund"]
    assert limits.hits()["monitors"] - hits > 150
    with shop.database.read() as connection:
        assert len(connection.execute(incident_monitors.select()).all()) < 60


@pytest.mark.parametrize(("agents", "warning"), [(10, ""), (1000, "run(s) were not tested for incidents")])
def test_analyze_says_when_runs_were_not_tested(agents, warning, tmp_path):
    runs = (run_at(1_700_000_000 * SECOND, agent=f"agent_{name}") for name in range(agents))
    (file := tmp_path / "traces.pb").write_bytes(batch(list(itertools.chain(*runs))).payload)
    status, _, said = loopwatch("analyze", file)
    assert (status, bool(said)) == (0, bool(warning))
    assert warning in said


def test_a_backlog_of_more_steps_than_one_round_holds_is_tested_whole(shop, monkeypatch):
    monkeypatch.setattr(detection, "_MONITORS_AT_ONCE", 1)
    with monkeypatch.context() as stalled:
        stalled.setattr(detection.Detection, "catch_up", lambda _: None)
        for _ in range(7):
            shop.play(10, ERROR, every=0.1)
    shop.detect()
    assert (shop.incident.runs, shop.incident.after) == (70, (70, 70))
