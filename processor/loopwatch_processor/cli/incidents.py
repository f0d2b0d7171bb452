"""`loopwatch incidents`."""

import argparse
import time

from loopwatch_processor.cli.options import (
    add_actions,
    add_filters,
    add_limit_flag,
    add_signature_flags,
    add_store_action,
    add_store_flags,
    duration,
    open_store,
    print_json,
    signer,
)
from loopwatch_processor.common import periods
from loopwatch_processor.common.terminal import say
from loopwatch_processor.incidents.model import STATES, Incident
from loopwatch_processor.incidents.operations import IncidentOperations
from loopwatch_processor.incidents.render import details, incidents_table, json_incident
from loopwatch_processor.incidents.repository import Incidents


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_store_flags(parser)
    _add_list_flags(parser)
    parser.set_defaults(handler=_list)
    actions = add_actions(parser, required=False)

    add_store_action(actions, "list", "list them, the most urgent first (the default)", _list, _add_list_flags)
    add_store_action(actions, "show", "show one, with its evidence and its history", _show, _add_id)
    for name, about in (
        ("acknowledge", "say that somebody is on it"),
        ("mute", "stop its alerts and notifications for a time"),
        ("unmute", "end a mute early"),
        ("accept", "end it, and take the change as the new normal"),
    ):
        action = add_store_action(actions, name, about, _operate, _add_id)
        add_signature_flags(action)
        if name == "mute":
            action.add_argument("--for", dest="seconds", type=duration, required=True, metavar="TIME", help="as in 2h")


def _add_id(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="an incident's id, or its first 4 or more digits")


def _add_list_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--state", choices=STATES, help="only those in this state")
    add("--tool", metavar="NAME", help="only this tool, or any other step")
    add_filters(parser, "service", "environment")
    add("--since", metavar="TIME", help="leave out those that ended before this, such as 2h (ago)")
    add("--until", metavar="TIME", help="only those that began before this")
    add_limit_flag(parser)


def _list(args: argparse.Namespace) -> int:
    since, until = periods.between(args.since, args.until, time.time_ns(), "--")
    names = {"service": args.only_service, "environment": args.only_environment, "step": args.tool}
    with open_store(args) as store:
        found = Incidents(store.database).find(args.state, since=since, until=until, limit=args.limit + 1, **names)
        has_runs = store.extent() is not None
    if args.format == "json":
        print_json([json_incident(each) for each in found[: args.limit]])
    elif found:
        print(*incidents_table(found[: args.limit]), sep="\n")
    elif not has_runs:
        print("No incidents: the store has seen no run yet.")
    else:
        print("No incidents match." if any((args.state, since, until, *names.values())) else "No incidents.")
    if len(found) > args.limit:
        say("there are more; raise --limit")
    return 0


def _show(args: argparse.Namespace) -> int:
    with open_store(args) as store:
        return _print(Incidents(store.database).get(args.id), args)


def _operate(args: argparse.Namespace) -> int:
    signature = signer(args.by), args.reason
    with open_store(args) as store:
        operations = IncidentOperations(store.database)
        if args.action == "mute":
            return _print(operations.mute(args.id, args.seconds, *signature), args)
        return _print(getattr(operations, args.action)(args.id, *signature), args)


def _print(incident: Incident, args: argparse.Namespace) -> int:
    if args.format == "json":
        print_json(json_incident(incident))
    else:
        print(*details(incident), sep="\n")
    return 0
