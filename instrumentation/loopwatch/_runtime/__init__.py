"""Makes steps and runs of what adapters see. What this file exports is what most adapters need, and none of it raises.

An adapter gives `Patches.trace` a function that calls one of the `begin_*` functions. They return None where there is
nothing to record, as for a second layer around the same call. The shared wrappers then make the operation the
current one while the framework's code runs, tell it what came out, and end it.

Where a framework offers only callbacks, pass `parent=`, keep the operation, and call its `end` yourself.

    session, config    what a process's runs share, and its settings
    context            which step the running code is in
    patching/          wraps functions, so that a call begins and ends a step
    steps/             a step under way, which is judged when it ends
    runs/              follows the ended steps of one run, and makes their spans
    breakers/          stops or changes a call, if the settings ask for that
    loops/             finds runs and calls in the requests of a plain client
    carrying/          takes the context into other threads and processes
"""

from loopwatch._runtime.breakers.models import ModelSteering
from loopwatch._runtime.breakers.steering import CANNOT, Interrupt, Raise
from loopwatch._runtime.breakers.tools import ToolSteering
from loopwatch._runtime.context import current
from loopwatch._runtime.patching.patches import Patches
from loopwatch._runtime.steps.agents import Agent, begin_agent, begin_node
from loopwatch._runtime.steps.calls import Call, begin_call, hand_off
from loopwatch._runtime.steps.guardrails import Guardrail, begin_guardrail
from loopwatch._runtime.steps.models import ModelCall, PromptBuilder, begin_model
from loopwatch._runtime.steps.operation import Operation

__all__ = [
    "CANNOT",
    "Agent",
    "Call",
    "Guardrail",
    "Interrupt",
    "ModelCall",
    "ModelSteering",
    "Operation",
    "Patches",
    "PromptBuilder",
    "Raise",
    "ToolSteering",
    "begin_agent",
    "begin_call",
    "begin_guardrail",
    "begin_model",
    "begin_node",
    "current",
    "hand_off",
]
