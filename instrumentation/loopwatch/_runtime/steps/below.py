"""What happens below a step while it is open: its attempts on dependencies, and the exceptions that it catches."""

import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import lru_cache
from time import time_ns
from typing import Any, Final

from loopwatch._faults import log
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome import ResultSummary, attempts
from loopwatch_core.outcome.attempts import Attempt
from loopwatch_core.outcome.dependencies import Caught, Evidence
from loopwatch_core.outcome.summary import EVIDENCE_LENGTH

_MAX_ATTEMPTS: Final = 64
_MAX_CHAIN: Final = 8
_WAITING: Final = ("queues.py", "locks.py")  # of asyncio

# An exception is known again by this. Keeping the exception itself would keep its frames alive.
_Mark = tuple[int, type]


class Watch:
    """The state that all steps share. What costs the host something sleeps until a step needs it."""

    def __init__(self) -> None:
        self.open: set[int] = set()  # the ids of the steps that take evidence
        self.sleepers: list[Callable[[], None]] = []  # each is called once, when the next step opens
        # Set where handlers can be watched. It takes a tool's function, and says whether all of its code is.
        self.cover: Callable[[object], bool] | None = None
        self.blinks = 0  # how often a handler has been put to rest

    def opened(self, step: object) -> None:
        self.open.add(id(step))
        if self.sleepers:
            self.wake()

    def wake(self) -> None:
        sleepers, self.sleepers = self.sleepers, []
        for wake in sleepers:
            wake()


watch: Final = Watch()


class Below:
    """The evidence of one step. Several threads may add to it."""

    __slots__ = ("_known", "attempts", "caught", "is_doubtful", "retries", "routine")

    def __init__(self) -> None:
        self.attempts: list[Attempt] = []
        self.caught: Caught | None = None
        self.is_doubtful = False  # something was caught that is not known to be harmless
        self.retries: dict[object, Attempt] = {}  # by the `try` whose next run is a retry of it
        self.routine: set[str] = set()  # statements that have worked since the last failure, and need no second note
        self._known: dict[_Mark, Attempt | None] = {}

    def add(self, attempt: Attempt) -> None:
        attempt.end = time_ns()
        attempt.start = attempt.start or attempt.end
        if attempt.is_failure:
            self.routine.clear()
        if len(self.attempts) >= _MAX_ATTEMPTS:
            latest = {(each.ending, each.target, each.verb): each for each in self.attempts}
            self.attempts = sorted(latest.values(), key=lambda each: each.end)[-_MAX_ATTEMPTS // 2 :]
        self.attempts.append(attempt)

    def add_error(self, error: BaseException, attempt: Attempt | None) -> None:
        """With no attempt, the exception is another step's business, and no evidence against this one."""
        if len(self._known) >= _MAX_ATTEMPTS:
            self._known.clear()
        self._known[id(error), type(error)] = attempt
        if attempt is not None:
            self.add(attempt)

    def knows(self, error: BaseException) -> bool:
        return any((id(each), type(each)) in self._known for each in _chain_of(error))

    def see_caught(self, error: BaseException, place: str, is_broad: bool) -> Attempt | None:
        """Notes an exception that reached a handler, and gives the failure that it stands for.

        `is_broad` says that the handler takes any exception, so that its author may not have expected this one.
        """
        classes = _classes_of(type(error))
        self.caught = Caught(classes[0], place, _message_of(error))
        attempt = self._attempt_behind(error)
        if attempt is None:
            self.is_doubtful |= is_broad or attempts.family_of(classes) != "steers"
        elif attempt.is_failure:
            attempt.place, attempt.is_caught = place, True
            return attempt
        return None

    def see_retry(self, block: object) -> None:
        """A `try` runs again. If no client shows how that goes, it has worked unless it fails again."""
        if (failure := self.retries.pop(block, None)) is not None:
            self.attempts = [each for each in self.attempts if each is not failure]
            self._known = {mark: each for mark, each in self._known.items() if each is not failure}

    def evidence(self, step: Step, result: ResultSummary | None) -> Evidence:
        arguments = step.arguments.excerpt if step.arguments is not None else ""
        is_whole = step.arguments is not None and step.arguments.is_whole
        return Evidence(step.kind, step.name, result, arguments, list(self.attempts), self.caught, is_whole)

    def _attempt_behind(self, error: BaseException) -> Attempt | None:
        for each in _chain_of(error):
            known = self._known.get((id(each), type(each)), False)
            # A new exception often gets the address of the one before, so what only a handler saw is taken anew.
            if known is None or (isinstance(known, Attempt) and known.target):
                return known
        for each in _chain_of(error):
            if (attempt := attempt_of(each)) is not None:
                # `raise_for_status()` tells of a reply that the client has shown already.
                replies = (other for other in reversed(self.attempts) if other.is_http and other.code == attempt.code)
                if attempt.code.isdecimal() and (reply := next(replies, None)) is not None:
                    return reply
                same = self._known.get((id(each), type(each)))
                self.attempts = [other for other in self.attempts if other is not same]
                self.add_error(each, attempt)
                return attempt
        return None


# Takes the evidence in the current step's place, for a write that becomes a step only if it fails.
diverted: ContextVar[Below | None] = ContextVar("loopwatch.below", default=None)


def attempt_of(error: BaseException, from_client: bool = False) -> Attempt | None:
    """The attempt that an exception ends, or None if it is no dependency's."""
    classes = _classes_of(type(error))
    family = attempts.family_of(classes)
    if not isinstance(error, Exception) or family == "steers" or (family == "timeout" and _only_waited(error)):
        return None
    if "RpcError" in classes and (code := getattr(getattr(error, "code", lambda: None)(), "name", None)):
        return attempts.of_rpc_code(code)
    attempt = attempts.of_error(classes, _message_of(error), _status_of(error), from_client=from_client)
    if attempt is not None and attempt.ending == "undecodable":
        text = getattr(error, "doc", None) or getattr(error, "object", None)
        is_known = isinstance(text, (str, bytes)) or hasattr(error, "doc")
        start = text[:EVIDENCE_LENGTH] if isinstance(text, (str, bytes)) else ""
        attempt.text = (start.decode("latin-1") if isinstance(start, bytes) else start) if is_known else "?"
    return attempt


@lru_cache(maxsize=512)
def _classes_of(kind: type) -> tuple[str, ...]:
    return tuple(base.__name__[:80] for base in kind.__mro__)


def _message_of(error: BaseException) -> str:
    try:
        return str(error)[:EVIDENCE_LENGTH].strip()
    except Exception as problem:  # that runs the app's code
        log.debug("loopwatch: an exception has no message: %s", type(problem).__name__)
        return ""


def _status_of(error: BaseException) -> int | None:
    """From the exception's own fields alone, since a property may warn or do work."""
    fields: dict[str, Any] = vars(error)
    reply = fields.get("response", fields.get("_response"))
    if isinstance(reply, dict):  # as botocore has it
        return _as_status(reply.get("ResponseMetadata", {}).get("HTTPStatusCode"))
    found = [fields.get("status_code"), fields.get("status"), getattr(reply, "status_code", None)]
    if "hdrs" in fields:  # urllib's
        found.append(fields.get("code"))
    return next(filter(None, map(_as_status, found)), None)


def _as_status(value: object) -> int | None:
    return value if isinstance(value, int) and 400 <= value <= 599 else None


def _only_waited(error: BaseException) -> bool:
    """Whether a timeout ended a wait for one of asyncio's queues or events, which is how such a wait is polled."""
    cause = error.__cause__
    trace = cause.__traceback__ if cause is not None else None
    while trace is not None and trace.tb_next is not None:
        trace = trace.tb_next
    return trace is not None and trace.tb_frame.f_code.co_filename.endswith(_WAITING)


def _chain_of(error: BaseException) -> Iterator[BaseException]:
    """The exception, those in it if it is a group, and those that it was raised for."""
    chain = [error]
    for each in chain:
        yield each
        if len(chain) >= _MAX_CHAIN:
            continue
        if sys.version_info >= (3, 11) and isinstance(each, BaseExceptionGroup):  # noqa: F821
            chain += each.exceptions[:_MAX_CHAIN]
        elif each.__cause__ is not None:
            chain.append(each.__cause__)
        elif each.__context__ is not None and _was_raised_for(each, each.__context__):
            chain.append(each.__context__)


def _was_raised_for(error: BaseException, context: BaseException) -> bool:
    """A handler far above, which called the step as a fallback, also lends its exception as the context."""
    catcher, trace = context.__traceback__, error.__traceback__
    while trace is not None and trace.tb_next is not None:
        trace = trace.tb_next
    return catcher is not None and trace is not None and trace.tb_frame is catcher.tb_frame
