"""Asks the breakers about each step that begins, and writes their answer into its span. It stops nothing itself."""

from collections.abc import Collection, Mapping

from loopwatch._control import FleetView, Open
from loopwatch._faults import guarded
from loopwatch._runtime.steering import Stop
from loopwatch._runtime.steps.operation import Operation
from loopwatch_core import attributes as names
from loopwatch_core.breakers.fleet.policy import as_key
from loopwatch_core.breakers.messages import DO_WITHOUT
from loopwatch_core.text import literals


@guarded
def note_key(call: Operation, arguments: object) -> None:
    """Each value of a tool's `breaker_key` argument has breakers of its own."""
    if name := call.run.rules.for_tool(call.step.name).breaker_key:
        fields = literals.parse(arguments) if isinstance(arguments, str) else arguments
        value = fields.get(name) if isinstance(fields, Mapping) else getattr(fields, name, None)
        if value is not None and not _is_container(value) and (key := as_key(value)):
            call.span.attributes[names.BREAKER_KEY] = call.step.breaker_key = key


def _is_container(value: object) -> bool:
    """It is no id, and writing it out could take any time."""
    return isinstance(value, Collection) and not isinstance(value, str)


@guarded
def check_fleet(call: Operation, fleet: FleetView) -> None:
    step = call.step
    if call.stop is not None and call.stop.is_enforced:
        return  # a call that will not run must not use up a probe
    answer = fleet.check(step.name, step.breaker_key, call.run.writer.resource)
    if isinstance(answer, Open):
        why = "an operator has switched it off" if answer.forced else "it is down, as other runs have found"
        obeys = answer.forced and call.run.session.settings.obey_forced_open
        is_enforced = bool(obeys or call.run.rules.for_tool(step.name).block)
        if is_enforced or call.stop is None:
            meet(call, Stop("fleet", why, DO_WITHOUT.format(step.name), is_enforced))
    elif answer is not None:
        call.span.attributes[names.BREAKER_PROBE] = answer.lease


@guarded
def check_run(operation: Operation) -> None:
    run = operation.run
    with run.lock:
        trip = run.breakers.meets(operation.step, run.rules)
    if trip is not None:
        is_enforced = trip.is_enforced(run.rules) if trip.ends_run else run.rules.for_tool(operation.step.name).block
        meet(operation, Stop("run", trip.why, trip.next_step, bool(is_enforced), trip.ends_run))


def meet(operation: Operation, stop: Stop) -> None:
    operation.stop = stop
    operation.span.attributes.update({names.BREAKER_LEVEL: stop.level, names.BREAKER_MODE: "observe"})


def waive(operation: Operation) -> None:
    """A person decides, so the breaker has saved no call."""
    for name in (names.BREAKER_LEVEL, names.BREAKER_MODE):
        operation.span.attributes.pop(name, None)
