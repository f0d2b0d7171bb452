"""`loopwatch breakers`."""

import argparse
import os
import time
from typing import Final

from loopwatch_core.config import seconds
from loopwatch_core.errors import UsageError
from loopwatch_core.text.excerpts import encodable
from loopwatch_processor.cli.options import (
    add_actions,
    add_command,
    add_config_flag,
    add_format_flag,
    add_signature_flags,
    load_settings,
    print_json,
    signer,
)
from loopwatch_proto import control_pb2 as pb

_CHANGES: Final = {
    "open": "block a tool for a while, however its calls go",
    "reset": "close a breaker from any state, and forget its failures",
    "disable": "let every call of a tool through, however they go",
}
_MOST_HISTORY: Final = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = f"{parser.description} It asks a running processor."
    actions = add_actions(parser)

    about = "show each breaker's state, and the latest changes"
    listing = add_command(actions, "list", about)
    listing.add_argument("tool", nargs="?", default="", metavar="TOOL", help="only this tool")
    listing.add_argument("--history", type=int, default=10, metavar="N", help="changes to show (default: 10)")
    _add_shared_flags(listing, "only this {}")
    listing.set_defaults(handler=_list)

    for action, about in _CHANGES.items():
        change = add_command(actions, action, about)
        change.add_argument("tool", metavar="TOOL", help="its name, as in the spans")
        add_signature_flags(change, needs_reason=True)
        if action == "open":
            change.add_argument("--for", dest="lasting", required=True, metavar="TIME", help="how long, such as 10m")
        elif action == "disable":
            change.add_argument("--for", dest="lasting", metavar="TIME", help="how long (default: until a reset)")
        if action != "reset":
            change.add_argument("--anyway", action="store_true", help="also if no call of the tool has been seen")
        _add_shared_flags(change, "the tool's {}, if more than one fits")
        change.set_defaults(handler=_change, lasting=None, anyway=False)


def _add_shared_flags(parser: argparse.ArgumentParser, wording: str) -> None:
    add = parser.add_argument
    add("--service", default="", metavar="NAME", help=wording.format("service"))
    add("--environment", default="", metavar="NAME", help=wording.format("environment"))
    add("--key", default="", metavar="VALUE", help="only this value of the tool's breaker_key argument")
    add(
        "--endpoint",
        dest="control_endpoint",
        metavar="HOST:PORT",
        help="the processor's gRPC address (default: the setting control_endpoint or endpoint, or localhost:4317)",
    )
    add_format_flag(parser)
    add_config_flag(parser)


def _list(args: argparse.Namespace) -> int:
    if not 0 <= args.history <= _MOST_HISTORY:
        raise UsageError(f"--history takes a number from 0 to {_MOST_HISTORY}.")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # we report its errors ourselves, in plainer words
    from loopwatch_processor.fleet.control import client, render  # gRPC reads that variable as it loads

    request = pb.ListRequest(matching=_name(args), history=args.history)
    with client.connect(load_settings(args)) as (stub, metadata):
        listing = stub.list(request, timeout=client.TIMEOUT, metadata=metadata)
    if args.format == "json":
        print_json(render.listing_json(listing))
    else:
        print(*render.listing_lines(listing, request.matching != pb.BreakerId(), time.time()), sep="\n")
    return 0


def _change(args: argparse.Namespace) -> int:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    from loopwatch_processor.fleet.control import client, render  # gRPC reads that variable as it loads

    who, why = encodable(signer(args.by)), encodable(args.reason)
    request = pb.ChangeRequest(id=_name(args), who=who, why=why, expires_in=_expiry(args.lasting), anyway=args.anyway)
    with client.connect(load_settings(args)) as (stub, metadata):
        call = {"open": stub.force_open, "reset": stub.reset, "disable": stub.disable}[args.action]
        changed = call(request, timeout=client.TIMEOUT, metadata=metadata).breakers
    if args.format == "json":
        print_json(render.breakers_json(changed))
    else:
        print(*(line for breaker in changed for line in render.change_lines(breaker)), sep="\n")
    return 0


def _name(args: argparse.Namespace) -> pb.BreakerId:
    return pb.BreakerId(**{part: encodable(getattr(args, part)) for part in ("service", "environment", "tool", "key")})


def _expiry(lasting: str | None) -> float:
    if lasting is None:
        return 0.0
    try:
        expiry = seconds(lasting)
    except ValueError as error:
        raise UsageError(f"--for: {error}.") from error
    if not expiry:
        raise UsageError("--for must be more than 0.")
    return expiry
