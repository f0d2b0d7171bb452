"""The manual API, for code with no framework. `loopwatch` imports it at first use."""
# ruff: noqa: F401

from loopwatch._manual.learned import lessons
from loopwatch._manual.policies import policy
from loopwatch._manual.propagation import carrier, continued, trace_id
from loopwatch._manual.records import decision, feedback, reflection
from loopwatch._manual.signals import Notice, inbox, on_ask, pinned, signal
from loopwatch._manual.steps import Scope, Step, agent, guardrail, memory_write, step, tool
from loopwatch._runtime.breakers.enforcement import RunEnded
from loopwatch_core.checks.reflections import TEMPLATE as REFLECTION_TEMPLATE
