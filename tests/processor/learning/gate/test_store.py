"""Importing, stored versions, recorded verdicts and the spread's metric."""

import json
import time

import pytest
from werkzeug.test import Client

from loopwatch_processor.common.access import Access
from loopwatch_processor.learning.gate import repository
from loopwatch_processor.learning.gate.repository import GateRecord, GateRecords
from loopwatch_processor.learning.gate.service import GateService
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.store import Store
from loopwatch_processor.web.app import App
from tests.support.spans import batch, run
from tests.support.stores import store_of

BEFORE = [1] * 20 + [0] * 20
AFTER = [1] * 32 + [0] * 8


def load(shell, scores, *flags, **columns):
    return shell.run("evaluations", "import", shell.file(scores, **columns), *flags)


def test_importing_twice_changes_nothing(stored, database):
    twice = [*BEFORE, {"case": "c0", "score": 1}]
    for _ in range(2):
        assert load(stored, twice, "--name", "refunds", service="shop", version="1", source="model", tokens=9) == 0
    assert "Imported 0 results" in stored.out
    found = Store(database).evaluations(Filter(service="shop", version="1"), "refunds")
    assert (len(found), sum(one.good for one in found), found[0].source, found[0].tokens) == (41, 21, "model", 9)


def test_an_import_that_needs_a_guess_stores_nothing(stored, database):
    assert load(stored, BEFORE, run=1) == 0
    assert (load(stored, AFTER, run=1), load(stored, [85]), load(stored, [1], source="nightly")) == (2, 2, 2)
    assert len(Store(database).evaluations(Filter())) == 40
    assert (load(stored, AFTER, "--run", "tuesday", run=1), load(stored, [85], "--scale", "100")) == (0, 0)


def test_repeated_runs_give_the_spread(stored, database, store_settings):
    now = [time.time()]
    service = GateService(store_settings, Store(database), lambda: now[0])

    def measured():
        service.jobs()[0].work()
        return next(service.metrics())[1]

    flags = "--name", "refunds", "--service", "shop", "--version", "1"
    load(stored, BEFORE, *flags)
    load(stored, [0] * 40, *flags, "--policy", "prompt@2")
    assert measured() == {}
    load(stored, AFTER, *flags)
    assert measured() == {("shop", "unknown", "1", "refunds"): pytest.approx(21.21, abs=0.01)}
    assert stored.run("evaluations", "list", "--format", "json") == 0
    (listed,) = (one for one in json.loads(stored.out) if not one["policy"])
    assert (listed["cases"], listed["runs"], listed["mean"], round(listed["spread"])) == (40, 2, 0.65, 21)
    assert stored.run("evaluations", "list") == 0
    assert "21.2" in stored.out
    now[0] += 8 * 86400
    assert measured() == {}


def test_stored_versions_and_policies_are_compared_and_recorded(stored, database):
    load(stored, BEFORE, version="1")
    load(stored, AFTER, version="1", policy="tone@1,prompt@2")
    load(stored, [0] * 40, version="2", policy="prompt@22")
    assert stored.gate("version:1", "policy:prompt@2") == 0
    assert stored.report["change"] == pytest.approx(0.3)
    assert stored.gate("version:1", "version:2") == 1
    assert stored.gate("version:1", "version:3") == 2
    assert "1, 2" in stored.err
    verdicts = GateRecords(database)
    assert (verdicts.latest("prompt@2").accepted, verdicts.latest("prompt@2").gain_shown) == (True, True)
    assert "significant loss" in verdicts.latest("2").reasons


def test_only_the_policy_that_changed_gets_the_verdict(stored, database, store_settings):
    sides = stored.file(BEFORE, policy="prompt@1,tone@1"), stored.file(AFTER, policy="prompt@2,tone@1")
    stored.gate(*sides, "--no-record")
    assert GateRecords(database).all() == []
    stored.gate(*sides)
    client = Client(App(Store(database), store_settings, Access(), None))
    found = [client.get(f"/api/v1/gate/verdicts?candidate={name}").json["items"] for name in ("prompt@2", "tone@1")]
    assert list(map(len, found)) == [1, 0]


def test_a_golden_case_cannot_slip_a_little_at_a_time(stored):
    def step(before, after, *flags):
        return stored.gate(stored.file([before, *BEFORE], golden=lambda at: at == 0), [after, *AFTER], *flags)

    assert stored.gate(stored.file([0.8, *AFTER], golden=lambda at: at == 0), [1, *BEFORE]) == 1  # so 1 is not kept
    assert [step(0.8, 0.9), step(0.9, 0.87), step(0.87, 0.84)] == [0, 0, 1]
    assert "c0 (90.0 to 84.0)" in stored.failed["golden cases"]
    assert step(0.87, 0.84, "--evaluation", "another set") == 0
    assert [step(0.87, 0.84, "--reset-golden"), step(0.84, 0.83)] == [0, 0]


def test_the_store_knows_of_ignored_failures_leaks_and_an_earlier_set(stored, database):
    ignoring = run('{"error": "timeout"}')
    store_of([batch(ignoring, **{"deployment.environment.name": "production"})], database)
    stored.gate(BEFORE[1:], AFTER[1:])
    candidate = stored.file(AFTER, trace_id=lambda at: ignoring[0].trace_id.hex() if at < 4 else "cd" * 16)
    assert stored.gate(stored.file(BEFORE, trace_id="ab" * 16), candidate) == 1
    assert "0.0% to 10.0%" in stored.failed["ignored failures"]
    assert stored.warnings["leaked"].endswith("c0, c1, c2, c3.")
    assert "since the last stored verdict" in stored.warnings["set_changed"]


def test_verdicts_are_bounded(database, monkeypatch):
    monkeypatch.setattr(repository, "MAX_VERDICTS", 2)
    for at in range(4):
        GateRecords(database).add(GateRecord(at=at, baseline="a", candidate="b\0", accepted=True, gain_shown=True))
    assert [record.at for record in GateRecords(database).all(10)] == [3, 2]


def test_a_named_store_is_made_but_not_to_read_from(shell, tmp_path):
    assert shell.gate("version:1", "version:2", "--data", str(tmp_path / "new")) == 2
    assert not (tmp_path / "new").exists()
    assert shell.gate(BEFORE, AFTER, "--data", str(tmp_path / "new")) == 0
    assert (tmp_path / "new" / "loopwatch.db").exists()
