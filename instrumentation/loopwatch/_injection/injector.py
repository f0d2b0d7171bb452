"""Injects one fault into every call of one step, as an outage would."""

import threading
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any, Final

from loopwatch._faults import guarded
from loopwatch._injection import symptoms
from loopwatch._injection.bodies import Bodies, body_of
from loopwatch._injection.link import Link
from loopwatch._injection.marking import DrillRouter, mark_the_apps_telemetry
from loopwatch._runtime.patching.patches import Patches
from loopwatch._runtime.signatures import returns_text
from loopwatch._runtime.steering import Args, Instead, Kwargs, Proceed, Steering
from loopwatch._runtime.steps.calls import Call
from loopwatch._runtime.steps.guardrails import begin_guardrail
from loopwatch._runtime.steps.operation import Operation, current
from loopwatch_core.config import Settings
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome.tool_names import FINAL_ANSWERS, asks_a_person, handoff_target
from loopwatch_core.outcome.verdicts import BLOCKED
from loopwatch_core.shared.drill import Injected, Met
from loopwatch_core.vocabulary import ACTIONS

# What a store or a retriever can be made to do without knowing the type of its results.
_WITHOUT_A_BODY: Final = ("tool-exception", "tool-null", "tool-empty", "memory-exception", "memory-silent")
# Lists in the process, where a framework keeps the chat unless it is given a store. They have no outages.
_DEFAULT_HISTORIES: Final = ("ChatMemoryBuffer.", "InMemoryHistoryProvider.")


class Injector:
    """A drill's observer. A call fails in the app's own function if that is known, else at the adapter's hook."""

    def __init__(self, folder: str, settings: Settings) -> None:
        self._link = link = Link(folder)
        self._fault = link.fault()
        self._target = self._fault.target
        self._lock = threading.Lock()
        self._met: set[Met] = set()
        self._struck: set[bytes] = set()  # the span ids of calls under way
        self._bodies = Bodies(self._in_place_of_body)
        self._patches = Patches()
        self.router = DrillRouter(link, settings)
        mark_the_apps_telemetry(self._patches)

    def close(self) -> None:
        self._bodies.restore()
        self._patches.undo()

    @guarded
    def see_start(self, call: Call) -> None:
        step = call.step
        if step.kind in ACTIONS and (met := Met(step.kind, step.name)) not in self._met:
            self._met.add(met)
            self._link.tell(met)
        if self._fits(step) and (body := body_of(call.function)) is not None:
            self._bodies.divert(body)

    @guarded
    def see_end(self, call: Call) -> None:
        if call.step.span_id in self._struck:
            self._struck.discard(call.step.span_id)
            if self._fault.name == "guardrail-block":
                symptoms.follow_notice(call, symptoms.notice(self._fault), self._link.tell)

    @guarded
    def substitute(self, call: Call, wrap: Callable[[str], Instead | None]) -> Instead | None:
        """For a tool that runs elsewhere. `wrap` puts JSON in the framework's envelope, or gives None."""
        text = symptoms.as_envelope_text(self._fault)
        if text is None or not self._fits(call.step) or body_of(call.function) is not None:
            return None
        if (instead := wrap(text)) is None or not self._strike(call):
            return None
        call.returned(text)
        if self._fault.name != "guardrail-block":
            call.flagged()
        call.end()
        return instead

    @guarded
    def steering_for(self, operation: Operation | None) -> Steering | None:
        """For a store or a retriever, whose adapter has no steering of its own."""
        if not isinstance(operation, Call) or operation.step.kind == "tool" or not self._fits(operation.step):
            return None
        is_possible = self._fault.name in _WITHOUT_A_BODY and body_of(operation.function) is None
        return _Failing(partial(self._fail_outright, operation)) if is_possible and self._strike(operation) else None

    def _fits(self, step: Step) -> bool:
        if step.kind not in ACTIONS or (step.kind == "memory_write") != self._fault.is_for_memory:
            return False
        if self._target and step.name != self._target:
            return False
        if self._fault.target:
            return True
        if step.kind == "memory_write":  # with a call's id it is a tool that writes, and no framework
            return bool(step.call_id) or not step.name.startswith(_DEFAULT_HISTORIES)
        is_control = step.name in FINAL_ANSWERS or handoff_target(step.name) is not None or asks_a_person(step.name)
        return step.kind == "tool" and not step.inner and not is_control

    def _strike(self, call: Call) -> bool:
        """Whether the call is to fail. The first one that does settles the target."""
        step = call.step
        with self._lock:
            if not self._fits(step) or not self._link.is_live():
                return False
            is_new, self._target = step.span_id not in self._struck, step.name
            self._struck.add(step.span_id)
        if is_new:
            self._link.tell(Injected(step.span_id, step.name))
            if self._fault.name == "guardrail-block":
                self._block(call)
        return True

    def _block(self, call: Call) -> None:
        call.fixed_verdict = BLOCKED
        if (guardrail := begin_guardrail(self._fault.rule, None, parent=call)) is not None:
            guardrail.blocked(self._fault.rule)
            guardrail.end()

    @guarded
    def _in_place_of_body(self, body: FunctionType) -> Callable[[], Any] | None:
        """Other tools may share the function, and the app may call it for itself."""
        call = current()
        while call is not None and not (isinstance(call, Call) and body_of(call.function) is body):
            call = call.parent
        if call is None or call.ended or not self._strike(call):
            return None
        if call.gives_pair:
            return lambda: (symptoms.show(self._fault, gives_text=True), None)
        return partial(symptoms.show, self._fault, returns_text(body))

    def _fail_outright(self, call: Call) -> object:
        try:
            if self._fault.name == "memory-silent":
                call.stored(1, 0)
                return None
            call.returned(result := symptoms.show(self._fault, gives_text=False))
            return result
        except Exception as error:
            call.raised(error)
            raise
        finally:
            call.end()


class _Failing(Steering):
    def __init__(self, fail: Callable[[], Any]) -> None:
        self._fail = fail

    def before(self, operation: Any, args: Args, kwargs: Kwargs) -> Instead | Proceed:
        return Instead(self._fail)
