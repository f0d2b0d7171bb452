"""Reads a live exception: whether a dependency raised it, and what it was raised for."""

import dis
import errno
import os
import sys
from collections.abc import Iterator
from functools import lru_cache
from traceback import walk_tb
from types import CodeType
from typing import Any, Final

from loopwatch._faults import log
from loopwatch_core.outcome import attempts
from loopwatch_core.outcome.attempts import Attempt
from loopwatch_core.outcome.exceptions import Raised
from loopwatch_core.outcome.summary import EVIDENCE_LENGTH

_MAX_CHAIN: Final = 8
_WAITING: Final = ("queues.py", "locks.py")  # of asyncio
# The system says no to a question, or to a way of doing things for which there is another.
_SAYING_NO: Final = frozenset(
    getattr(errno, name)
    for name in "ENOTTY ENXIO EINVAL ESPIPE EXDEV ENOTEMPTY ENAMETOOLONG EOPNOTSUPP ENOSYS ENOTCONN EADDRINUSE".split()
)
_OF_THE_SYSTEM: Final = ("<frozen os>", f"{os.sep}os.py", f"{os.sep}subprocess.py")
_EXPECTING_NO_FOLDER: Final = frozenset({"FileNotFoundError", "ENOENT", "mkdir", "makedirs"})
_WRITING_MODES: Final = ("w", "wb", "wt", "w+", "a", "ab", "at", "a+", "x", "xb")


def attempt_of(error: BaseException, from_client: bool = False) -> Attempt | None:
    """The attempt that an exception ends, or None if it is no dependency's."""
    classes = classes_of(error)
    family = attempts.family_of(classes)
    if not isinstance(error, Exception) or family == "steers" or (family == "timeout" and _only_waited(error)):
        return None
    if type(error) is OSError and error.errno in _SAYING_NO:
        return None
    if "RpcError" in classes and (code := getattr(getattr(error, "code", lambda: None)(), "name", None)):
        return attempts.of_rpc_code(code)
    if "CalledProcessError" in classes:  # 1 is how `grep` and `diff` say no
        return None if vars(error).get("returncode") == 1 else Attempt("exited", "exception", classes[0])
    attempt = attempts.of_error(classes, message_of(error), _status_of(error), from_client=from_client)
    if attempt is not None and family == "timeout" and _was_draining(error):
        attempt.ending = "exited"
    if attempt is not None and attempt.ending == "undecodable":
        text = getattr(error, "doc", None) or getattr(error, "object", None)
        is_known = isinstance(text, (str, bytes)) or hasattr(error, "doc")
        start = text[:EVIDENCE_LENGTH] if isinstance(text, (str, bytes)) else ""
        attempt.text = (start.decode("latin-1") if isinstance(start, bytes) else start) if is_known else "?"
    return attempt


def classes_of(error: BaseException) -> tuple[str, ...]:
    """The names of its classes, its own first."""
    kind: type = type(error)
    return _names_of(kind)


@lru_cache(maxsize=512)
def _names_of(kind: type) -> tuple[str, ...]:
    return tuple(base.__name__[:80] for base in kind.__mro__)


def is_error(error: BaseException) -> bool:
    """Whether it can mean a failure, and not a pause or the end of a loop."""
    is_ending = isinstance(error, (StopIteration, StopAsyncIteration))
    return isinstance(error, Exception) and not is_ending and not _is_pause(classes_of(error))


@lru_cache(maxsize=512)
def _is_pause(classes: tuple[str, ...]) -> bool:
    return any(Raised(name).is_pause for name in classes)


def message_of(error: BaseException) -> str:
    try:
        return str(error)[:EVIDENCE_LENGTH].strip()
    except Exception as problem:  # that runs the app's code
        log.debug("loopwatch: an exception has no message: %s", type(problem).__name__)
        return ""


def _status_of(error: BaseException) -> int | None:
    """From the exception's own fields alone, since a property may warn or do work."""
    fields: dict[str, Any] = vars(error)
    reply = fields.get("response", fields.get("_response"))
    if isinstance(reply, dict):  # as botocore has it
        return _as_status(reply.get("ResponseMetadata", {}).get("HTTPStatusCode"))
    found = [fields.get("status_code"), fields.get("status"), getattr(reply, "status_code", None)]
    if "hdrs" in fields:  # urllib's
        found.append(fields.get("code"))
    return next(filter(None, map(_as_status, found)), None)


def _as_status(value: object) -> int | None:
    return value if isinstance(value, int) and 300 <= value <= 599 else None


def _only_waited(error: BaseException) -> bool:
    """Whether a timeout ended a wait for a process, or for a queue or an event of asyncio's. So those are polled."""
    if "TimeoutExpired" in classes_of(error):  # `run` and `communicate` were to get its output
        names = [frame.f_code.co_name for frame, _ in walk_tb(error.__traceback__)]
        return "_wait" in names and {"run", "call", "communicate"}.isdisjoint(names[1:])
    cause = error.__cause__
    files = [frame.f_code.co_filename for frame, _ in walk_tb(cause.__traceback__ if cause is not None else None)]
    # A client waits for its socket in the same way.
    return bool(files) and files[-1].endswith(_WAITING) and not any("-packages" in file for file in files)


def _was_draining(error: BaseException) -> bool:
    """Whether the code that caught a timeout was itself reading a socket, which is how one reads all that there is."""
    trace = error.__traceback__
    return trace is not None and trace.tb_next is None and "recv" in trace.tb_frame.f_code.co_names


def bug_behind(error: BaseException, has_reply: bool) -> Attempt | None:
    """For an exception that nobody expected, the attempt that it ends if the code or its settings are wrong.

    `has_reply` says that a dependency has answered, so that a wrong type is a misread reply and not a probe.
    `None.text` and `None[0]` never count, since that is how much code learns that it has found nothing.
    """
    code = classes_of(error)[0]
    if isinstance(error, NameError):
        return Attempt("failed", "exception", code)
    if isinstance(error, (KeyError, FileNotFoundError)):  # an environment variable, or a program
        is_bug = any(frame.f_code.co_filename.endswith(_OF_THE_SYSTEM) for frame, _ in walk_tb(error.__traceback__))
    else:
        is_bug = has_reply and isinstance(error, (AttributeError, TypeError)) and "NoneType" not in message_of(error)
    return Attempt("exited", "exception", code) if is_bug else None


def lost_a_write(error: FileNotFoundError) -> bool:
    """Whether the file was being opened for a write, as told by a mode among the constants of the failed line.

    A handler that names this exception expects it, and so does code that goes on to make the folder.
    """
    frames = list(walk_tb(error.__traceback__))
    if not frames or not _EXPECTING_NO_FOLDER.isdisjoint(frames[0][0].f_code.co_names):
        return False
    frame, line = frames[-1]
    if frame.f_code.co_name == "open":  # that of `pathlib`
        return frame.f_locals.get("mode") in _WRITING_MODES
    return frame.f_code.co_name in ("write_text", "write_bytes") or line in _lines_that_write(frame.f_code)


@lru_cache(maxsize=256)
def _lines_that_write(code: CodeType) -> frozenset[int | None]:
    modes = (
        each for each in dis.get_instructions(code) if each.opname == "LOAD_CONST" and each.argval in _WRITING_MODES
    )
    lines = list(code.co_lines())
    return frozenset(line for each in modes for start, end, line in lines if start <= each.offset < end)


def chain_of(error: BaseException) -> Iterator[BaseException]:
    """The exception, those in it if it is a group, and those that it was raised for."""
    chain = [error]
    for each in chain:
        yield each
        if len(chain) >= _MAX_CHAIN:
            continue
        if sys.version_info >= (3, 11) and isinstance(each, BaseExceptionGroup):  # noqa: F821
            chain += each.exceptions[:_MAX_CHAIN]
        elif each.__cause__ is not None:
            chain.append(each.__cause__)
        elif each.__context__ is not None and _was_raised_for(each, each.__context__):
            chain.append(each.__context__)


def _was_raised_for(error: BaseException, context: BaseException) -> bool:
    """A handler far above, which called the step as a fallback, also lends its exception as the context."""
    catcher, trace = context.__traceback__, error.__traceback__
    while trace is not None and trace.tb_next is not None:
        trace = trace.tb_next
    return catcher is not None and trace is not None and trace.tb_frame is catcher.tb_frame
