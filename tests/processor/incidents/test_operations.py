"""Incidents and false alarms on the command line, in the API, in the metrics and in `analyze`."""

import json
import re
import time

import pytest

from loopwatch_core.config import Settings
from loopwatch_processor.cli import main
from loopwatch_processor.common.access import Access
from loopwatch_processor.incidents.service import IncidentService
from loopwatch_processor.metrics.catalogue import INCIDENT_COVERS, INCIDENT_OPEN
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.store import Store
from tests.processor.web.samples import client_of
from tests.support.incidents import runs_until, stored_incident
from tests.support.spans import ERROR, GOOD, SECOND, batch, json_line, run
from tests.support.stores import store_of


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LOOPWATCH_DATABASE_URL", raising=False)
    with Store(Database.open(Settings())) as store:
        yield store


@pytest.fixture
def cli(capsys):
    def command(line, status=0):
        assert main(line.split()) == status
        out, err = capsys.readouterr()
        return json.loads(out) if "--format json" in line else out + err

    return command


def gauge_of(database, metric=INCIDENT_OPEN):
    service = IncidentService(Settings(), database)
    service.false_alarm_filter()
    return [dict(zip(metric.labels, key, strict=True)) for key in dict(service.metrics())[metric]]


def test_each_command_is_recorded_with_who_and_why_and_moves_the_gauge(stored, cli):
    stored_incident(stored.database, step="refund\x1b[2J")
    assert r"refund\x1b[2J: failed, 100% (usually 0%)" in cli("incidents")
    for line, state, is_up in (
        ("acknowledge abcd", "acknowledged", True),
        ("mute abcd --for 2h", "muted", False),
        ("unmute abcd", "acknowledged", True),
        ("accept abcd", "resolved", False),
    ):
        changed = cli(f"incidents {line} --by ana --reason known --format json")
        assert (changed["state"], changed["history"][-1]["who"], changed["history"][-1]["why"]) == (
            state,
            "ana",
            "known",
        )
        assert [each["state"] for each in gauge_of(stored.database)] == [state] * is_up
        (covered,) = gauge_of(stored.database, INCIDENT_COVERS)
        assert (covered["measure"], covered["state"]) == ("failed", state.replace("resolved", "accepted"))
    assert "by ana: known" in cli("incidents show abcdef012345")
    assert cli("incidents --state open") == "No incidents: the store has seen no run yet.\n"
    assert "resolved already" in cli("incidents acknowledge abcd --by ana", 2)
    assert "no incident 9999" in cli("incidents show 9999", 2)


def test_only_the_admin_changes_an_incident_through_the_api(database):
    stored_incident(database)
    client, path = client_of(Store(database), Access("agents", "admins")), "/api/v1/incidents/abcdef012345"

    def post(verb, token="admins", **body):
        return client.post(f"{path}/{verb}", json=body, headers={"Authorization": f"Bearer {token}"})

    assert post("accept", "agents", who="ana").status_code == 403
    assert [post("mute", who="ana", **body).status_code for body in ({}, {"for": "soon"}, {"for": "1000d"})] == [
        400
    ] * 3
    assert post("acknowledge").status_code == 400
    assert post("mute", who="ana", why="known", **{"for": "2h"}).json["state"] == "muted"
    assert post("accept", who="ana").json["accepted"] is True
    assert post("acknowledge", who="ana").status_code == 409


def test_findings_are_grouped_and_a_false_alarm_hides_the_stored_ones_until_it_is_undone(stored, cli):
    store_of([batch(run(ERROR)) for _ in range(3)], stored.database)
    listed = cli("findings")
    assert sorted(re.findall(r" (\d+) +(FDB-\d+)", listed)) == [("3", "FDB-003"), ("3", "FDB-009")]
    listed, _, corrections = cli("findings --all").partition("\nif wrong")
    assert listed.count("FDB-001") == 3
    assert corrections.count("tools: {find_parcel: {ignore_rules: [en.error_label]}}") == 1
    assert "quotes" in cli("findings false-alarm FDB-009 --tool find_parcel --by ana --reason quotes")
    assert {each["code"] for each in cli("findings --format json")} == {"FDB-001", "FDB-003"}
    cli("findings false-alarm FDB-009 --tool find_parcel --undo")
    assert "FDB-009" in cli("findings")


def test_analyze_finds_incidents_by_span_time_whatever_the_order_of_the_file(tmp_path, cli):
    results = [GOOD] * 60 + [ERROR] * 20 + [GOOD] * 30
    runs = runs_until(time.time_ns() - 400 * 86400 * SECOND, *results, every=60 * SECOND)
    (file := tmp_path / "traces.jsonl").write_text("\n".join(json_line(spans).strip() for spans in reversed(runs)))
    (found,) = cli(f"analyze {file} --format json")["incidents"]
    wanted = {"step": "refund", "state": "resolved", "severity": "page", "runs": 20}
    assert (wanted | {"first_trace_id": runs[60][0].trace_id.hex()}).items() <= found.items()
    assert found["began"] < found["opened"] < found["resolved"]
    assert f"{found['id']}  page, resolved  refund: failed, 100% (usually 0%)" in cli(f"analyze {file}")
