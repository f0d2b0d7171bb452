"""LOOPWATCH_WATCH: functions of a program that never imports loopwatch."""

import asyncio
import importlib
import os
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

import loopwatch
from loopwatch._manual.steps import StepKind
from loopwatch._watch import watch_list
from loopwatch_core.vocabulary import KINDS

AUTOSTART = str(Path(loopwatch.__file__).parent / "_autostart")

PARTS = """
def save(fact):
    return False

async def fetch(url) -> dict:
    return None

def search(query):
    yield from ()

class Notes:
    def add(self, note):
        return {"stored": 1}

    @classmethod
    def load(cls, key):
        return None

    @staticmethod
    async def stream():
        yield "a note"

notes = Notes()
HOOKS = [save]
"""

SCRIPT = """
import sys

def save(fact):
    return False

HOOKS = [save]
assert sys.gettrace() is None
HOOKS[0]("a fact")
"""


@pytest.fixture
def start(receiver, monkeypatch, tmp_path):
    (tmp_path / "parts.py").write_text(PARTS)
    (tmp_path / "user.py").write_text("from parts import save as keep")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("LOOPWATCH_ENDPOINT", receiver.address)

    def start(entries):
        monkeypatch.setenv("LOOPWATCH_WATCH", entries)
        loopwatch.instrument()

    yield start
    for name in ("parts", "user"):
        sys.modules.pop(name, None)


def outcomes(receiver):
    loopwatch.uninstrument()
    return [(span.name, span["outcome"]) for span in receiver.spans.roots]


def test_functions_and_methods_of_every_kind(start, receiver):
    start(
        "parts:save=memory_write, parts:fetch=tool,parts:search=retrieval,"
        "parts:Notes.add=memory_write,parts:Notes.load=memory_read,parts:Notes.stream=tool"
    )
    parts = importlib.import_module("parts")

    async def work():
        return await parts.fetch("url"), [note async for note in parts.notes.stream()]

    assert (parts.save("a"), list(parts.search("b")), asyncio.run(work())) == (False, [], (None, ["a note"]))
    assert (parts.notes.add("c"), parts.Notes.load("d")) == ({"stored": 1}, None)
    assert outcomes(receiver) == [
        ("upsert_memory save", "failed"),
        ("retrieval search", "empty"),
        ("execute_tool fetch", "failed"),
        ("execute_tool Notes.stream", "ok"),
        ("upsert_memory Notes.add", "ok"),
        ("search_memory Notes.load", "empty"),
    ]


def test_a_method_of_one_object(start, receiver):
    start("parts:notes.add=memory_write")
    parts = importlib.import_module("parts")
    parts.notes.add("a")
    parts.Notes().add("b")
    assert outcomes(receiver) == [("upsert_memory notes.add", "ok")]


@pytest.mark.parametrize("is_imported_first", [False, True])
def test_a_name_that_another_module_imported(start, receiver, is_imported_first):
    if is_imported_first:
        importlib.import_module("user")
    start("parts:save=memory_write")
    user = importlib.import_module("user")
    user.keep("a")
    assert outcomes(receiver) == [("upsert_memory save", "failed")]
    assert not hasattr(sys.modules["parts"].save, "__wrapped__")
    assert not (is_imported_first and hasattr(user.keep, "__wrapped__"))


def test_a_debuggers_trace_function_stays(start, receiver):
    def debugger(*_):
        return None

    before = sys.gettrace()
    sys.settrace(debugger)
    try:
        start("parts:save=memory_write")
        importlib.import_module("parts").save("a")
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(before)
    assert outcomes(receiver) == [("upsert_memory save", "failed")]


def test_the_config_file(start, receiver, tmp_path):
    (tmp_path / "loopwatch.yaml").write_text("watch:\n  parts:save: memory_write\n")
    start("")
    importlib.import_module("parts").save("a")
    assert outcomes(receiver) == [("upsert_memory save", "failed")]


def test_a_variable_that_the_app_sets_before_its_first_step(start, receiver, monkeypatch):
    start("")
    parts = importlib.import_module("parts")
    monkeypatch.setenv("LOOPWATCH_WATCH", "parts:save=memory_write")
    with loopwatch.agent("assistant"):
        parts.save("a")
    loopwatch.uninstrument()
    assert "FDB-005" in receiver.spans.findings


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ("parts.fetch=tool", "expected MODULE:FUNCTION=KIND"),
        ("parts:fetch", "expected MODULE:FUNCTION=KIND"),
        ("parts:fetch=tol", "'tol' is no kind of step; use one of agent, tool"),
        ("parts:fecth=tool", "there is no fecth; did you mean fetch?"),
        ("parts:Notes.ad=tool", "there is no ad; did you mean add?"),
        ("parts:HOOKS=tool", "it is a list"),
    ],
)
def test_a_bad_entry_is_one_warning_and_the_others_work(start, receiver, caplog, entry, problem):
    start(f"{entry},parts:save=memory_write")
    importlib.import_module("parts").save("a")
    assert outcomes(receiver) == [("upsert_memory save", "failed")]
    assert len(caplog.messages) == 1
    assert f"cannot watch {entry.partition('=')[0]}: {problem}" in caplog.text


@pytest.mark.parametrize(
    ("command", "module"),
    [(["shop/main.py", "an argument"], "__main__"), (["shop/main.py"], "main"), (["-m", "shop.main"], "shop.main")],
)
def test_a_script_that_stores_and_calls_its_function_at_once(receiver, tmp_path, command, module):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / "main.py").write_text(SCRIPT)
    entries = f"{module}:save=memory_write,misspelt:save=tool"
    variables = {"PYTHONPATH": AUTOSTART, "LOOPWATCH_ENDPOINT": receiver.address, "LOOPWATCH_WATCH": entries}
    done = subprocess.run([sys.executable, *command], env=os.environ | variables, capture_output=True, text=True)
    assert done.stderr.splitlines() == [
        f"loopwatch: patched save; sending to {receiver.address}",
        "loopwatch: cannot watch misspelt:save: the program never imported misspelt, or never defined that in it",
    ]
    assert "FDB-005" in receiver.spans.findings


def test_the_watch_list_and_the_manual_api_take_the_same_kinds():
    """Each spells them out: start-up imports no core, and a type cannot be computed."""
    assert set(watch_list.KINDS) == set(get_args(StepKind)) < set(KINDS)
