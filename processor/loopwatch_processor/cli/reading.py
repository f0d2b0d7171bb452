"""Opening the store, and printing what was read from it."""

import argparse
import sys
from typing import TYPE_CHECKING, Any

import msgspec

from loopwatch_processor.cli.config import load_settings

if TYPE_CHECKING:
    from loopwatch_processor.store.store import Store


def open_store(args: argparse.Namespace) -> "Store":
    from loopwatch_processor.store.store import Store

    return Store.open(load_settings(args))


def print_json(value: Any) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def tell_of_more(cursor: str | None) -> None:
    """On standard error, so that the list can be piped."""
    if cursor is not None:
        sys.stdout.flush()
        print(f"There are more. For the next page, add: --after {cursor}", file=sys.stderr)
