"""What happens below a step while it is open: its attempts on dependencies, and the exceptions that it catches."""

from collections.abc import Callable
from contextvars import ContextVar
from time import time_ns
from typing import Final

from loopwatch._runtime.steps.errors import attempt_of, bug_behind, chain_of, classes_of, lost_a_write, message_of
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome import ResultSummary, attempts
from loopwatch_core.outcome.attempts import Attempt
from loopwatch_core.outcome.dependencies import Caught, Evidence

_MAX_ATTEMPTS: Final = 64

# An exception is known again by this. Keeping the exception itself would keep its frames alive.
_Mark = tuple[int, type]


class OpenSteps:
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


watch: Final = OpenSteps()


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

    def see_caught(self, error: BaseException, place: str, is_broad: bool) -> Attempt | None:
        """Notes an exception that reached a handler, and gives the failure that it stands for.

        `is_broad` says that the handler takes any exception, so that its author may not have expected this one.
        """
        classes = classes_of(error)
        self.caught = Caught(classes[0], place, message_of(error))
        steers = attempts.family_of(classes) == "steers"
        stands_alone = steers and error.__cause__ is None and error.__context__ is None and not self._known
        attempt = None if stands_alone else self._attempt_behind(error)  # the common case, in a loop
        if attempt is None and isinstance(error, FileNotFoundError) and lost_a_write(error):
            self.add(attempt := Attempt("failed", "exception", classes[0]))
        elif attempt is None and is_broad and (id(error), type(error)) not in self._known:
            attempt = bug_behind(error, bool(self.attempts))
            if attempt is not None:
                self.add(attempt)
        if attempt is None:
            self.is_doubtful |= is_broad or not steers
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
        for each in chain_of(error):
            known = self._known.get((id(each), type(each)), False)
            # A new exception often gets the address of the one before, so what only a handler saw is taken anew.
            if known is None or (isinstance(known, Attempt) and known.target):
                return known
        for each in chain_of(error):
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
