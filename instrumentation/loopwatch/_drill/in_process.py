"""A drill of code that runs in the drill's own process."""

from collections.abc import Iterator
from contextlib import contextmanager

from loopwatch import _lifecycle
from loopwatch._injection.injector import Injector
from loopwatch._runtime import session


@contextmanager
def drilled(folder: str) -> Iterator[None]:
    """Afterwards the process is instrumented, or not, as it was before."""
    was_instrumented = _lifecycle.is_instrumented()
    _lifecycle.instrument()
    try:
        with session.set_aside(lambda settings: [Injector(folder, settings)]):
            yield
    finally:
        if not was_instrumented:
            _lifecycle.uninstrument()
