"""What the doctor found, and how it is printed."""

from dataclasses import dataclass, field
from typing import NamedTuple

from loopwatch_processor.common.terminal import plain, table


class Advice(NamedTuple):
    what: str
    fix: str
    setting: str = ""  # for a shell


@dataclass
class DoctorReport:
    sections: dict[str, list[tuple[str, ...]]] = field(default_factory=dict)
    problems: list[Advice] = field(default_factory=list)
    blind_spots: list[Advice] | None = None  # None if no run was seen


def as_text(report: DoctorReport) -> str:
    blocks = [[title, *_rows(rows or [("none",)])] for title, rows in report.sections.items()]
    if report.blind_spots is not None:
        blocks.append(_advice("Blind spots", report.blind_spots))
    blocks.append(_advice("Problems", report.problems))
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def _rows(rows: list[tuple[str, ...]]) -> list[str]:
    return ["  " + line for line in table([[plain(cell) for cell in row] for row in rows], "<" * len(rows[0]))]


def _advice(title: str, items: list[Advice]) -> list[str]:
    lines = [title] if items else [f"No {title.lower()}."]
    for item in items:
        lines += [f"  - {plain(item.what, 400)}", f"    Fix: {plain(item.fix)}"]
        lines += [f"      {plain(item.setting)}"] if item.setting else []
    return lines
