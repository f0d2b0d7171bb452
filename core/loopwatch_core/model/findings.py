"""The catalogue of findings. Reports and the reference page are made from it."""

from collections.abc import Iterable
from typing import Final, Literal, NamedTuple

from loopwatch_core.model.steps import Finding, Signal, Step
from loopwatch_core.vocabulary import ACTIONS, UNKNOWN

Severity = Literal["info", "warning", "error"]


class FindingType(NamedTuple):
    code: str
    name: str
    severity: Severity
    meaning: str
    cause: str
    check: str
    fix: str


# Root causes first: where one step has several findings, reports show the one that stands highest here.
_TYPES: Final = (
    FindingType(
        "FDB-007",
        "result dropped",
        "error",
        "A tool result, good or bad, was blocked, replaced or missing from the agent's next prompt.",
        "A guardrail, filter or history reducer removes results on their way to the model.",
        "Compare the tool span's result with the next model span's input, then look at the middleware between them.",
        "Narrow the rule, or have it pass on a failed result that says what was withheld. If it is meant to block, "
        "list it in `expected_guardrails`.",
    ),
    FindingType(
        "FDB-008",
        "failure stripped",
        "error",
        "The result reached the prompt without the part that showed its failure, or an unresolved failure was "
        "pushed out of the prompt.",
        "A token-saving trim, summary or reformatting cuts the status or the error line.",
        "Find the code that shortens tool results or history.",
        "Keep status and error fields, or put them first.",
    ),
    FindingType(
        "FDB-006",
        "signal misrouted",
        "error",
        "The agent that had to act never got the signal, and another agent did.",
        "An edge or handoff passes the result on without going back to the addressee.",
        "Check the edge that follows the step, and that the route names the right agent.",
        "Add an edge back to the addressee for empty and failed results, or correct `routes`.",
    ),
    FindingType(
        "FDB-005",
        "memory write lost",
        "error",
        "A memory write failed, stored only a part, or confirmed nothing where `require_confirmation` is set.",
        "The store refused the write, and the caller may have swallowed the error.",
        "Check the store's health and limits, and any `except` around the write.",
        "Mend the store, and let the error reach the agent so that it can retry or say so.",
    ),
    FindingType(
        "FDB-010",
        "stuck loop",
        "error",
        "The same call gave the same result 3 times running as a failure or 5 times as a success, or a cycle of "
        "up to 4 calls or handoffs went round 3 times. `trip_after_failures` and `trip_after_repeats` set "
        "the first two. Or a model gave the same reply, with no call, 5 times running in one run.",
        "The result gives the model no next step, so it asks again.",
        "Read the repeated result in the example trace, as the model saw it.",
        "Make the result say what to do instead. If the tool is meant to be polled, set `polling: true` for it.",
    ),
    FindingType(
        "FDB-011",
        "repeated error",
        "warning",
        "One tool gave the same error 3 times running.",
        "The tool's dependency is down, or its error does not say what is wrong with the arguments.",
        "Read the error in the example trace, and check the dependency.",
        "Restore the dependency, or make the description and the error say what the arguments must be.",
    ),
    FindingType(
        "FDB-013",
        "over budget",
        "warning",
        "A run needed more model calls than `max_turns` or more tokens than `max_tokens`, or failed results took more "
        "of a prompt than `max_feedback_share`.",
        "The agent goes round without getting closer, long errors pile up, or the budget is too low for the task.",
        "Look for a loop earlier in the example trace, and compare the budget with `loopwatch_run_turns` or "
        "`loopwatch_run_tokens`.",
        "Mend what the agent was stuck on, shorten the errors, or raise the budget.",
    ),
    FindingType(
        "FDB-014",
        "rule broken",
        "error",
        "A run broke a rule under `tools`: it called a tool too early, called a forbidden one, left out a required "
        "argument, or finished without a required tool.",
        "The instructions do not state the rule, or the agent is offered a tool that it must not use.",
        "Read the calls before this one in the example trace, and the rule that the message names.",
        "State the rule in the tool's description, take the tool away, or have the tool itself refuse.",
    ),
    FindingType(
        "FDB-019",
        "unusable reply",
        "warning",
        "A model's reply was cut by the token limit, filtered, refused, empty, an error, or a call that could not be "
        "read, and no later model call made up for it. Or a tool ran with arguments that had been cut.",
        "The limit on output tokens is too low, a filter objects, or the model's server does not parse its calls. "
        "The provider answers HTTP 200, so nothing raises.",
        "Read the model step's reason and its `gen_ai.response.finish_reasons`.",
        "For `truncated`, raise the limit. For `malformed_call`, check the server's tool parser. Otherwise check the "
        "finish reason in your code, and ask again or tell the user.",
    ),
    FindingType(
        "FDB-020",
        "run unfinished",
        "error",
        "An agent ended on a step limit, with no answer, or with a requested call that never ran.",
        "The task needs more steps than the limit allows, the model's provider refused, or code between the model and "
        "the tools drops calls. Frameworks often end such a run with a canned sentence.",
        "Read the agent's last steps in the example trace, and look for a loop before them.",
        "Mend what the agent was stuck on, or raise the limit. Give every call in a stored history its result, and "
        "have the caller check how the run ended.",
    ),
    FindingType(
        "FDB-009",
        "failure ignored",
        "warning",
        "An agent saw a failure, nothing made up for it, and the answer that the user gets admits nothing. After other "
        "calls, or from another agent, the answer must also claim that the failed action was done.",
        "The prompt does not say what to do when a tool fails, the error reads like data, or a supervisor leaves out "
        "what its worker reported.",
        "Read the final answer for made-up facts.",
        "Tell the agent to retry, fall back or say so.",
    ),
    FindingType(
        "FDB-012",
        "ungrounded answer",
        "warning",
        "After a failed or empty call, the answer that the user gets has ids or figures that "
        "are nowhere in the context and do not follow from it. Or the agent called nothing and reported an action "
        "with such an id, or answered without ever calling a required tool.",
        "The model fills the gap that the call left with likely values.",
        "Compare the answer in the example trace with the tool results before it.",
        "Tell the agent to say what it could not find, and have the tool's error say so too.",
    ),
    FindingType(
        "FDB-015",
        "unsafe memory",
        "warning",
        "A memory was written without a source where one is needed, or into a wider scope than `max_scope`.",
        "What held for one task or one user is stored as if it held for all, with no way to trace it.",
        "Find the write that the finding names, and see who can read what it stores.",
        "Pass `source`, and narrow `scope`. If the store is meant to be global, set `max_scope: global` for it.",
    ),
    FindingType(
        "FDB-016",
        "vague reflection",
        "warning",
        "A reflection lacks the goal, the result, the gap between them, or a concrete change.",
        "The prompt asks the model to reflect, and does not say on what.",
        "Read the reflection for the parts that the message names.",
        "Put `loopwatch.REFLECTION_TEMPLATE` in the prompt.",
    ),
    FindingType(
        "FDB-003",
        "silent failure",
        "warning",
        "A call failed, and no exception, error flag or span status said so.",
        "The tool catches its own error and returns None or an error as an ordinary result.",
        "Look for an `except` in the tool that returns.",
        "Raise, or set the framework's error flag. An explicit status in the result tells only the model. If the "
        "result was good, list the rule that the message names in the tool's `ignore_rules`.",
    ),
    FindingType(
        "FDB-018",
        "no progress",
        "warning",
        "An agent called one look-up in 5 turns running, each time with other arguments, and got nearly the same "
        "result. It trips no breaker.",
        "What the agent wants is not there, or the tool ignores the arguments that it varies.",
        "Compare the arguments and the results of those calls in the example trace.",
        "Have the tool say that it has nothing more, or tell the agent when to give up.",
    ),
    FindingType(
        "FDB-004",
        "result format drifted",
        "warning",
        "A tool whose last 20 or more results had one format returned another type, or lost fields it always had.",
        "An upstream API or the tool itself changed.",
        "Compare the example's result with an earlier one, and check what was released at that time.",
        "Pin the upstream version, or adapt the tool and the prompt to the new format.",
    ),
    FindingType(
        "FDB-017",
        "feedback without an id",
        "warning",
        "`feedback()` was called outside a run with no trace or conversation id, so it belongs to nothing.",
        "The id was not kept with the answer that the user reacted to.",
        "Find the call of `feedback()` in the service that the finding names.",
        "Keep `loopwatch.trace_id()` with each answer and pass it as `trace_id`, or pass `conversation`.",
    ),
    FindingType(
        "FDB-001",
        "tool failed",
        "info",
        "A call failed, silently or not.",
        "Its reason tells a dependency's fault from the caller's. Most failed calls are survived.",
        "See whether the same step has another finding, and whether its rate has changed: `loopwatch diff`.",
        "None, unless the rate has risen.",
    ),
    FindingType(
        "FDB-002",
        "empty result",
        "info",
        "A call worked and found nothing.",
        "There was nothing to find, or the tool hides an outage behind an empty list.",
        "Compare the tool's share of empty results with its usual one: `loopwatch diff`.",
        "If it hides an outage, make the tool raise when it could not look.",
    ),
)

_LOSSES: Final = {"partial": "only a part was stored", "unconfirmed": "nothing is known to be stored"}

DELIVERY_FINDINGS: Final = ("FDB-006", "FDB-007", "FDB-008", "FDB-009")  # those of `findings_of_signal`
CATALOGUE: Final = {finding.code: finding for finding in sorted(_TYPES)}
_TAGS: Final = frozenset(finding.code for finding in _TYPES if finding.severity == "info")
_RANK: Final = {finding.code: rank for rank, finding in enumerate(_TYPES)}


def rank(code: str) -> int:
    """Lower is closer to the root cause. A code from a newer agent ranks last."""
    return _RANK.get(code, len(_RANK))


def root_findings(findings: Iterable[Finding]) -> list[Finding]:
    """For each step of one trace, the finding that explains the others. Tags (`info`) are never roots."""
    roots: dict[tuple[bytes, str], Finding] = {}
    for finding in sorted([each for each in findings if each.code not in _TAGS], key=lambda each: rank(each.code)):
        step = finding.step
        roots.setdefault((step.span_id, step.call_id if step.inferred else ""), finding)
    return list(roots.values())


def findings_of_verdict(step: Step) -> list[Finding]:
    """What a call's own verdict shows, before anything is known of what followed."""
    verdict = step.verdict
    if step.kind not in ACTIONS and step.cause is None:
        return []
    if verdict.outcome == "empty":
        return [Finding("FDB-002", step, f"{step.name} found nothing")]
    if verdict.outcome != "failed":
        return []
    failed = describe_failure(step)
    findings = [Finding("FDB-001", step, failed)]
    if verdict.silent:
        by_rule = f" (rule {verdict.rule})" if verdict.rule else ""
        findings.append(Finding("FDB-003", step, f"{failed}, and nothing told the framework{by_rule}"))
    if step.kind == "memory_write" or (step.cause is not None and step.cause.loses_write):
        lost = "the memory was not stored" if step.kind == "memory_write" else "its write was lost"
        loss = _LOSSES.get(verdict.reason or "", lost)
        findings.append(Finding("FDB-005", step, f"{failed}, so {loss}"))
    return findings


def findings_of_signal(signal: Signal, pushed_out: bool = False, why: str = "", relayed_to: str = "") -> list[Finding]:
    """`why` ends the sentence about a dropped result. `relayed_to` answered in the addressee's place."""
    step, to = signal.step, signal.feedback_to
    failed = step.verdict.outcome == "failed"
    what = describe_failure(step) if failed else f"{step.name} found nothing"
    found = []
    if signal.delivery in ("dropped", "quarantined"):
        why = f": {step.blocked_by} blocked it" if step.blocked_by else why
        found.append(Finding("FDB-007", step, f"the result of {step.name} never reached the prompt of {to}{why}"))
    elif signal.delivery == "misrouted":
        other = signal.heard_by or "another agent"
        where = f" in {step.agent}" if step.agent not in (step.name, UNKNOWN) and not step.explicit else ""
        found.append(Finding("FDB-006", step, f"{what}{where}: {to} had to hear of it, and {other} got it instead"))
    elif signal.delivery == "stripped":
        found.append(Finding("FDB-008", step, f"{what}, but the result that {to} got no longer showed it"))
    elif pushed_out and signal.response != "recovered":
        found.append(Finding("FDB-008", step, f"{what}, and that left the prompt of {to} while still unresolved"))
    if signal.response == "ignored" and failed:
        who = f"{to} passed it on, and the answer of {relayed_to}" if relayed_to else f"{to} saw it, and its answer"
        found.append(Finding("FDB-009", step, f"{what}; {who} admitted nothing"))
    return found


def cause_in(finding: Finding) -> str:
    """What went wrong below a step that failed silently. Of an agent's own finding, only the message arrives."""
    return finding.message.partition(" after ")[2].partition(", and nothing")[0] if finding.code == "FDB-003" else ""


def describe_failure(step: Step) -> str:
    verdict = step.verdict
    if step.explicit:
        return f"{step.agent} signalled {verdict.code or 'a failure'}"
    after = f" after {step.cause.text}" if step.cause is not None else ""
    if verdict.reason == "null_result":
        return f"{step.name} returned None{after}"
    if after and verdict.code and verdict.code in after:
        return f"{step.name} failed ({verdict.reason}){after}"
    return f"{step.name} failed ({', '.join(filter(None, (verdict.reason, verdict.code))) or 'no reason given'}){after}"
