"""Tries the addresses that the agent would use, for `loopwatch doctor`."""

import os
from typing import Any

from msgspec.structs import replace

from loopwatch._export.backlog import SendError
from loopwatch._export.channel import Endpoint
from loopwatch._export.destination import RUN_VARIABLE, choose, parse_address
from loopwatch._export.direct import ProcessorSender
from loopwatch_core.config import Settings


def check_control(settings: Settings) -> dict[str, Any] | None:
    """None where breakers, policies and lessons come from the spans' own endpoint."""
    if not settings.control_endpoint:
        return None
    return check_destination(replace(settings, endpoint=settings.control_endpoint))


def check_destination(settings: Settings) -> dict[str, Any]:
    try:
        address = parse_address(settings.endpoint) if settings.endpoint else None
    except ValueError:  # its message could quote a password
        return {"description": "the endpoint", "state": "invalid"}
    destination = choose(address, False, {**os.environ, RUN_VARIABLE: ""})
    report = {"description": destination.description, "is_default": address is None}
    if destination.address is None:
        return report | {"state": "nowhere" if destination.route == "nowhere" else "unchecked"}
    sender = ProcessorSender(Endpoint.of(destination.address, settings))
    try:
        sender.open()
        sender.send([])
    except SendError as error:
        return report | {"state": "silent" if error.cause == "silent" else "refuses", "detail": str(error)}
    finally:
        sender.close()
    return report | {"state": "answers"}
