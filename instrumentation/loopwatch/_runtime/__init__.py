"""Makes steps and runs of what adapters see. What this file exports is what most adapters need, and none of it raises.

An adapter gives `Patches.trace` a function that calls one of the `begin_*` functions. They return None where there is
nothing to record, as for a second layer around the same call. The shared wrappers then make the operation the
current one while the framework's code runs, tell it what came out, and end it.

Where a framework offers only callbacks, pass `parent=`, keep the operation, and call its `end` yourself.

Each part imports only those below it:

    propagation, evidence/   patch threads and processes; watch handlers, and HTTP and database clients
    inbound, outbound        carry the trace between services, in a header
    patching/                wraps functions, so that a call begins and ends a step
    raw_clients              finds runs and calls in the requests of a provider's client
    breakers/                stops or changes a call, if the settings ask for that
    steps/                   a step under way, which is judged when it ends
    runs/                    follows the ended steps of one run, and makes their spans
    session                  what a process's runs share
    config, conversations, remote, steering
"""

from loopwatch._runtime.breakers.models import ModelSteering
from loopwatch._runtime.breakers.tools import ToolSteering
from loopwatch._runtime.patching.patches import Patches
from loopwatch._runtime.steering import CANNOT, Interrupt, Raise
from loopwatch._runtime.steps.agents import Agent, begin_agent, begin_node
from loopwatch._runtime.steps.calls import Call, begin_call, hand_off
from loopwatch._runtime.steps.guardrails import Guardrail, begin_guardrail
from loopwatch._runtime.steps.models import ModelCall, PromptRecorder, begin_model
from loopwatch._runtime.steps.operation import Operation, StateKey, current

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
    "PromptRecorder",
    "Raise",
    "StateKey",
    "ToolSteering",
    "begin_agent",
    "begin_call",
    "begin_guardrail",
    "begin_model",
    "begin_node",
    "current",
    "hand_off",
]
