"""Ends the operations of generators that are still open when the program exits, so that their spans are sent."""

import atexit
from weakref import WeakKeyDictionary

from loopwatch._faults import guarded
from loopwatch._runtime.steps.operation import Operation

_started: WeakKeyDictionary[Operation, None] = WeakKeyDictionary()  # in order
_outlet_id = 0


@guarded
def note(operation: Operation) -> None:
    global _outlet_id
    _started[operation] = None
    if id(operation.run.outlet) != _outlet_id:
        _outlet_id = id(operation.run.outlet)
        # The latest handler runs first, and this one has to run before the provider's own shutdown.
        atexit.unregister(_end_all)
        atexit.register(_end_all)


@guarded
def _end_all() -> None:
    for operation in reversed(list(_started)):
        if not operation.ended and operation.run.is_open:
            operation.paused()
            operation.end()
