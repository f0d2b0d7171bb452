"""`loopwatch policy`."""

import argparse
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from loopwatch_core.config import Settings
from loopwatch_core.config.values import share
from loopwatch_core.shared.policies import label
from loopwatch_processor.cli.options import (
    Commands,
    add_actions,
    add_command,
    add_filters,
    add_limit_flag,
    add_signature_flags,
    add_store_flags,
    duration,
    load_settings,
    print_json,
    signer,
)
from loopwatch_processor.common.terminal import plain
from loopwatch_processor.learning.policies import render
from loopwatch_processor.learning.policies.canaries import standings
from loopwatch_processor.learning.policies.model import PolicyChange
from loopwatch_processor.learning.policies.operations import (
    PolicyOperations,
    Reference,
    find_answered,
    value_of_file,
    value_of_text,
)
from loopwatch_processor.store.store import Store

_Action = Callable[[argparse.Namespace, PolicyOperations, Settings], None]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = add_actions(parser)

    add = _action(actions, "add", "store a new version; no agent gets it yet", _add, "NAME", is_change=True)
    value = add.add_mutually_exclusive_group(required=True)
    value.add_argument("--file", metavar="FILE", help="holds the value; - is standard input")
    value.add_argument("--value", metavar="TEXT", help="the value itself")
    add.add_argument("--is-json", action="store_true", help="check that it is JSON, as a file named *.json always is")
    add.add_argument("--answers", metavar="ID", help="the proposal or the trace that it answers, for the loop latency")

    about = "give a version to a share of conversations; it rolls back by itself if it is worse"
    canary = _action(actions, "canary", about, _canary, "NAME@VERSION", is_change=True)
    canary.add_argument("--share", type=_share, metavar="PERCENT", help="of conversations (default: 20%%)")
    canary.add_argument("--for", dest="lasting", type=duration, metavar="TIME", help="how long (default: 24h)")

    about = "give a version that has passed a gate to all conversations"
    promote = _action(actions, "promote", about, _promote, "NAME@VERSION", is_change=True)
    promote.add_argument("--override", action="store_true", help="promote it without one; this is recorded")

    about = "stop the canary, or else return to the version before"
    _action(actions, "rollback", about, _rollback, "NAME[@VERSION]", is_change=True)
    history = _action(actions, "history", "list the changes, newest first", _history, "NAME", is_optional=True)
    add_limit_flag(history)
    _action(actions, "list", "show the versions in force, and how canaries are doing", _list, "NAME", is_optional=True)
    _action(actions, "show", "print a version's value, by default the newest's", _show, "NAME[@VERSION]")


def _action(
    actions: Commands,
    verb: str,
    about: str,
    act: _Action,
    form: str,
    is_change: bool = False,
    is_optional: bool = False,
) -> argparse.ArgumentParser:
    parser = add_command(actions, verb, about)
    add = parser.add_argument
    add("reference", metavar=form, nargs="?" if is_optional else None, help="as in loopwatch.policy(NAME, ...)")
    if is_change:
        add_signature_flags(parser, needs_reason=True)
    add_filters(parser, "service", "environment", about="the agent's {}, if more than one fits")
    add_store_flags(parser)
    parser.set_defaults(handler=partial(_run, act))
    return parser


def _run(act: _Action, args: argparse.Namespace) -> int:
    settings = load_settings(args)
    with Store.open(settings) as store:
        act(args, PolicyOperations(store.database), settings)
    return 0


def _add(args: argparse.Namespace, operations: PolicyOperations, _settings: Settings) -> None:
    value = value_of_text(args.value, args.is_json) if args.file is None else value_of_file(args.file, args.is_json)
    answered = None if args.answers is None else find_answered(operations.records.database, args.answers)
    version = operations.add(_reference(args), value, signer(args.by), args.reason, answered)
    name, place = label(version.name, version.number), plain(f"{version.service} ({version.environment})")
    if args.format == "json":
        print_json(render.version_json(version))
    else:
        print(f"Added {name} for {place}. No agent gets it before a canary or a promotion.")
    if (version.service, version.environment) not in operations.records.places_seen():
        print(f"The store holds no run of {place}; check --service and --environment.", file=sys.stderr)


def _canary(args: argparse.Namespace, operations: PolicyOperations, settings: Settings) -> None:
    share = settings.canary_share if args.share is None else args.share
    lasting = settings.canary_time if args.lasting is None else args.lasting
    _report(args, operations, operations.canary(_reference(args), share, lasting, signer(args.by), args.reason))


def _promote(args: argparse.Namespace, operations: PolicyOperations, _settings: Settings) -> None:
    _report(args, operations, operations.promote(_reference(args), signer(args.by), args.reason, args.override))


def _rollback(args: argparse.Namespace, operations: PolicyOperations, _settings: Settings) -> None:
    _report(args, operations, operations.rollback(_reference(args), signer(args.by), args.reason))


def _report(args: argparse.Namespace, operations: PolicyOperations, changes: Sequence[PolicyChange]) -> None:
    if args.format == "json":
        print_json(list(map(render.change_json, changes)))
        return
    for change in changes:
        action = "promoted by override" if change.action == "overridden" else change.action.replace("_", " ")
        print(f"{label(change.target.name, change.number)}: {action}.")
    print(render.state_line(operations.state(changes[0].target)))


def _history(args: argparse.Namespace, operations: PolicyOperations, _settings: Settings) -> None:
    changes = operations.records.history(args.limit, 0, **_filters(args))
    if args.format == "json":
        print_json(list(map(render.change_json, changes)))
    else:
        print(*render.history_lines(changes), sep="\n")


def _list(args: argparse.Namespace, operations: PolicyOperations, _settings: Settings) -> None:
    wanted = _filters(args)
    found = standings(operations.records, wanted.get("name"), wanted["service"], wanted["environment"])
    if args.format == "json":
        print_json(list(map(render.standing_json, found)))
    else:
        print(*render.standing_lines(found), sep="\n")


def _show(args: argparse.Namespace, operations: PolicyOperations, _settings: Settings) -> None:
    version = operations.version(_reference(args))
    if args.format == "json":
        print_json(render.version_json(version))
    elif sys.stdout.isatty():
        print(*map(plain, version.value.expandtabs().split("\n")), sep="\n")
    else:
        sys.stdout.buffer.write(version.value.encode() + b"\n")  # `add --file` reads it back as it was


def _reference(args: argparse.Namespace) -> Reference:
    return Reference.parse(args.reference, args.only_service, args.only_environment)


def _filters(args: argparse.Namespace) -> dict[str, Any]:
    if args.reference is None:
        return {"service": args.only_service, "environment": args.only_environment}
    return _reference(args)._asdict()


def _share(text: str) -> float:
    try:
        return share(text, bare_percent=True)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
