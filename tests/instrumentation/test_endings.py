"""However a process forks or ends, its spans arrive, and it ends as it would without us."""

import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.instrumentation.receiver import Receiver

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, and Linux's signals")

PROGRAMS = Path(__file__).with_name("endings.py")
KILLED = -signal.SIGTERM


@pytest.fixture(scope="module")
def ending():
    """Runs a function of `endings.py` in a fresh fork. Gives its exit code, and how many runs arrived."""
    receiver = Receiver()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("LOOPWATCH_", "OTEL_"))}
    command = sys.executable, PROGRAMS, receiver.address
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as launcher:

        def run(name, is_answered=True):
            (receiver.answering.set if is_answered else receiver.answering.clear)()
            print(name, file=launcher.stdin, flush=True)
            assert select.select([launcher.stdout], [], [], 100)[0], "it hangs"
            code = int(launcher.stdout.readline())
            return code, len({span.id for span in receiver.spans.named(f"execute_tool {name}")})

        yield run
        os.killpg(launcher.pid, signal.SIGKILL)
    receiver.stop()


@pytest.mark.parametrize(
    ("name", "code", "runs"),
    [
        ("pool_is_terminated", 0, 8),
        ("executor", 0, 8),
        ("hard_exit", 3, 1),
        ("hard_exit_in_an_exit_handler", 3, 1),
        ("hard_exit_with_a_provider", 3, 1),
        ("serverless_function_is_frozen", -signal.SIGKILL, 1),
        ("flushed_and_killed", -signal.SIGKILL, 1),
        ("sigterm", KILLED, 1),
        ("sigterm_with_a_provider", KILLED, 1),
        ("sigterm_after_a_run_on_a_thread", KILLED, 1),
        ("sigterm_in_native_code", KILLED, 1),
        ("sigterm_to_the_apps_handler", 5, 1),
        ("sigterm_raised_again_by_the_apps_handler", KILLED, 1),
        ("sigterm_ignored", 0, 1),
        ("sigterm_to_a_childs_event_loop", 0, 1),
        ("child_terminated_at_once", 0, 1),
        ("fork_during_the_first_step", 0, 2),
    ],
)
def test_nothing_is_lost_and_the_exit_is_the_apps_own(ending, name, code, runs):
    assert ending(name) == (code, runs)


def test_sigterm_with_nothing_waiting_is_the_systems_own(ending):
    assert ending("sigterm_while_the_interpreter_is_held") == (KILLED, 1)


def test_a_hung_processor_holds_up_no_fork_and_no_child(ending):
    """The program's waits are an hour long, so any one of them would hang it."""
    assert ending("forks_with_a_hung_processor", is_answered=False)[0] == 0


def test_a_hung_processor_does_not_keep_sigterm_from_ending_it(ending):
    assert ending("sigterm_with_a_hung_processor", is_answered=False)[0] == KILLED


def test_uninstrument_restores_what_was_replaced(ending):
    assert ending("uninstrumented") == (0, 1)
