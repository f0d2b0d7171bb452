"""Writes the support table and the notes of docs/frameworks.md, from the drivers. It imports no framework."""

from pathlib import Path
from textwrap import dedent, fill

from tests.frameworks.contract.driver import MODES, PROVIDERS, all_drivers
from tests.frameworks.contract.scenarios import SCENARIOS

PAGE = Path(__file__).parents[3] / "docs" / "frameworks.md"
MARK = "<!-- From here on, written by `python -m tests.frameworks.contract.table`. -->"


def page():
    drivers = sorted(all_drivers(), key=lambda driver: driver.title.lower())
    head = ["framework", "modes", *(_label(scenario.name) for scenario in SCENARIOS)]
    scenarios = _table(head, map(_row, drivers))
    preface = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    rows = ([each.title, *("yes" if name in each.providers else "" for name in PROVIDERS)] for each in drivers)
    parts = [preface + MARK, scenarios, _table(["framework", *PROVIDERS], (row for row in rows if any(row[1:])))]
    return "\n\n".join([*parts, *map(_section, drivers)]) + "\n"


def _table(head, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def _label(name):
    return {"none": "None", "error_json": "error JSON"}.get(name, name.replace("_", " "))


def _row(driver):
    marks = dict.fromkeys(driver.lacks, "n/a") | dict.fromkeys(driver.differs, "differs")
    modes = ", ".join(_label(mode) for mode in MODES if mode in driver.modes)
    return [driver.title, modes, *(marks.get(scenario.name, "yes") for scenario in SCENARIOS)]


def _section(driver):
    remarks = [f"- {_label(name)}, differs: {differs.reason}" for name, differs in driver.differs.items()]
    remarks += [f"- {_label(name)}, n/a: {reason}" for name, reason in driver.lacks.items()]
    remarks += [f"- cannot {name}: {reason}" for name, reason in driver.cannot.items()]
    listed = "\n".join(fill(remark, 120, subsequent_indent="  ", break_on_hyphens=False) for remark in remarks)
    return f"## {driver.title}\n\n{dedent(driver.notes).strip()}\n\n{listed}".strip()


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
