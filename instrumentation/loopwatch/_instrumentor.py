"""The entry point for `opentelemetry-instrument`."""

import loopwatch


class LoopwatchInstrumentor:
    """Has the methods of `BaseInstrumentor` that the loader calls, so that its package need not be installed."""

    def instrumentation_dependencies(self) -> tuple[str, ...]:
        return ()

    def instrument(self, **_options: object) -> None:
        loopwatch.instrument()

    def uninstrument(self, **_options: object) -> None:
        loopwatch.uninstrument()
