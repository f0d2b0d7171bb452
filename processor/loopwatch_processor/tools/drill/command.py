"""The course of `loopwatch drill`."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

from loopwatch_core.config import Settings
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.errors import UsageError
from loopwatch_core.shared.drill import Fault
from loopwatch_processor.common.terminal import plain
from loopwatch_processor.tools.drill import alerts, program
from loopwatch_processor.tools.drill.results import DrillResult
from loopwatch_processor.tools.launcher import stopping_on_termination


class DrillRequest(NamedTuple):
    command: Sequence[str]  # empty for the built-in agent
    faults: Sequence[Fault]
    timeout: float
    sources: Sequence[alerts.AlertSource]
    alert_timeout: float
    config: str | None


def carry_out(request: DrillRequest, settings: Settings) -> list[DrillResult]:
    """Each fault has a run of its own, so that one cannot hide another."""
    if request.sources and not settings.endpoint:
        raise UsageError("No alert can fire unless the spans reach your processor. Add --endpoint HOST:PORT.")
    if settings.endpoint:
        from loopwatch_processor.tools.drill import endpoint  # gRPC

        endpoint.check(settings)
    for source in request.sources:
        source.firing()
    with stopping_on_termination():
        results = [_run(request, fault, settings.rules) for fault in request.faults]
    if settings.endpoint:

        def send() -> None:
            endpoint.send(settings, [each for result in results for each in result.requests])
            _say("the processor has taken the spans")

        if request.sources:
            alerts.send_and_await(results, request.sources, send, request.alert_timeout, _say)
        else:
            send()
    return results


def has_passed(results: Sequence[DrillResult], requirement: str, were_chosen: bool) -> bool:
    """An agent need not have a place for each of the default faults."""
    excused = (not were_chosen and not each.calls and each.ending.state == "finished" for each in results)
    checked = [result for result, is_excused in zip(results, excused, strict=True) if not is_excused]
    return bool(checked) and all(result.meets(requirement) for result in checked)


def _run(request: DrillRequest, fault: Fault, rules: Rules) -> DrillResult:
    _say(f"injecting {fault.name}" + (f" into {fault.target}" if fault.target else ""))
    if not request.command:
        return program.drill(program.BUILT_IN, fault, program.built_in_environment(), request.timeout, Rules())
    return program.drill(request.command, fault, program.users_environment(request.config), request.timeout, rules)


def _say(message: str) -> None:
    print(f"loopwatch drill: {plain(message)}", file=sys.stderr, flush=True)
