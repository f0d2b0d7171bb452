"""Programs that never import loopwatch, in processes of their own."""

import argparse
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import loopwatch
from loopwatch_core.errors import UsageError
from loopwatch_processor.cli import run

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "langgraph_agent.py")
AUTOSTART = str(Path(loopwatch.__file__).parent / "_autostart")
LOOPWATCH_RUN = [sys.executable, "-c", "from loopwatch_processor.cli import main; raise SystemExit(main())", "run"]
IGNORED = [("get_weather", "forecaster", "delivered", "ignored")]

FORKING = """
import multiprocessing, os, sys, threading
from langchain_core.tools import StructuredTool

def use(name):
    StructuredTool.from_function(lambda: "Error: timed out", name=name, description="Fails.").invoke({})

use("before")
sys.stdin.readline()  # until that has been sent, so that there is a channel to inherit
use("waiting")
if os.fork() == 0:
    use("forked")
    sys.exit()
os.wait()
worker = multiprocessing.get_context("fork").Process(target=use, args=("worker",))
worker.start()
worker.join()
use("after")
"""


def execute(*command, **environment):
    return subprocess.run(command, env={**os.environ, **environment}, capture_output=True, text=True, timeout=120)


def our_lines(done):
    """What was written to stderr, without the deprecation warning that older LangGraph versions give on import."""
    return [line for line in done.stderr.splitlines() if "langgraph.checkpoint" not in line.replace("/", ".")]


def test_a_programs_own_module_is_not_named_as_a_framework(tmp_path):
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents" / "run.py").touch()
    done = execute(sys.executable, "-c", "import loopwatch; loopwatch.instrument(); import agents.run")
    assert done.stderr.startswith("loopwatch: no step was seen in this process: it imported no supported framework")


def test_loopwatch_run(receiver):
    done = execute(*LOOPWATCH_RUN, "--endpoint", receiver.address, "--", sys.executable, EXAMPLE)
    assert (done.returncode, done.stdout) == (0, "It is sunny and 21 degrees in Oslo.\n")
    assert our_lines(done) == [f"loopwatch: patched langchain, langgraph; sending to {receiver.address}"]
    assert receiver.spans.signals == IGNORED
    assert b"Oslo" not in b"".join(receiver.requests)


def test_opentelemetry_instrument(receiver):
    launcher = Path(sys.executable).with_name("opentelemetry-instrument")
    silent = {f"OTEL_{kind}_EXPORTER": "none" for kind in ("TRACES", "METRICS", "LOGS")}
    done = execute(
        launcher, sys.executable, EXAMPLE, LOOPWATCH_ENDPOINT=receiver.address, OTEL_SERVICE_NAME="shop", **silent
    )
    assert done.returncode == 0, done.stderr
    assert receiver.spans.signals == IGNORED
    assert receiver.spans[0].resource["service.name"] == "shop"


def test_a_pythonpath_entry_alone_with_the_standard_exporters(receiver):
    standard = {"OTEL_TRACES_EXPORTER": "console,otlp", "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{receiver.address}"}
    done = execute(sys.executable, EXAMPLE, PYTHONPATH=AUTOSTART, **standard)
    assert receiver.spans.signals == IGNORED
    assert '"loopwatch.finding.code": "FDB-009"' in done.stdout
    assert len(our_lines(done)) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_children_send_their_own_spans_and_not_their_parents(receiver):
    environment = {**os.environ, "PYTHONPATH": AUTOSTART, "LOOPWATCH_ENDPOINT": receiver.address}
    with subprocess.Popen([sys.executable, "-c", FORKING], env=environment, stdin=subprocess.PIPE) as process:
        assert receiver.wait_for("execute_tool before")
        process.communicate(b"\n", timeout=120)
    assert sorted(signal[0] for signal in receiver.spans.signals) == ["after", "before", "forked", "waiting", "worker"]
    assert len({span.id for span in receiver.spans}) == len(receiver.spans)


def test_a_program_with_no_framework_loads_next_to_nothing_and_keeps_its_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("greeting = 'theirs'")
    program = "import sys, sitecustomize; print(sitecustomize.greeting, *sys.modules); sys.exit(7)"
    done = execute(*LOOPWATCH_RUN, "--", sys.executable, "-c", program, PYTHONPATH=str(tmp_path))
    greeting, *modules = done.stdout.split()
    assert (done.returncode, greeting, len(done.stderr.splitlines())) == (7, "theirs", 1)
    assert "loopwatch" in modules
    assert not {"grpc", "langchain_core", "loopwatch_core", "msgspec", "opentelemetry.trace"} & set(modules)


def test_signals_reach_the_program():
    command = [*LOOPWATCH_RUN, "--", sys.executable, "-uc", "import os; print(os.getpid()); input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert int(process.stdout.readline()) == process.pid
        process.terminate()
        assert process.wait(120) == -signal.SIGTERM


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "name the program"), (["--", "no-such-program"], "no such program"), (["app.py"], "-- python app.py")],
)
def test_a_missing_program_is_a_usage_error(arguments, message):
    parser = argparse.ArgumentParser()
    run.add_arguments(parser.add_subparsers().add_parser("run"))
    args = parser.parse_args(["run", *arguments])
    with pytest.raises(UsageError, match=message):
        args.handler(args)
