"""Reads the README and the pages under docs/."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]

_FENCED = re.compile(
    r"^(?:<!-- not run: (?P<excuse>[^\n]+?) -->\n+)?(?P<indent> *)```(?P<language>\w*)\n(?P<text>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)


class Block(NamedTuple):
    line: int
    language: str
    text: str
    excuse: str | None  # from `<!-- not run: REASON -->` above it

    def commands(self):
        """Each with the output that is shown after it, which only a `console` block has."""
        text = self.text.replace("\\\n", " ")
        if self.language == "console":
            return [tuple(part.split("\n", 1)) for part in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
        lines = text.splitlines() if self.language == "sh" else []
        return [(line, "") for line in lines if shlex.split(line, comments=True)]


class Page:
    def __init__(self, path, text=None):
        self.path = path
        self.name = path.relative_to(ROOT).as_posix()
        self.text = path.read_text(encoding="utf-8") if text is None else text
        self.blocks = [self._block(found) for found in _FENCED.finditer(self.text)]
        self.prose = re.sub(r"<!--.*?-->", "", _FENCED.sub("", self.text), flags=re.DOTALL)
        assert "```" not in self.prose, f"{self.name} has a fence that is not closed"
        self.inline = [" ".join(code.split()).replace("\\|", "|") for code in re.findall(r"`([^`]+)`", self.prose)]
        self.links = re.findall(r"\]\((?!https?:)([^)]+)\)", self.prose)

    def _block(self, found):
        text = re.sub(f"^{found['indent']}", "", found["text"], flags=re.MULTILINE)
        return Block(self.text.count("\n", 0, found.start("text")), found["language"], text, found["excuse"])

    @property
    def anchors(self):
        """As GitHub makes them."""
        headings = re.findall(r"^#+ (.+)", self.prose, re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    @property
    def commands(self):
        return [command for block in self.blocks for command, _ in block.commands()]


_AT_THE_TOP = "README.md", "CONTRIBUTING.md", "SECURITY.md"
PAGES = {
    page.name: page for page in map(Page, [*(ROOT / name for name in _AT_THE_TOP), *sorted(ROOT.glob("docs/*.md"))])
}


def without_brackets(command):
    """A synopsis with all of its options: `list [--history N]` gives `list --history N`."""
    return re.sub(r"(?<= )\[([^\]]+)\]", r"\1", command)
