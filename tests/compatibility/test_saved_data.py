"""Today's code opens what each release left on disk. `save.py` says how that was made."""

import json
import time
import zipfile
from collections import Counter

import psycopg
import pytest

from loopwatch_processor.store.store import Store
from tests.compatibility.sample import Shop
from tests.compatibility.save import SAVED, replies_of, rows_in, settings_of
from tests.support.serving import eventually, send_bytes

_ARCHIVES = sorted(SAVED.glob("*/*.zip"))
_UNJUDGED = ("in_checkpoint", "only_in_journal")
_MOVES_WITH_THE_CLOCK = ("weight", "calls", "failures", "agents", "enforcing", "obeying")


@pytest.fixture(params=_ARCHIVES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def shop(request, tmp_path):
    with zipfile.ZipFile(request.param) as archive:
        archive.extractall(tmp_path)
    if not (dump := tmp_path / "dump.sql").exists():
        return Shop(tmp_path)
    with psycopg.connect(url := request.getfixturevalue("postgres").new_database()) as connection:
        connection.execute(dump.read_text())
    return Shop(tmp_path, url)


@pytest.fixture
def expected(shop):
    return json.loads((shop.folder / "expected.json").read_text())


def cut_to(saved, today):
    """Today's reply, without the fields that were added since."""
    if isinstance(saved, dict) and isinstance(today, dict):
        return {key: its if key in _MOVES_WITH_THE_CLOCK else cut_to(its, today[key]) for key, its in saved.items()}
    if isinstance(saved, list) and isinstance(today, list) and len(saved) == len(today):
        return list(map(cut_to, saved, today))
    return today


def test_each_release_has_small_data_for_both_databases():
    wanted = {(release, database) for release in ("0.1.0", "0.2.0") for database in ("sqlite", "postgres")}
    assert {(path.parent.name, path.stem) for path in _ARCHIVES} >= wanted
    assert max(path.stat().st_size for path in _ARCHIVES) < 150_000


def test_every_row_comes_out_whole(shop, expected):
    rows = rows_in(shop)
    assert cut_to(expected["rows"], rows) == expected["rows"]
    for command, saved in expected["commands"].items():
        assert cut_to(saved, shop.run(command)) == saved, command
    assert cut_to(expected["routes"], replies_of(shop, expected["routes"])) == expected["routes"]
    with Store.open(settings_of(shop)) as store:
        assert store.extent()[1] < time.time_ns() - 3 * 365 * 86400 * 10**9, "it was saved without the past clock"


@pytest.mark.slow
def test_a_processor_goes_on_where_the_old_one_crashed(shop, expected):
    runs = sum(expected["routes"]["summary"]["runs"].values())
    with shop.serve() as processor:
        send_bytes(processor, (shop.folder / "rest_of_open_run.pb").read_bytes())
        eventually(lambda: shop.runs_stored() >= runs + 2)
        assert cut_to(expected["breakers"], shop.run("breakers list find_parcel")) == expected["breakers"]
    assert "ERROR" not in processor.log.upper(), processor.log

    with shop.serve():  # the first has stored all that it had
        assert shop.runs_stored() == runs + 2
    findings = shop.run("findings --limit 1000")
    old = expected["commands"]["findings --limit 1000"]
    assert [cut_to(old[0], each) for each in findings if each["step"] not in _UNJUDGED] == [
        each for each in old if each["step"] not in _UNJUDGED
    ]
    ignored = Counter(each["step"] for each in findings if each["code"] == "FDB-009")
    assert (ignored["stored_and_in_journal"], ignored["only_in_journal"]) == (1, 1)
    trace_id = next(each["trace_id"] for each in findings if each["step"] == "in_checkpoint")
    (signal,) = (chain := shop.run(f"chain {trace_id}"))["signals"]
    assert (signal["delivery"], signal["response"], chain["state"]) == ("delivered", "escalated", "completed")
    assert [step["kind"] for step in chain["steps"] if step["kind"] != "evaluation"] == [
        "agent",
        "model",
        "tool",
        "model",
    ]
