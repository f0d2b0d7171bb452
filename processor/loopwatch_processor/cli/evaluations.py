"""`loopwatch evaluations`."""

import argparse
from contextlib import closing
from typing import Final

from msgspec.structs import asdict

from loopwatch_processor.cli.options import (
    add_actions,
    add_command,
    add_filters,
    add_store_flags,
    load_settings,
    open_store,
    print_json,
    scale,
)
from loopwatch_processor.common import periods
from loopwatch_processor.common.evaluations import SOURCES
from loopwatch_processor.common.terminal import plain, table
from loopwatch_processor.learning.results.repository import Listed, listed, read_evaluations, store_evaluations
from loopwatch_processor.store.database import Database

_LABELS: Final = ("name", "service", "environment", "version", "policy")
_HEADINGS: Final = (*_LABELS, "results", "cases", "runs", "mean", "spread", "latest")
_MOST_LISTED: Final = 1_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = add_actions(parser)

    about = "store results from JSON Lines or CSV with `case` and `score`"
    more = "A flag goes before the column of its name. Importing a file again changes nothing."
    importing = add_command(actions, "import", about, more)
    importing.add_argument("paths", nargs="+", metavar="FILE", help="results; - is standard input")
    add_store_flags(importing)
    add_filters(importing, "name", about="the evaluation's name")
    add_filters(importing, *_LABELS[1:], about="the {} that was evaluated")
    add = importing.add_argument
    add("--source", dest="only_source", choices=SOURCES, help="who scored the cases (default: test)")
    add("--run", dest="only_run", metavar="NAME", help="tells these runs from others of the same version")
    add("--scale", type=scale, metavar="N", help="the highest possible score, if it is not 1")
    importing.set_defaults(handler=_import)

    about = "sum up the stored evaluations by name, version and policy, newest first"
    listing = add_command(actions, "list", about)
    add_store_flags(listing)
    add_filters(listing, *_LABELS)
    listing.set_defaults(handler=_list)


def _given(args: argparse.Namespace) -> dict[str, str]:
    return {name.removeprefix("only_"): text for name, text in vars(args).items() if name.startswith("only_") and text}


def _import(args: argparse.Namespace) -> int:
    settings = load_settings(args)
    found = [evaluation for path in args.paths for evaluation in read_evaluations(path, _given(args), args.scale)]
    with closing(Database.open(settings)) as database:
        imported = store_evaluations(database, found)
    if args.format == "json":
        print_json({"schema": 1, "imported": imported.new, "already_stored": imported.known})
        return 0
    already = f"; {imported.known:,} were there already" if imported.known else ""
    print(f"Imported {imported.new:,} results into {plain(database.description)}{already}.")
    return 0


def _list(args: argparse.Namespace) -> int:
    with open_store(args) as store:
        found = listed(store.database, _given(args), _MOST_LISTED)
    if args.format == "json":
        print_json(list(map(_as_json, found)))
    elif found:
        print("\n".join(table([_HEADINGS, *map(_row, found)], "<<<<<>>>>><")))
    else:
        print(
            "No evaluation matches." if _given(args) else "No evaluations. Add some: loopwatch evaluations import FILE"
        )
    return 0


def _as_json(each: Listed) -> dict[str, object]:
    return asdict(each) | {"policy": each.policy or None, "latest": periods.rfc3339(each.latest)}


def _row(each: Listed) -> tuple[str, ...]:
    return (
        *(plain(getattr(each, label), 40) or "-" for label in _LABELS),
        *(f"{count:,}" if count else "-" for count in (each.results, each.cases, each.runs)),
        "-" if each.mean is None else f"{each.mean:.3f}",
        "-" if each.spread is None else f"{each.spread:.1f}",
        periods.local(each.latest, with_seconds=False),
    )
