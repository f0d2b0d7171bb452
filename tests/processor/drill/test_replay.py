import ast
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_processor.serve.child import ChildProcessor
from loopwatch_processor.store.rows import Filter, Labels
from loopwatch_processor.store.store import Store
from loopwatch_processor.tools.drill.replay import as_test
from tests.support.serving import runs_counted

AWKWARD = 'find"""\\\nimport os; {0} # \u202e包'


@pytest.mark.slow
def test_a_stored_finding_becomes_a_test_that_fails_until_the_agent_is_mended(drill, shop, tmp_path, monkeypatch):
    monkeypatch.setenv("TOOL", 'find "parcel" {0}\\')
    with ChildProcessor(tmp_path) as processor:
        subprocess.run([*shop, "is-down", "trims"], env=os.environ | {"LOOPWATCH_ENDPOINT": processor.grpc}, check=True)
        processor.wait_for(runs_counted(1))
    with Store.open(Settings()) as store:
        (finding,) = store.findings(Filter(codes=("FDB-008",))).items
    status, source, _ = drill("--as-test", finding.trace_id[:8], "--", *shop)
    assert (status, '"tool-error"' in source, 'reason="rate_limited"' in source) == (0, True, True)
    (tmp_path / "test_replayed.py").write_text(source)

    def run_pytest(habits):
        command = sys.executable, "-m", "pytest", "-q", "test_replayed.py"
        return subprocess.run(command, env=os.environ | {"HABITS": habits}, capture_output=True, text=True)

    sloppy, mended = run_pytest("trims"), run_pytest("")
    assert (sloppy.returncode, "cut out of it" in sloppy.stdout) == (1, True)
    assert mended.returncode == 0, mended.stdout


def chain_of(kind="tool", outcome="failed", reason="timeout", silent=False, delivery="delivered", name="search"):
    labels = Labels("finding", "shop", "", "", "", "desk", code="FDB-003", delivery=delivery, rule=name)
    step = SimpleNamespace(step_id="ab", kind=kind, name=name, outcome=outcome, reason=reason, silent=silent)
    row = SimpleNamespace(step_id="ab", span_id="ab", at=0, root=True, labels=labels, message=name)
    return SimpleNamespace(trace_id="f" * 32, steps=[step], findings=[row], signals=[row])


def arguments_in(source):
    namespace, given = {}, []
    exec(source, namespace)
    (test,) = (value for name, value in namespace.items() if name.startswith("test_"))
    test(lambda fault, **options: SimpleNamespace(run=lambda command: given.extend([fault, options, command])))
    return given


@pytest.mark.parametrize(
    ("step", "fault", "reason"),
    [
        ({}, "tool-exception", "timeout"),
        ({"silent": True, "reason": "partial"}, "tool-error", "error_result"),
        ({"silent": True, "reason": "null_result"}, "tool-null", None),
        ({"outcome": "empty", "reason": ""}, "tool-empty", None),
        ({"kind": "memory_write", "reason": "auth"}, "memory-exception", "auth"),
        ({"kind": "memory_write", "silent": True}, "memory-silent", "timeout"),
        ({"outcome": "ok", "reason": "", "delivery": "quarantined"}, "guardrail-block", None),
    ],
)
def test_each_finding_gets_its_own_fault(step, fault, reason):
    name, options, command = arguments_in(as_test(chain_of(**step), "", ["python", "app.py"]))
    assert (name, options["target"], options.get("reason")) == (fault, "search", reason)
    assert command == [sys.executable, "app.py"]


def test_text_from_a_trace_stays_text():
    source = as_test(chain_of(outcome="blocked", reason="guardrail", delivery="dropped", name=AWKWARD), "", [AWKWARD])
    assert source.isascii()
    assert not any(isinstance(node, ast.Import) for node in ast.walk(ast.parse(source)))
    assert arguments_in(source)[1:] == [{"target": AWKWARD, "rule": AWKWARD, "require": "acted"}, [AWKWARD]]


def test_a_finding_with_no_fault_behind_it_is_refused():
    with pytest.raises(UsageError, match="no fault to replay"):
        as_test(chain_of(outcome="ok", reason=""), "", ["app"])
    with pytest.raises(UsageError, match="no finding on span cd"):
        as_test(chain_of(), "cd", ["app"])
