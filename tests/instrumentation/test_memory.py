"""Memory writes that fail, store a part or confirm nothing."""

from contextlib import suppress

import pytest
from langgraph.store.memory import InMemoryStore

import loopwatch

STRICT = {"LOOPWATCH_REQUIRE_CONFIRMATION": "yes"}


@pytest.mark.parametrize(
    ("result", "settings", "reason"),
    [
        (None, {}, None),
        ({"stored": 0}, {}, None),
        ({"stored": 3, "failed": 0}, STRICT, None),
        ({"id": 7, "record": {"saved": False}}, {}, None),
        ("memory-17", STRICT, None),
        (False, {}, "error_result"),
        ({"saved": False}, {}, "error_result"),
        ({"success": False}, {}, "error_result"),
        ({"inserted": 2, "failed": 1}, {}, "partial"),
        ({"attempted": 3, "stored_count": 1}, {}, "partial"),
        (None, STRICT, "unconfirmed"),
        ([], STRICT, "unconfirmed"),
        ({"stored": 0}, STRICT, "unconfirmed"),
        (None, {"LOOPWATCH_TOOLS": '{"save": {"require_confirmation": true}}'}, "unconfirmed"),
        (None, STRICT | {"LOOPWATCH_TOOLS": '{"save": {"polling": true}}'}, "unconfirmed"),
        (None, STRICT | {"LOOPWATCH_TOOLS": '{"save": {"require_confirmation": false}}'}, None),
    ],
)
def test_what_a_write_returns(exported, monkeypatch, result, settings, reason):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    with loopwatch.agent("assistant"):
        loopwatch.memory_write("save")(lambda: result)()
    spans = exported()
    assert spans.one("upsert_memory save")["reason"] == reason
    assert ("FDB-005" in spans.findings) == (reason is not None)
    assert [signal[2] for signal in spans.signals] == (["lost"] if reason else [])


@pytest.mark.parametrize(
    ("attempted", "confirmed", "strict", "verdict"),
    [
        (3, 3, "on", ("ok", None)),
        (0, 0, "on", ("ok", None)),
        (3, 2, "off", ("failed", "partial")),
        (3, 0, "off", ("failed", "unconfirmed")),
        (3, None, "off", ("unverified", None)),
        (3, None, "on", ("failed", "unconfirmed")),
    ],
)
def test_what_a_store_confirms(exported, monkeypatch, attempted, confirmed, strict, verdict):
    monkeypatch.setenv("LOOPWATCH_REQUIRE_CONFIRMATION", strict)
    with loopwatch.memory_write("save") as write:
        write.stored(attempted=attempted, confirmed=confirmed)
    assert exported().one("upsert_memory save").verdict[:2] == verdict


def test_a_declared_write_does_not_hide_the_store_error_that_it_swallows(exported):
    @loopwatch.memory_write
    def save(namespace):
        with suppress(Exception):
            InMemoryStore().put(namespace, "key", {"fact": 1})

    with loopwatch.agent("assistant"):
        save(("fine",))
        save(("no.dots.allowed",))
    spans = exported()
    assert [span["outcome"] for span in spans if span.name.startswith("upsert_memory")] == ["ok", "failed"]
    assert spans.findings.count("FDB-005") == 1
