"""What the commands share: flags with one spelling for one idea, settings, the store, and printing."""

import argparse
import getpass
import math
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final, TypeAlias

import msgspec

from loopwatch_core import config
from loopwatch_core.config import Settings, seconds
from loopwatch_core.errors import UsageError
from loopwatch_processor.common.settings import read_settings

if TYPE_CHECKING:
    from loopwatch_processor.store.store import Store

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add_config_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help=f"settings file (default: {config.DEFAULT_CONFIG})")


def load_settings(args: argparse.Namespace) -> Settings:
    return read_settings(setting_flags(args), args.config)


def setting_flags(args: argparse.Namespace) -> dict[str, Any]:
    """A flag that has a setting's name sets it."""
    return {name: value for name, value in vars(args).items() if name in Settings.__struct_fields__}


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


def add_signature_flags(parser: argparse.ArgumentParser, needs_reason: bool = False) -> None:
    add = parser.add_argument
    add("--reason", required=needs_reason, default="", metavar="TEXT", help="why; it is recorded")
    add("--by", metavar="NAME", help="who; it is recorded (default: your login name)")


def signer(given: str | None) -> str:
    try:
        return (given or "").strip() or getpass.getuser()
    except (KeyError, OSError) as error:  # a container's user may have no name
        raise UsageError("You have no login name here. Say who you are, with --by NAME.") from error


def open_store(args: argparse.Namespace) -> "Store":
    from loopwatch_processor.store.store import Store  # SQLAlchemy, which commands without a store do not load

    return Store.open(load_settings(args))


def print_json(value: Any) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def tell_of_more(cursor: str | None) -> None:
    """On standard error, so that the list can be piped."""
    if cursor is not None:
        sys.stdout.flush()
        print(f"There are more. For the next page, add: --after {cursor}", file=sys.stderr)
