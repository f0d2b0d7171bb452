"""Feedback-loop instrumentation for agent frameworks. The names in `__all__` are public, and nothing else is.

PYTEST_DONT_REWRITE: pytest would warn that this package was imported before loopwatch's plug-in for it.
"""

from loopwatch._lifecycle import flush, instrument, uninstrument

__all__ = [
    "REFLECTION_TEMPLATE",
    "Notice",
    "RunEnded",
    "Scope",
    "Step",
    "agent",
    "carrier",
    "continued",
    "decision",
    "feedback",
    "flush",
    "guardrail",
    "inbox",
    "instrument",
    "lessons",
    "memory_write",
    "on_ask",
    "pinned",
    "policy",
    "reflection",
    "signal",
    "step",
    "tool",
    "trace_id",
    "uninstrument",
]

TYPE_CHECKING = False  # every child of an instrumented program imports this file, so the manual API waits for its use
if TYPE_CHECKING:
    from loopwatch._manual.learned import lessons
    from loopwatch._manual.policies import policy
    from loopwatch._manual.propagation import carrier, continued, trace_id
    from loopwatch._manual.records import decision, feedback, reflection
    from loopwatch._manual.signals import Notice, inbox, on_ask, pinned, signal
    from loopwatch._manual.steps import Scope, Step, agent, guardrail, memory_write, step, tool
    from loopwatch._runtime.breakers.enforcement import RunEnded
    from loopwatch_core.checks.reflections import TEMPLATE as REFLECTION_TEMPLATE
else:
    del TYPE_CHECKING

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'loopwatch' has no attribute {name!r}")
        from loopwatch._forks import without_forks

        with without_forks():
            from loopwatch import _manual

        value = globals()[name] = getattr(_manual, name)
        return value

    def __dir__():
        return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})
