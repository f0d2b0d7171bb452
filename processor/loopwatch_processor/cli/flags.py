"""What the commands' parsers share, so that one idea has one spelling."""

import argparse
import math
from collections.abc import Callable
from typing import Any, Final

from loopwatch_core.settings import Settings, seconds
from loopwatch_processor.cli.config import Commands, add_config_flag

Handler = Callable[[argparse.Namespace], int]
AddFlags = Callable[[argparse.ArgumentParser], None]

_MOST_AT_ONCE: Final = 10**9


def add_command(commands: Commands, name: str, about: str, more: str = "", **options: Any) -> argparse.ArgumentParser:
    """`about` is its line in the list of commands. Its own help adds `more`."""
    return commands.add_parser(
        name, help=about, description=f"{about[0].upper()}{about[1:]}. {more}".strip(), **options
    )


def add_actions(parser: argparse.ArgumentParser, required: bool = True) -> Commands:
    return parser.add_subparsers(title="actions", metavar="ACTION", dest="action", required=required)


def add_store_action(
    actions: Commands, name: str, about: str, handler: Handler, *flags: AddFlags
) -> argparse.ArgumentParser:
    """For a command that takes the store's flags and `flags` itself, so that they may stand before the action too."""
    action = add_command(actions, name, about)
    for add_flags in (add_store_flags, *flags):
        add_flags(action)
    for flag in action._actions:
        flag.default = argparse.SUPPRESS  # or it would overwrite what stood before
    action.set_defaults(handler=handler)
    return action


def add_format_flag(parser: argparse.ArgumentParser, *others: str, about: str = "how to print it") -> None:
    parser.add_argument("--format", choices=("text", "json", *others), default="text", help=f"{about} (default: text)")


def add_store_flags(parser: argparse.ArgumentParser, *other_formats: str) -> None:
    parser.add_argument("--data", metavar="DIR", help=f"the folder of `loopwatch serve` (default: {Settings().data})")
    add_format_flag(parser, *other_formats)
    add_config_flag(parser)


def add_filters(
    parser: "argparse.ArgumentParser | argparse._ArgumentGroup", *names: str, about: str = "only this {}"
) -> None:
    """Each is kept as `only_NAME`, since a flag that has a setting's name would set it."""
    for name in names:
        metavar = {"conversation": "ID", "version": "VERSION", "policy": "NAME@VERSION"}.get(name, "NAME")
        parser.add_argument(f"--{name}", dest=f"only_{name}", metavar=metavar, help=about.format(name))


def add_limit_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--limit", type=_limit, default=50, metavar="N", help="how many to list (default: 50)")


def add_paging_flags(parser: argparse.ArgumentParser) -> None:
    add_limit_flag(parser)
    parser.add_argument("--after", metavar="CURSOR", help="go on from where an earlier page ended")


def duration(text: str) -> float:
    try:
        return seconds(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def number(text: str) -> float:
    """With or without a % after it, and with a point or a comma."""
    try:
        value = float(text.strip().removesuffix("%").replace(",", "."))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of 0 or more")
    return value


def scale(text: str) -> float:
    if (value := number(text)) < 1e-6:
        raise argparse.ArgumentTypeError(f"{text!r} is not above 0")
    return value


def _limit(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 100 and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return min(int(text), _MOST_AT_ONCE)
