"""`loopwatch doctor`, with real child processes. The endpoint is always a receiver or a closed port of the test's."""

import argparse
import os
import re
import shlex
import socket
import sys
import venv
from pathlib import Path

import pytest

from loopwatch import _faults, _versions
from loopwatch._doctor import diagnosis
from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_processor.cli import doctor as command
from loopwatch_processor.tools.doctor.settings import read_settings, rows_of
from tests.instrumentation.receiver import Receiver
from tests.support.guarded import Certificates

PROGRAM = '''
from typing import TypedDict

from langchain_core.tools import tool
from langgraph.graph import START, StateGraph

import notes


class State(TypedDict):
    documents: list


@tool
def stream_report() -> object:
    """Gives a report in parts."""
    return iter(["part"])


def writer(state):
    stream_report.invoke({})
    notes.save_note("tea")


nodes = [("router", lambda state: None), ("retriever", lambda state: {"documents": []}), ("writer", writer)]
StateGraph(State).add_sequence(nodes).add_edge(START, "router").compile().invoke({})
'''


@pytest.fixture
def endpoint():
    receiver = Receiver()
    yield receiver
    receiver.stop()


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path, endpoint):
    for name in list(os.environ):
        if name.startswith(("LOOPWATCH_", "OTEL_", "LANGCHAIN_", "LANGSMITH_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LOOPWATCH_ENDPOINT", endpoint.address)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def doctor(capfd):
    def run(*arguments):
        parser = argparse.ArgumentParser()
        command.add_arguments(parser.add_subparsers().add_parser("doctor"))
        args = parser.parse_args(["doctor", *arguments])
        return args.handler(args), capfd.readouterr().out

    return run


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def pretend_installed(folder, distribution, version):
    info = folder / f"{distribution}-{version}.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: {version}\n")


def test_a_healthy_set_up(doctor, endpoint):
    status, report = doctor()
    assert status == 0, report
    assert re.search(r"langgraph +[\d.]+ +supported +patched", report)
    assert f"{endpoint.address}  answers" in report
    assert report.endswith("No problems.\n")


def test_each_problem_comes_with_its_fix(doctor, closed_port, tmp_path, monkeypatch):
    packages = tmp_path / "packages"
    pretend_installed(packages, "chromadb", "9.0.0")
    models = packages / "chromadb/api/models"
    models.mkdir(parents=True)
    for name in ("Collection", "AsyncCollection"):
        (models / f"{name}.py").write_text(f"class {name}:\n    add = upsert = delete = print\n")
    pretend_installed(packages, "mem0ai", "2.2.0")
    (packages / "mem0.py").write_text("raise OSError('broken')")
    monkeypatch.setenv("PYTHONPATH", str(packages))
    monkeypatch.setenv("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "loopwatch.langchain,loopwatch.langgraph")
    monkeypatch.setenv("LOOPWATCH_RUOTES", "a=b")
    status, report = doctor("--endpoint", closed_port)
    assert status == 1
    for expected in (
        "did you mean LOOPWATCH_ROUTES?",
        "chromadb 9.0.0 is not supported",
        "pip install 'chromadb>=1.0,<2'",
        "patching Collection.update",
        "mem0ai cannot be imported",
        f"no processor answers at {closed_port}",
    ):
        assert expected in report
    assert re.search(r"langgraph .* switched off", report)
    assert report.count("Fix: ") == report.count("\n  - ") == 5


def test_the_printed_settings_close_the_blind_spots(doctor, endpoint, monkeypatch):
    Path("app.py").write_text(PROGRAM)
    Path("lancedb.py").touch()
    Path("notes.py").write_text("import lancedb\n\ndef save_note(text):\n    return {'id': 1}\n")
    status, report = doctor("--", sys.executable, "app.py")
    assert status == 0, report
    settings = re.findall(r"^ {6}(LOOPWATCH_.*)", report, re.MULTILINE)
    assert settings == [
        "LOOPWATCH_WATCH=notes:save_note=memory_write",
        """LOOPWATCH_TOOLS='{"stream_report": {"ok_if": "^"}}'""",
        "LOOPWATCH_ROUTES=retriever=router",
    ]
    assert not endpoint.spans  # the trial stays out of the real processor's figures

    for setting in settings:
        monkeypatch.setenv(*shlex.split(setting)[0].split("=", 1))
    _, report = doctor("--", sys.executable, "app.py")
    assert "No blind spots." in report
    assert "FDB-006" in report


def test_a_program_that_fails_before_any_step(doctor):
    status, report = doctor("--", sys.executable, "-c", "raise SystemExit(3)")
    assert status == 1
    assert "the program ended with status 3" in report
    assert "no step was seen" in report
    assert re.search(r"langgraph .* not imported", report)


def test_a_program_that_is_stopped_still_gets_its_report(doctor):
    stops_the_doctor = "import os, signal, time; os.kill(os.getppid(), signal.SIGTERM); time.sleep(60)"
    _, report = doctor("--", sys.executable, "-c", stops_the_doctor)
    assert "no step was seen" in report
    assert "ended with status" not in report


def test_a_python_without_loopwatch(doctor):
    python = Path("python3").absolute()
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -S "$@"\n')
    python.chmod(0o755)
    status, report = doctor("--", str(python), "-c", "pass")
    assert status == 1
    assert f"{python} -m pip install path/to/the/clone" in report


def test_a_script_in_place_of_a_program_is_bad_usage(doctor):
    with pytest.raises(UsageError, match=r"try: loopwatch doctor -- python app\.py"):
        doctor("--", "app.py")


def test_secrets_are_masked(monkeypatch, closed_port):
    Path("loopwatch.yaml").write_text("fingerprint_key: SECRET\ntools:\n  find: {none_is: ok}\n")
    monkeypatch.setenv("LOOPWATCH_ENDPOINT", f"ada:SECRET@{closed_port}")
    monkeypatch.setenv("LOOPWATCH_FORWARD", f"https://ada:SE/CR@ET@{closed_port}/v1?key=SECRET")
    monkeypatch.setenv("LOOPWATCH_FORWARD_HEADERS", "authorization=SECRET")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=SECRET")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.name=shop,api.token=SECRET")
    assert rows_of(read_settings(os.environ)[0], None) == [
        ("tools", 'find={"none_is":"ok"}', "loopwatch.yaml"),
        ("endpoint", f"***@{closed_port}", "LOOPWATCH_ENDPOINT"),
        ("fingerprint_key", "***", "loopwatch.yaml"),
        ("forward", f"https://***@{closed_port}/v1?***", "LOOPWATCH_FORWARD"),
        ("forward_headers", "***", "LOOPWATCH_FORWARD_HEADERS"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "***", ""),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=shop,api.token=***", ""),
    ]


@pytest.mark.parametrize(
    "url",
    ["postgresql://ada:SECRET@db/lw", "postgresql://db/lw?password=SECRET", "password=SECRET", "x://db?a=b@SECRET"],
)
def test_tokens_and_database_passwords_are_masked(url):
    rows = rows_of(Settings(token="SECRET", admin_token="SECRET", database_url=url, max_tokens=900), None)
    assert (len(rows), "SECRET" in str(rows), rows[0][:2]) == (4, False, ("max_tokens", "900"))


def test_a_trial_reaches_its_receiver_whatever_tls_is_set(doctor, tmp_path):
    Path("loopwatch.yaml").write_text(f"tls_ca: {Certificates(tmp_path).ca}\n")
    _, report = doctor("--", sys.executable, "-c", "import loopwatch; loopwatch.agent(lambda: 1)()")
    assert re.search(r"Steps seen\n +agent +1", report), report
    assert "the TLS handshake failed" in report


def test_a_control_endpoint_is_checked_too(doctor, closed_port, monkeypatch):
    monkeypatch.setenv("LOOPWATCH_CONTROL_ENDPOINT", closed_port)
    program = "import loopwatch, os; loopwatch.agent(print)('Uses', os.environ['LOOPWATCH_CONTROL_ENDPOINT'])"
    status, report = doctor("--", sys.executable, "-c", program)
    assert status == 1
    assert f"no processor answers at {closed_port}" in report
    assert "LOOPWATCH_CONTROL_ENDPOINT=HOST:4317" in report
    assert "Uses grpc://127.0.0.1:" in report


def test_a_broken_settings_file_is_not_quoted():
    Path("loopwatch.yaml").write_text('fingerprint_key: "SECRET\n')
    (problem,) = read_settings(os.environ)[1]
    assert problem.what.startswith("loopwatch.yaml is not valid YAML at line")
    assert "SECRET" not in problem.what


def test_an_endpoint_that_is_no_address(monkeypatch):
    monkeypatch.setenv("LOOPWATCH_ENDPOINT", "ada:SECRET")
    assert diagnosis.diagnose(set())["destination"] == {"description": "the endpoint", "state": "invalid"}


@pytest.mark.parametrize(("version", "warnings"), [("0.6.3", 1), ("1", 0), ("1.10.0rc1", 0), ("2.0.0.dev1", 1)])
def test_an_unsupported_version_warns_once_in_the_app(tmp_path, monkeypatch, caplog, version, warnings):
    pretend_installed(tmp_path, "chromadb", version)
    monkeypatch.syspath_prepend(tmp_path)
    _versions.warn_if_unsupported.cache_clear()
    with caplog.at_level("WARNING", _faults.log.name):
        _versions.warn_if_unsupported("chroma")
        _versions.warn_if_unsupported("chroma")
    assert caplog.text.count(f"chromadb {version} is not supported") == warnings


def test_the_python_that_a_launcher_starts_is_the_one_that_is_inspected(doctor):
    venv.create("other", symlinks=True)
    python = Path("other/bin/python").absolute()
    Path("app.py").touch()
    status, report = doctor("--", "sh", "-c", f"{python} app.py; true")
    assert status == 1
    assert f"loopwatch is not installed in this Python ({python})" in report
    assert f"{python} -m pip install {shlex.quote(str(Path(__file__).resolve().parents[2]))}" in report
    assert "LOOPWATCH_WATCH" not in report
