"""What Node's `console.dir` prints of a span, as the JavaScript SDK's console exporter uses it. It is close to JSON."""

import json
import re
from collections.abc import Iterator
from typing import Final

from loopwatch_processor.importers.files.json_documents import Document, Stray
from loopwatch_processor.importers.files.streams import LineStream

SPAN: Final = re.compile(r"^  traceId: (?:\x1b\[\d+m)?'[0-9a-f]{32}'", re.MULTILINE)

_COLOUR: Final = re.compile(r"\x1b\[\d{1,3}m")
# The closing quote is optional, so that a broken line is passed over once.
_QUOTED: Final = "|".join(rf"{quote}[^{quote}\\\n]*(?:\\.[^{quote}\\\n]*)*{quote}?" for quote in "'\"`")
_TOKEN: Final = re.compile(
    rf"(?P<text>(?:{_QUOTED})(?: \+\s+(?:{_QUOTED}))*)(?:\.\.\. \d+ more characters?)?"
    r"|(?P<key>\b[A-Za-z_]\w*)(?=: )|(?P<left_out>,\s+\.\.\. \d+ more items?|\b[A-Z]\w* (?=\{))"
    r"|\[(?:Object|Array|Getter)\]|\bundefined\b"
)
_ESCAPE: Final = re.compile(r"\\(x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}|.)")
_ESCAPES: Final = dict(zip("ntrbfv", "\n\t\r\b\f\v", strict=True))
_MOST_LINES: Final = 100_000


def find_spans(lines: LineStream) -> Iterator[Document | Stray]:
    """The program's own prints are passed over."""
    block: list[str] = []
    start = 0
    while line := lines.peek():
        if (bare := line.rstrip()) == "{":
            block, start = [line], lines.line_number
        elif 0 < len(block) < _MOST_LINES:
            block.append(line)
        lines.advance(len(line))
        if bare == "}" or not lines.peek():
            text, block = _COLOUR.sub("", "".join(block)), []
            if SPAN.search(text):
                yield _parsed(text, start)


def _parsed(text: str, line: int) -> Document | Stray:
    try:
        return Document(line, json.loads(_TOKEN.sub(_as_json, text)))
    except (ValueError, RecursionError):
        return Stray(line, "the console span is broken or cut off", certain=True)


def _as_json(token: re.Match[str]) -> str:
    if token["text"]:
        return json.dumps("".join(_ESCAPE.sub(_unescaped, part[1:-1]) for part in re.findall(_QUOTED, token["text"])))
    return json.dumps(token["key"]) if token["key"] else "" if token["left_out"] else "null"


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1][1:], 16)) if len(escape[1]) > 1 else _ESCAPES.get(escape[1], escape[1])
