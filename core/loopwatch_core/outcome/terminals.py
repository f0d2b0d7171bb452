"""What shells and interpreters put around a program's output: exit codes, prompts and tracebacks."""

import re
from typing import Final

from loopwatch_core.outcome.reasons import RESULTS, failure, reason_for_exit_code
from loopwatch_core.outcome.summary import OK, ContentVerdict
from loopwatch_core.text.excerpts import clip

TRACEBACK: Final = "Traceback (most recent call last)"
TRAILER_ENDS: Final = "$#>])`\r"

_LINE: Final = 400
_SHORT: Final = 300
_TAIL: Final = 4000
_MAX_TRAILER: Final = 5  # lines
_MAX_MESSAGE: Final = 4  # lines of an exception's message; after more, the program may have gone on

_EXIT_CODE: Final = re.compile(
    r"\W{0,3}(?:error\W{1,3})?(?:(?:the )?(?:command|process|script|program)(?: '[^']{0,200}')? )?"
    r"(?:(?:exited|finished|failed|completed|terminated) with |returned )?(?:non-zero )?"
    r"(?:return[ _]?code|exit[ _]?(?:code|status)|(?<=with )(?:code|status)|退出码)\W{1,3}?(-?\d{1,3})\b",
    re.IGNORECASE,
)
_TAGS: Final = re.compile(r"</?\w{1,20}>|\b(?:stdout|stderr|output):", re.IGNORECASE)
_QUOTED_COMMAND: Final = re.compile(r"(?:the )?(?:last )?command (<\w{1,20}>|```|`)", re.IGNORECASE)
_NO_MATCH: Final = ContentVerdict("empty", rule="structure.exit_code")


def exit_verdict(code: int, has_output: bool, evidence: str) -> ContentVerdict:
    if code == 0:
        return OK
    if code == 1 and not has_output:  # how grep and its kind say "nothing found"
        return _NO_MATCH
    return failure(evidence, reason_for_exit_code(code), f"EXIT_{code}".replace("-", "_"), rule="structure.exit_code")


def read_exit_code(text: str, opening: str, closing: str) -> ContentVerdict | None:
    """An exit code settles it either way, whatever the output quotes."""
    stated = _EXIT_CODE.match(opening) or (_EXIT_CODE.match(closing) if closing else None)
    if stated is None:
        return None
    if stated[1] == "0":
        return OK
    rest = text.replace(stated[0], "", 1) if len(text) <= _SHORT else "output"
    has_output = any(map(str.isalnum, _TAGS.sub("", rest))) or "fail" in stated.string.lower()
    return exit_verdict(int(stated[1]), has_output, stated.string)


def is_test_report(output: str) -> bool:
    """Whether tests ran to their summary, as opposed to a runner that could not start."""
    return RESULTS.first(("test_report",), clip(output, _LINE, _LINE * 2)) is not None


def without_trailer(text: str) -> str:
    """The text without the prompt and the notes that an agent's terminal adds after each command."""
    lines = text[-_LINE * 2 :].rsplit("\n", _MAX_TRAILER)
    end = len(text)
    for line in reversed(lines):
        if line and (line[-1] not in TRAILER_ENDS or not RESULTS.is_line("trailer", line.rstrip())):
            break
        end -= len(line) + 1
    return text[: max(end, 0)].rstrip()


def without_quoted_command(text: str) -> str | None:
    """A report about a command may quote many lines of it before it says what happened."""
    quote = _QUOTED_COMMAND.match(text)
    if quote is None:
        return None
    closer = quote[1].replace("<", "</")
    end = text.find(closer, quote.end(), 64 * 1024)
    return None if end < 0 else "command" + text[end + len(closer) : end + _LINE].partition("\n")[0]


def last_exception(text: str) -> str | None:
    """The line that names the exception, if the text ends in a Python traceback."""
    start = text.rfind(TRACEBACK, -_TAIL)
    if start < 0 or (start and text[start - 1] not in "\n "):
        return None
    frames = text[start:].split("\n")[1:]
    if not frames or not frames[0].startswith(("  ", "Cell ", "File ")):  # it is quoted, as in a numbered listing
        return None
    is_notebook = start and text[start - 1] == " "
    rest = frames[-1:] if is_notebook else [line for line in frames if line[:1].strip()]
    if len(rest) > _MAX_MESSAGE or (is_notebook and ":" not in rest[0]):
        return None
    return rest[0] if rest else TRACEBACK  # it was cut off
