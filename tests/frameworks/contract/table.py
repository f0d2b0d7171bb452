"""Writes the second half of docs/frameworks.md, from the drivers and the adapters. It imports no framework."""

from collections import defaultdict
from pathlib import Path
from textwrap import dedent, fill

from loopwatch.frameworks import supported_versions
from tests.frameworks.contract.driver import MODES, all_drivers

PAGE = Path(__file__).parents[3] / "docs" / "frameworks.md"
MARK = "<!-- From here on, written by `python -m tests.frameworks.contract.table`. -->"
_TESTED = """\
Every adapter runs the same scenarios against the real framework, with a scripted model on loopback: a tool that
works, raises, hides its error, finds nothing or loops, parallel calls, a trim, an interrupt, a handoff, a
guardrail, a lost memory write, and the breakers. Results, exceptions and model requests must be the same with and
without loopwatch. Each runs sync, async and streamed, unless the table says otherwise. An adapter reads its
framework's own messages, so other providers should work too."""


def page():
    drivers = sorted(all_drivers(), key=lambda driver: driver.title.lower())
    preface = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    parts = [preface + MARK, _versions(), *map(_section, drivers), "## What was tested", _TESTED, _tested(drivers)]
    return "\n\n".join([*parts, "Some frameworks rightly give another verdict:", _differences(drivers)]) + "\n"


def _versions():
    ranges = sorted(line for lines in supported_versions().values() for line in lines)
    listed = ", ".join(f"`{name}>={lowest},<{below}`" for name, lowest, below in ranges)
    text = f"These packages have adapters: {listed}. Any other version is tried too, with one warning."
    return fill(text, 120, break_on_hyphens=False)


def _tested(drivers):
    rows = [("framework", "model providers", "only in these modes", "scenarios that do not apply"), ("---",) * 4]
    for driver in drivers:
        modes = [] if set(driver.modes) == set(MODES) else [mode for mode in MODES if mode in driver.modes]
        rows.append((driver.title, *(_list(each) for each in (driver.providers, modes, driver.lacks))))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _list(names):
    return ", ".join(name.replace("_", " ") for name in names)


def _differences(drivers):
    titles = defaultdict(list)
    for driver in drivers:
        for name, differs in driver.differs.items():
            titles[name, differs.reason].append(driver.title)
    return "\n".join(_item(f"{reason} ({'; '.join(titles[name, reason])})") for name, reason in sorted(titles))


def _item(text):
    return fill(f"- {text}", 120, subsequent_indent="  ", break_on_hyphens=False)


def _section(driver):
    remarks = "\n".join(_item(f"A breaker cannot {name}: {reason}") for name, reason in driver.cannot.items())
    return f"## {driver.title}\n\n{dedent(driver.notes).strip()}\n\n{remarks}".strip()


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
