"""`loopwatch demo`."""

import argparse

from loopwatch_processor.cli.config import Commands


def add_parser(commands: Commands) -> None:
    about = "break a real agent's feedback loop, and find the break"
    description = f"{about.capitalize()}. It needs no key and no network, and uses only free ports on loopback."
    commands.add_parser("demo", help=about, description=description).set_defaults(handler=_demo)


def _demo(args: argparse.Namespace) -> int:
    from loopwatch_processor.demo.story import tell

    return tell()
