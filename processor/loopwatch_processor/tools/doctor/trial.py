"""Runs the user's program once. Its spans go to a private receiver, and through the processor's pipeline."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Final, NamedTuple

import msgspec

from loopwatch_core.errors import UsageError
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.pipeline.tally import Tally
from loopwatch_processor.tools.doctor.blind_spots import STORES, Import
from loopwatch_processor.tools.doctor.settings import read_settings
from loopwatch_processor.tools.receiver import receiving

# It stands before the usual start-up file on the path, and so has to run that.
_SITECUSTOMIZE: Final = """\
import importlib.util, json, runpy, sys
usual = runpy.run_path({usual!r})
has_loopwatch = importlib.util.find_spec("loopwatch") is not None
if usual["is_the_program"]():
    with open({pythons!r}, "a") as pythons:
        pythons.write(json.dumps([sys.executable, has_loopwatch, usual["install_command"]()]) + "\\n")
if has_loopwatch:
    importlib.import_module("loopwatch._doctor.import_log").start({log!r}, {stores!r})
"""


class Interpreter(NamedTuple):
    path: str
    has_loopwatch: bool
    install_command: str


class TrialRun(NamedTuple):
    command: Sequence[str]
    exit_status: int
    was_stopped: bool  # by the user, as a server has to be
    tally: Tally
    imports: list[Import]
    python: Interpreter | None  # the program's, whatever started it; of several, the last


def run_trial(command: Sequence[str], environ: Mapping[str, str]) -> TrialRun:
    """Runs the program once, and returns what was seen of it.

    `environ` is that of `loopwatch run`, so the start-up folder comes first on its PYTHONPATH.
    """
    tally, settings = Tally(), read_settings(environ)[0]
    pipeline = Pipeline(settings.rules, NO_HURRY, [tally])
    with (
        tempfile.TemporaryDirectory(prefix="loopwatch-doctor-") as folder,
        receiving(lambda batch: pipeline.add(batch, 0.0)) as endpoint,
    ):
        log, path = Path(folder, "imports"), environ["PYTHONPATH"]
        log.touch()
        (pythons := Path(folder, "pythons")).touch()
        usual = str(Path(path.split(os.pathsep)[0], "sitecustomize.py"))
        start_up = _SITECUSTOMIZE.format(usual=usual, log=str(log), pythons=str(pythons), stores=list(STORES))
        Path(folder, "sitecustomize.py").write_text(start_up, encoding="utf-8")
        environment = {**environ, "PYTHONPATH": folder + os.pathsep + path, "LOOPWATCH_ENDPOINT": endpoint}
        if settings.control_endpoint:  # a trial is no part of the fleet
            environment["LOOPWATCH_CONTROL_ENDPOINT"] = endpoint
        status, was_stopped = _run(command, environment)
        imports = msgspec.json.Decoder(Import).decode_lines(log.read_bytes())
        started = msgspec.json.Decoder(Interpreter).decode_lines(pythons.read_bytes())
    pipeline.assembler.finish()
    return TrialRun(command, status, was_stopped, tally, imports, started[-1] if started else None)


def _run(command: Sequence[str], environment: Mapping[str, str]) -> tuple[int, bool]:
    stops: list[int] = []
    program: subprocess.Popen[bytes] | None = None

    def stop(number: int, _frame: object) -> None:
        """The terminal sends the first Ctrl-C to the program too. The report is still wanted."""
        stops.append(number)
        if program is not None and stops != [signal.SIGINT]:
            program.terminate()

    earlier = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        program = subprocess.Popen(command, env=environment)
        if stops:
            program.terminate()
        return program.wait(), bool(stops)
    except OSError as error:
        raise UsageError(f"cannot run {command[0]}: {error.strerror}") from error
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
