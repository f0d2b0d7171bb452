"""Puts the doctor's checks together."""

import os
import re
import sys
from collections import Counter
from pathlib import Path

from loopwatch_core.config import Settings
from loopwatch_core.model.findings import CATALOGUE
from loopwatch_processor.pipeline.record import Record
from loopwatch_processor.tools.doctor import diagnosis
from loopwatch_processor.tools.doctor.blind_spots import blind_spots
from loopwatch_processor.tools.doctor.diagnosis import (
    destination_problems,
    destination_row,
    framework_problems,
    framework_rows,
)
from loopwatch_processor.tools.doctor.report import Advice, DoctorReport
from loopwatch_processor.tools.doctor.settings import read_settings, rows_of
from loopwatch_processor.tools.doctor.trial import TrialRun

_PYTHON = re.compile(r"(?:python|pypy)[\d.]*t?(?:\.exe)?")


def examine(endpoint: str | None, trial: TrialRun | None) -> DoctorReport:
    """The doctor's report on the set-up, and on the trial run if there was one."""
    environ = {**os.environ, "LOOPWATCH_ENDPOINT": endpoint} if endpoint else dict(os.environ)
    settings, problems = read_settings(environ)
    report = DoctorReport(problems=problems)
    if trial and trial.python and not trial.python.has_loopwatch and not trial.tally.steps:
        what = f"loopwatch is not installed in this Python ({trial.python.path}), which runs the program"
        report.problems.append(Advice(what, "install it there", trial.python.install_command))
        return report
    _add_diagnosis(report, environ, trial, settings)
    report.sections["Settings that are not defaults"] = rows_of(settings, endpoint)
    if trial is not None:
        _add_trial(report, trial, settings)
    return report


def _python_of(trial: TrialRun) -> str:
    if trial.python and Path(trial.python.path).exists():  # else its environment was made for the one run
        return trial.python.path
    return trial.command[0] if _PYTHON.fullmatch(Path(trial.command[0]).name) else sys.executable


def _add_diagnosis(report: DoctorReport, environ: dict[str, str], trial: TrialRun | None, settings: Settings) -> None:
    python = _python_of(trial) if trial else sys.executable
    if trial is None and sys.stderr.isatty():
        print("loopwatch: importing each installed framework, to check that it can be patched", file=sys.stderr)
    found = diagnosis.ask(python, environ, trial and {each.module for each in trial.imports})
    if isinstance(found, Advice):
        report.problems.append(found)
        return
    report.sections[f"Frameworks in {found.python}"] = framework_rows(found)
    report.sections["Destination"] = [destination_row(found.destination)]
    report.problems += framework_problems(found) + destination_problems(found.destination)
    if found.control is not None:
        report.sections["Breakers, policies and lessons"] = [destination_row(found.control)]
        report.problems += destination_problems(found.control, is_control=True)
    if not (found.frameworks or trial or settings.watch):
        fix = "install loopwatch in the program's own environment, or name its functions in LOOPWATCH_WATCH"
        report.problems.append(Advice("no supported framework is installed in this Python", fix))


def _add_trial(report: DoctorReport, trial: TrialRun, settings: Settings) -> None:
    steps = [step for _, step in trial.tally.steps if isinstance(step, Record)]
    kinds = Counter(step.kind for step in steps)
    found = Counter((finding.code, finding.message) for _, finding in trial.tally.roots)
    report.sections["Steps seen"] = [(kind, f"{count:,}") for kind, count in kinds.most_common()]
    report.sections["Findings"] = [
        (code, f"{count:,}", message)
        for (code, message), count in found.most_common()
        if code not in CATALOGUE or CATALOGUE[code].severity != "info"
    ]
    spots = blind_spots(steps, trial.imports, settings)
    report.blind_spots = spots if steps or spots else None
    if trial.exit_status and not trial.was_stopped:
        report.problems.append(Advice(f"the program ended with status {trial.exit_status}", "see its output above"))
    if not steps:
        fix = "have the program run its agent; if it uses no supported framework, name its functions"
        report.problems.append(Advice("no step was seen", fix, "LOOPWATCH_WATCH=MODULE:FUNCTION=tool"))
