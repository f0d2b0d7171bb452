"""The `loopwatch` command. Exit 0: done. Exit 1: a check that was asked for failed. Exit 2: bad usage or input.

Only the chosen command's module is loaded, so that none pays for gRPC or a store that it does not use. The parser is
argparse: Click or Typer would be one more requirement to agree on with the frameworks installed beside us.
"""

import argparse
import errno
import os
import sys
import traceback
from collections.abc import Container, Sequence
from importlib import import_module
from importlib.metadata import version
from typing import Any

from loopwatch_core.errors import UsageError
from loopwatch_processor.common.terminal import say

# Each command has a module of its name, with a function `add_arguments`. Its line in the help fits 80 columns.
_GROUPS = {
    "start here": {
        "demo": "break a real agent's feedback loop, and find the break",
        "run": "run your unchanged program, instrumented",
        "serve": "receive and judge spans, and serve the page and the metrics",
        "incidents": "list what got worse; acknowledge, mute or accept it",
        "analyze": "judge exported traces and print a report",
        "doctor": "check the set-up, and find the blind spots of a run",
    },
    "follow a failure": {
        "findings": "list stored findings, or mark a kind as a false alarm",
        "chain": "show one stored run as a tree, with what became of each signal",
        "diff": "rank what changed between two periods, versions or sets of traces",
    },
    "run it in production": {
        "rules": "write Prometheus alert rules with your own thresholds and links",
        "breakers": "list, open, reset or disable the fleet breakers",
        "quarantine": "review what guardrails blocked",
        "forecast": "forecast the pass rate, and compare this week with the last",
    },
    "test a change": {
        "drill": "inject faults into an agent, and see whether it acts on them",
        "evaluate": "score runs against cases, or shrink a failing conversation",
        "gate": "accept (exit 0) or reject (exit 1) a change, by its scores",
        "evaluations": "import evaluation results from files, and list the stored ones",
    },
    "improve an agent": {
        "reflect": "turn repeated failures into ranked proposals; it applies none",
        "lessons": "keep the lessons that agents ask for",
        "policy": "version a prompt or a setting, try it, promote it or roll it back",
    },
}
_COMMANDS = {name: about for group in _GROUPS.values() for name, about in group.items()}
_EPILOG = """New here? Try `loopwatch demo`. Each command has a --help of its own.
Exit 0: done. Exit 1: a check failed. Exit 2: bad usage or input."""
_BAD_USAGE = 2
_BUG = 70  # as in sysexits.h. Python's own 1 would pass for a check that failed
_INTERRUPTED = 130
_PIPE_CLOSED = 141


class _ArgumentParser(argparse.ArgumentParser):
    """Every command's and action's parser is one too. A new flag could break a script that abbreviated an old one."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)


def build_parser(loaded: Container[str] = _COMMANDS) -> argparse.ArgumentParser:
    """The parser, which lists every command, and knows the arguments of those in `loaded`."""
    parser = _ArgumentParser(
        prog="loopwatch",
        usage="%(prog)s [-h] [--version] COMMAND ...",
        description=_overview(),
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"loopwatch {version('loopwatch')}")
    commands = parser.add_subparsers(prog="loopwatch", metavar="COMMAND", required=True, help=argparse.SUPPRESS)
    for name, about in _COMMANDS.items():
        command = commands.add_parser(name, description=f"{about[0].upper()}{about[1:]}.")
        if name in loaded:
            import_module(f"{__name__}.{name}").add_arguments(command)
    return parser


def _overview() -> str:
    """The commands under their headings, which argparse cannot give to subcommands."""
    width = max(map(len, _COMMANDS))
    lines = ["Finds broken feedback loops in LLM agents."]
    for heading, group in _GROUPS.items():
        lines += ["", f"{heading}:", *(f"  {name:{width}}  {about}" for name, about in group.items())]
    return "\n".join(lines)


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    chosen = [word for word in words if word in _COMMANDS][:1]
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        args = build_parser(chosen).parse_args(words)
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
