"""Judges a step by what happened below it: whether a dependency failed, and nothing made up for that.

This ranks below the user's settings and an exception, and above the structure and the wording of the result.
"""

from collections.abc import Sequence
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from loopwatch_core.config.tool_rules import ToolRule
from loopwatch_core.outcome.attempts import REDIS, Attempt
from loopwatch_core.outcome.reasons import as_code, reason_in
from loopwatch_core.outcome.summary import ResultSummary
from loopwatch_core.outcome.tool_names import name_parts, reads_as_action, reads_as_look_up
from loopwatch_core.outcome.verdicts import Verdict
from loopwatch_core.text.excerpts import contains_words, words
from loopwatch_core.vocabulary import Kind

# The verdict on None from a look-up that may return it, where all below it was watched and nothing failed.
FOUND_NOTHING: Final = Verdict("empty", rule="dependency.none_failed")

_NOTHING: Final = frozenset({"0", "0.0", "false", "False"})
_AROUND_A_MESSAGE: Final = 80  # characters that a tool may put around an exception's message
_MARKUP: Final = frozenset("doctype html head title body h1 p center hr div meta lang en xml".split())

_PROBING: Final = frozenset("ping health healthcheck healthy probe reachable alive uptime validate lint".split())
_CHECKING: Final = frozenset("check test verify is status monitor".split())
_CHECKED: Final = frozenset(
    "url urls link links site website endpoint endpoints service services server host port connection connectivity "
    "syntax json valid".split()
)
_REMEMBERING: Final = frozenset("remember memorize memorise memory memories persist".split())
_STORING: Final = frozenset("save store upsert index ingest".split())
_DELETING: Final = frozenset("delete remove clear reset revoke purge evict unsubscribe".split())
_TIDYING: Final = frozenset("ROLLBACK DROP VACUUM".split())
_KEEPING_HOUSE: Final = frozenset(
    "analytics telemetry metric metrics audit event events log track report record drop rollback vacuum sql".split()
)


class Caught(Struct, frozen=True, gc=False):
    """An exception that a handler in the user's code had, whatever its type."""

    type: str
    place: str
    message: str = ""  # it is content, and is never exported

    def is_of(self, error: BaseException, place: str) -> bool:
        return (self.type, self.place) == (type(error).__name__, place)


class Cause(Struct, frozen=True, gc=False, omit_defaults=True):
    """What went wrong below a step that failed silently."""

    text: str  # it completes "after", as in "catching JSONDecodeError at weather.py:41", and holds no content
    is_hidden: bool = False  # nothing in the result tells of it
    holds_data: bool = False  # the result may still be of use, as a stale price is
    loses_write: bool = False


class Evidence(Struct, gc=False):
    """What was seen below one step."""

    kind: Kind
    name: str
    result: ResultSummary | None
    arguments: str  # their excerpt
    attempts: Sequence[Attempt]  # in the order of their ends
    caught: Caught | None = None  # the latest
    may_name_hosts: bool = True  # False where a host could have come from content that `arguments` does not show

    @property
    def holds_data(self) -> bool:
        result = self.result
        return result is None or (result.content_verdict.state in ("ok", "opaque") and result.excerpt not in _NOTHING)

    @property
    def may_act(self) -> bool:
        """Whether it could be there to change something. No list has every verb: `refund`, `approve`, `deploy`."""
        return reads_as_action(self.name) or (self.kind == "tool" and not reads_as_look_up(self.name))

    @property
    def remembers(self) -> bool:
        """Whether the step is there to write to a memory."""
        if self.kind not in ("tool", "agent"):
            return self.kind == "memory_write"
        parts = name_parts(self.name)
        return not reads_as_look_up(self.name) and (not _REMEMBERING.isdisjoint(parts) or bool(_STORING & {*parts[:1]}))


def judge_evidence(verdict: Verdict, evidence: Evidence) -> tuple[Verdict, Cause | None]:
    """Corrects the verdict that a step's result gave, and says what caused a silent failure."""
    if _is_settled(verdict) or _reports_on_something_else(evidence.name):
        return verdict, None
    failure, caught, has_failed = _open_failure(evidence, verdict), evidence.caught, verdict.outcome == "failed"
    is_quoted = caught is not None and _is_message_of(caught, evidence)
    if failure is not None:
        is_hidden = not is_quoted and (not has_failed or verdict.reason == "null_result")
        holds_data = is_hidden and evidence.result is not None and evidence.result.content_verdict.state == "ok"
        cause = Cause(_describe(failure, evidence), is_hidden, holds_data, is_hidden and _is_write(failure, evidence))
        if verdict.reason in ("null_result", "partial", "unconfirmed"):
            return verdict, cause
        code = verdict.code or as_code(failure.code)
        return Verdict("failed", failure.reason, True, code, rule="dependency.failed"), cause
    if caught is None or not (has_failed or is_quoted):
        return verdict, None
    if is_quoted and verdict.rests_on_wording:
        verdict = replace(verdict, rule="dependency.exception_as_result")
    if not has_failed:
        reason = reason_in(caught.type) or reason_in(caught.message) or "exception"
        verdict = Verdict("failed", reason, True, as_code(caught.type), rule="dependency.exception_as_result")
    return verdict, Cause(_catching(caught.type, caught.place))


def server_knows_more(own: Verdict, told: Verdict, rule: ToolRule) -> bool:
    """Whether the verdict of the server that ran a tool replaces its caller's. Only the server sees below the tool."""
    if _is_settled(own) or (told.reason == "null_result" and rule.none_is is not None):
        return False
    if told.outcome == "failed":  # the caller has read the content itself, by its own settings
        return told.silent and (told.reason == "null_result" or told.rank <= FOUND_NOTHING.rank)
    return own.reason == "null_result" and told.outcome in ("ok", "empty")


def _is_settled(verdict: Verdict) -> bool:
    is_loud = verdict.outcome in ("paused", "blocked") or (verdict.outcome == "failed" and not verdict.silent)
    return is_loud or verdict.rule.startswith("declared.")


def _open_failure(evidence: Evidence, verdict: Verdict) -> Attempt | None:
    """The last failure that counts, and that nothing made up for."""
    attempts = evidence.attempts
    for failure in reversed(attempts):
        if (failure.is_failure or _missed_its_object(failure, evidence)) and _counts(failure, evidence, verdict):
            # Providers that are asked side by side end in any order, so it is enough to end after this one began.
            later = (other for other in attempts if not other.is_failure and other.end >= failure.start)
            later = (other for other in later if not _missed_its_object(other, evidence))
            if not any(_makes_up(other, failure, evidence) for other in later):
                return failure
    return None


def _missed_its_object(attempt: Attempt, evidence: Evidence) -> bool:
    """Whether an action got a 404. That is as good as done only for one that deletes."""
    if attempt.code != "404" or attempt.verb not in ("POST", "PUT", "PATCH") or not evidence.may_act:
        return False
    is_null = evidence.result is not None and evidence.result.content_verdict.state == "null"
    looks_done = evidence.holds_data or (is_null and reads_as_action(evidence.name))
    return looks_done and _DELETING.isdisjoint(name_parts(evidence.name))


def _is_incidental(attempt: Attempt, evidence: Evidence) -> bool:
    """Whether it only counts, audits or tidies up, in a step that is there for something else."""
    is_aside = attempt.is_aside or (attempt.verb in _TIDYING and not attempt.is_http)
    return is_aside and _KEEPING_HOUSE.isdisjoint(name_parts(evidence.name))


def _counts(failure: Attempt, evidence: Evidence, verdict: Verdict) -> bool:
    if failure.ending == "refused":
        # A bare "no" in a reply of 200 may be an answer, so it takes a name that is sure to be an action's.
        acts = evidence.may_act if failure.code.isdecimal() else reads_as_action(evidence.name)
        return failure.access != "read" and (evidence.remembers or acts)
    if failure.ending == "exited":
        return not evidence.holds_data
    if failure.ending == "undecodable":
        return _was_needed(failure.text, evidence, verdict)
    return not _is_side_effect(failure, evidence)


def _was_needed(text: str, evidence: Evidence, verdict: Verdict) -> bool:
    """Whether a step did without text that it could not decode. Trying JSON first, and then prose, loses nothing."""
    if verdict.outcome == "failed":
        return True
    if not text.strip():  # the body of a 204, or a file that is still empty
        return False
    opening = words(text)[:6]
    if opening and contains_words(evidence.arguments, " ".join(opening[:-1] or opening)):
        return False  # the caller's own text
    if evidence.result is None or not evidence.holds_data:
        return evidence.result is not None
    is_page = text.lstrip()[:9].lower().startswith(("<html", "<!doctype"))
    return is_page and (set(words(text)) - _MARKUP).isdisjoint(words(evidence.result.excerpt)) and evidence.result.whole


def _is_side_effect(failure: Attempt, evidence: Evidence) -> bool:
    """Whether a step had its answer, and failed only to use a cache, to count, to log or to read one source more."""
    has_worked = any(other.ending == "worked" and not other.is_aside for other in evidence.attempts)
    if has_worked and not reads_as_look_up(evidence.name) and _is_incidental(failure, evidence):
        return True
    if not failure.verb or evidence.remembers:
        return False
    if failure.is_step:  # a write, which reports its own loss
        return True
    only_reads = evidence.kind in ("retrieval", "memory_read") or reads_as_look_up(evidence.name)
    others = [other for other in evidence.attempts if other.ending == "worked" and other.target != failure.target]
    if failure.target == REDIS:
        accesses = {other.access for other in evidence.attempts if other.target == REDIS}
        if failure.access == "read":  # to have something to put in its place, it has got the value elsewhere
            return only_reads and "write" in accesses and evidence.holds_data
        return only_reads or bool(others)
    if failure.access == "read":  # one of several sites that it reads, whichever came last
        return (
            failure.is_http and evidence.holds_data and len({each.target for each in others if each.verb == "GET"}) > 1
        )
    if not (only_reads and evidence.holds_data):
        return False
    return any(other.access == "read" for other in others) or (failure.access == "write" and not failure.is_http)


def _makes_up(other: Attempt, failure: Attempt, evidence: Evidence) -> bool:
    """Whether an attempt that did not fail was a retry of the failed one, or went to a second provider."""
    if not failure.is_aside and _is_incidental(other, evidence):
        return False
    if other.target == failure.target and other.verb == failure.verb:
        return True
    if other.ending == "answered":  # the source says that there is nothing, whatever became of the cache before it
        return failure.target == REDIS and failure.access == "read" and other.is_http
    if failure.access == "write" or (evidence.remembers and failure.access == "either"):
        return other.access != "read"
    if other.access == "write":  # such as a row in a log of errors
        return failure.access == "either" and not reads_as_look_up(evidence.name)
    # A POST to somebody else that leaves the step with nothing was more likely an alert than a search.
    is_cache = failure.target == REDIS
    return other.access == "read" or failure.access == "either" or is_cache or evidence.holds_data


def _is_write(failure: Attempt, evidence: Evidence) -> bool:
    return not failure.is_step and (evidence.remembers or (failure.access == "write" and not failure.is_http))


def _is_message_of(caught: Caught, evidence: Evidence) -> bool:
    """Whether the result is what `str(error)` or `repr(error)` gave, with at most a few words around it."""
    result, message = evidence.result, caught.message
    if result is None or result.shape.startswith(("object", "array")) or len(message) < 3:
        return False
    if result.excerpt in (message, f"{caught.type}({message})"):
        return f'"{message}"' not in evidence.arguments
    is_sentence = message.count(" ") >= 2 and message not in evidence.arguments
    return is_sentence and message in result.excerpt and result.size <= len(message) + _AROUND_A_MESSAGE


def _reports_on_something_else(name: str) -> bool:
    """A health check that finds a service down, or a validator that finds a mistake, has worked."""
    parts = name_parts(name)
    return not _PROBING.isdisjoint(parts) or not (_CHECKING.isdisjoint(parts) or _CHECKED.isdisjoint(parts))


def _describe(failure: Attempt, evidence: Evidence) -> str:
    is_named = bool(failure.target) and not (failure.is_http and _may_be_content(failure.target, evidence))
    what = f"HTTP {failure.code}" if failure.code.isdecimal() else failure.code or "an error"
    what += f" from {failure.target}" if is_named else ""
    if failure.is_caught:
        return _catching(what, failure.place)
    return f"{what} at {failure.place}" if failure.place else what


def _may_be_content(host: str, evidence: Evidence) -> bool:
    """Whether the model or the user may have chosen the host, or a part of it."""
    given, host = words(evidence.arguments), host.lower()
    is_given = contains_words(evidence.arguments, host) or any(len(word) > 2 and word in host for word in given)
    return is_given or not host.isascii() or "xn--" in host or not evidence.may_name_hosts


def _catching(what: str, place: str) -> str:
    return f"catching {what} at {place}" if place else f"catching {what}"
