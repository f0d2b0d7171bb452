"""Who makes a change that is recorded."""

import argparse
import getpass

from loopwatch_core.errors import UsageError


def add_signature_flags(parser: argparse.ArgumentParser, needs_reason: bool = False) -> None:
    add = parser.add_argument
    add("--reason", required=needs_reason, default="", metavar="TEXT", help="why; it is recorded")
    add("--by", metavar="NAME", help="who; it is recorded (default: your login name)")


def signer(given: str | None) -> str:
    try:
        return (given or "").strip() or getpass.getuser()
    except (KeyError, OSError) as error:  # a container's user may have no name
        raise UsageError("You have no login name here. Say who you are, with --by NAME.") from error
