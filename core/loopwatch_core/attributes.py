"""The names that loopwatch adds to spans. Agents write them, and the processor reads and writes them."""

from typing import Final

SCOPE: Final = "loopwatch"

# On a step's span.
KIND: Final = "loopwatch.kind"
OUTCOME: Final = "loopwatch.outcome"
REASON: Final = "loopwatch.reason"
SILENT: Final = "loopwatch.silent"
ERROR_CODE: Final = "loopwatch.error.code"
RULE: Final = "loopwatch.rule"  # the id of the rule that gave the verdict
FEEDBACK_TO: Final = "loopwatch.feedback_to"
SIGNAL_ID: Final = "loopwatch.signal.id"
ARGUMENTS_FINGERPRINT: Final = "loopwatch.arguments.fingerprint"
RESULT_FINGERPRINT: Final = "loopwatch.result.fingerprint"
RESULT_SHAPE: Final = "loopwatch.result.shape"
RESULT_PROFILE: Final = "loopwatch.result.profile"  # on a sample of the calls; see `outcome.profiles`
PROMPT_SIZES: Final = "loopwatch.prompt.result_sizes"  # `call id:characters` for those calls' results in a prompt
POLICY_VERSION: Final = "loopwatch.policy.version"

# On a guardrail's span, and on the span of a signal that it caused.
GUARDRAIL_RULE: Final = "loopwatch.guardrail.rule"
QUARANTINE_CONTENT: Final = "loopwatch.quarantine.content"  # for the processor alone, which never forwards it

# On a call's span.
BREAKER_KEY: Final = "loopwatch.breaker.key"  # the value of the tool's `breaker_key` argument
BREAKER_LEVEL: Final = "loopwatch.breaker.level"  # `run` or `fleet`: an open breaker met this call
BREAKER_MODE: Final = "loopwatch.breaker.mode"  # `enforce` if it was stopped, `observe` if it would have been
BREAKER_TRIP: Final = "loopwatch.breaker.trip"  # this step tripped a run's breaker, and why
BREAKER_PROBE: Final = "loopwatch.breaker.probe"  # the lease under which it went through a half-open breaker

# On a memory write's span.
MEMORY_SOURCE: Final = "loopwatch.memory.source"
MEMORY_SCOPE: Final = "loopwatch.memory.scope"

# On a decision's span.
DECISION_CHOSEN: Final = "loopwatch.decision.chosen"
DECISION_ALTERNATIVES: Final = "loopwatch.decision.alternatives"
DECISION_REASON: Final = "loopwatch.decision.reason"

# On a signal's span, a child of its step's. It also repeats the step's kind and outcome.
SIGNAL_SPAN: Final = "loopwatch.signal"
# It takes the last nanoseconds of its step, since Jaeger warns of a span that is empty or outlasts its parent.
INSTANT: Final = 1000
STEP: Final = "loopwatch.step"
DELIVERY: Final = "loopwatch.delivery"
RESPONSE: Final = "loopwatch.response"
HEARD_BY: Final = "loopwatch.heard_by"  # the agent that got a misrouted signal
CONSUMER: Final = "loopwatch.signal.consumer"  # the span id in its link

# On a finding's event.
FINDING_EVENT: Final = "loopwatch.finding"
FINDING_CODE: Final = "loopwatch.finding.code"
FINDING_MESSAGE: Final = "loopwatch.finding.message"

# On a run's root span.
SIGNAL_COUNT: Final = "loopwatch.signal.count"
REPORTS: Final = "loopwatch.reports"  # `span=response,…`: calls in whose result another service admitted a failure
FOLLOW_UP: Final = "loopwatch.follow_up"  # `repeat` or `person`: what its question says of the answer before

# On an evaluation's event, beside those of the conventions. `CASE` also marks the trace of a case.
EVALUATION_SOURCE: Final = "loopwatch.evaluation.source"
CASE: Final = "loopwatch.case"
CASE_RUN: Final = "loopwatch.case.run"
CASE_GOLDEN: Final = "loopwatch.case.golden"
CASE_DIFFICULTY: Final = "loopwatch.case.difficulty"
OWN_USAGE: Final = "loopwatch.usage."  # takes the place of `gen_ai.usage.` where a backend would bill that twice
