"""The `loopwatch` command. Exit 0: done. Exit 1: a check that was asked for failed. Exit 2: bad usage or input."""

import argparse
import errno
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from typing import Any

from loopwatch_core.errors import UsageError
from loopwatch_processor.common.terminal import say

_COMMANDS = (
    *("demo", "run", "serve", "doctor", "drill"),
    *("analyze", "findings", "chain", "diff", "quarantine", "breakers"),
    *("evaluate", "evaluations", "reflect", "lessons", "gate", "policy", "forecast"),
)
_EPILOG = "New here? Try `loopwatch demo`. Exit 0: done. Exit 1: a check failed. Exit 2: bad usage or input."
_BAD_USAGE = 2
_BUG = 70  # as in sysexits.h. Python's own 1 would pass for a check that failed
_INTERRUPTED = 130
_PIPE_CLOSED = 141


class _Parser(argparse.ArgumentParser):
    """Every command's and action's parser is one too. A new flag could break a script that abbreviated an old one."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="loopwatch", description="Finds broken feedback loops in LLM agents.", epilog=_EPILOG)
    parser.add_argument("--version", action="version", version=f"loopwatch {version('loopwatch')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    # Each command imports what it needs when it runs, so that none pays for gRPC or a framework it does not use.
    for command in _COMMANDS:
        import_module(f"{__name__}.{command}").add_parser(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        status: int = args.handler(args)
        sys.stdout.flush()
    except UsageError as error:
        say(str(error))
        return _BAD_USAGE
    except KeyboardInterrupt:
        say("interrupted")
        return _INTERRUPTED
    except BrokenPipeError:  # the reader has had enough, as `head` does
        _discard_output()
        return _PIPE_CLOSED
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            _discard_output()
            say(f"Cannot write: {error.strerror}.")
            return _BAD_USAGE
        traceback.print_exc()
        say("this is a bug in loopwatch; please report it with the lines above")
        return _BUG
    return status


def _discard_output() -> None:
    """Or Python would try to write it again at exit, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
