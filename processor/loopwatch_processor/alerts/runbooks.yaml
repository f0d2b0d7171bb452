# An entry for each alert. The symptom is also the alert's description.
- name: LoopwatchRunsFailing
  symptom: More of an agent's runs than usual crash, time out or end with no answer.
  causes: A release, a missing setting or secret, or a step limit that runs now reach.
  fix: If the incident names a new version, model or policy, roll it back. Otherwise mend what its first chain raised.
- name: LoopwatchModelFailing
  symptom: More calls to a model than usual fail, or give a reply that is of no use.
  causes: The provider is down, a key or a quota ran out, the model was retired, or prompts have outgrown a limit.
  fix: Go by the reason. Renew the key, raise the limit, or switch to another model.
- name: LoopwatchToolFailing
  symptom: A tool, retriever or memory read fails far more often than usual, and users are being hurt.
  causes: Its dependency is down, a key or a quota ran out, or its address or its replies changed.
  fix: >-
    Restore the dependency, or roll back. If its results are healthy and misjudged, give it a rule in loopwatch.yaml,
    such as `none_is: ok`.
- name: LoopwatchToolDegraded
  symptom: A tool fails more often than usual, or than its floor allows.
  causes: A flaky dependency, a tight timeout, or an outage of a tool that is seldom called.
  fix: Mend it, or retry inside it. If it fails often by nature, give it a floor under `tools` in the thresholds file.
- name: LoopwatchMemoryWritesFailing
  symptom: Far more memory writes than usual fail, so the agent forgets what users tell it.
  causes: The store is full, down or read-only, embedding fails, or the vector size no longer fits the index.
  fix: Mend the store. Lost writes do not come back, so use the findings to see whose they were.
- name: LoopwatchMemoryWritesDegraded
  symptom: More memory writes fail than usual, or than their floor allows.
  causes: Timeouts, records that are too large, rate limits on embedding, or batches that are stored in part.
  fix: Retry the write, and let a final failure reach the agent.
- name: LoopwatchFeedbackReturnLow
  symptom: Far more results than usual never reach the agent that has to act, so it answers as if all were well.
  causes: A new trim, filter or guardrail before the prompt, or a changed edge between agents.
  fix: Roll back, or follow the finding's own entry. List a guardrail that is meant to block in `expected_guardrails`.
- name: LoopwatchFeedbackReturnDegraded
  symptom: More failures than usual, or than the floor allows, do not reach the agent that has to act.
  causes: A trim, a filter, a missing edge or a swallowed error. If signals are `missing`, spans are lost on the way here.
  fix: Follow the entry of the commonest finding.
- name: LoopwatchSilentFailuresRising
  symptom: More of a tool's calls than usual fail with no exception or error status.
  causes: It catches an error that has become common, and returns None or the error as a result.
  fix: Mend what fails, and make the tool raise or set the framework's error flag.
- name: LoopwatchIgnoredFailuresRising
  symptom: More often than usual, an agent sees a failure and answers with no retry and no word of it.
  causes: The prompt or the model changed, or a new error reads like data.
  fix: Tell the agent to retry, fall back or say so, and make the error say what to do next.
- name: LoopwatchMisroutedSignalsRising
  symptom: More of a step's signals than usual go to the wrong agent.
  causes: An edge or a handoff changed, or `routes` has an agent's old name.
  fix: Add an edge back to the addressee for empty and failed results, or correct `routes`.
- name: LoopwatchStrippedSignalsRising
  symptom: More of a tool's results than usual reach the prompt without the part that shows their failure.
  causes: A new trim or summary, or results that have outgrown an old one.
  fix: Keep the status and error fields, or put them first.
- name: LoopwatchDroppedSignalsRising
  symptom: More of a tool's results than usual never reach the prompt.
  causes: A guardrail, filter or history reducer is new or too wide.
  fix: Narrow the rule. If it is meant to block these results, accept the incident and list it in `expected_guardrails`.
- name: LoopwatchEmptyResultsHigh
  symptom: A tool or retriever finds nothing far more often than usual.
  causes: It returns `[]` when its backend fails, its index is empty, a filter changed, or users ask about something new.
  check: Call it with a query that must have results.
  fix: Restore the backend or the index, and make the tool raise when it could not look.
- name: LoopwatchGuardrailBlocksHigh
  symptom: Far more calls or results than usual are blocked.
  causes: A guardrail's rule was widened, its classifier is down, or the content changed. Or a breaker was forced open.
  check: Read a few blocked items at `/review`.
  fix: If the blocks are false, narrow the rule. If they are right, find where the content comes from.
- name: LoopwatchStuckLoops
  symptom: Runs repeat the same call or cycle with the same result.
  causes: The result gives the model no next step, two agents hand off to each other, or the tool is meant to be polled.
  fix: >-
    Make the result say what to do instead, or set `polling: true` for the tool. `LOOPWATCH_MODE=enforce` stops such loops.
- name: LoopwatchIncident
  symptom: A step has got worse in another way, such as results that lack a field, a step that is skipped, or its time.
  causes: A release, or a change in what a dependency returns.
  fix: Mend it or roll back. If the change is meant, accept the incident.
- name: LoopwatchCoverageFalling
  symptom: Far more calls or signals than usual cannot be judged, so the health figures rest on less.
  causes: Content capture was switched off, an upgrade broke a hook, or a sampler drops parts of traces.
  fix: Follow the advice of `loopwatch doctor`, and put the processor before any sampler.
- name: LoopwatchFeedbackVolumeLow
  symptom: Far less feedback arrives than the traffic usually brings.
  causes: The rating button or the evaluator broke, or a sampler or a full queue loses signals' spans.
  fix: Restore the source. If the fall is meant, silence the alert for four days, by when it is usual.
- name: LoopwatchServiceQuiet
  symptom: A service sends next to no steps at a time when it usually does. No other alert can see it meanwhile.
  causes: It is down or renamed, it lost its instrumentation or its token, or it is a holiday.
  check: If it serves users, run `loopwatch doctor` in its environment.
  fix: Restore it, or its `LOOPWATCH_ENDPOINT` and token. If it was retired, silence the alert for a week.
- name: LoopwatchBreakerOpen
  symptom: A fleet breaker is open, and agents in enforce mode cannot call the tool.
  causes: Its dependency timed out or was unavailable in several runs, and probes still fail.
  check: See `/breakers` or `loopwatch breakers list`.
  fix: Restore the dependency. The breaker closes by itself.
- name: LoopwatchBreakerWouldOpen
  symptom: A fleet breaker has tripped in observe mode. Calls still go through, and most of them fail.
  causes: The tool's dependency timed out or was unavailable in several runs.
  fix: Restore it. If stopping the calls would have helped, set `LOOPWATCH_MODE=enforce`.
- name: LoopwatchBreakerLeftForcedOpen
  symptom: A breaker that was forced open by hand has stayed so for long.
  causes: It was forgotten. It stays open until its expiry, however the calls go.
  fix: Reset it at `/breakers`, or take the tool away from the agent.
- name: LoopwatchQuarantineBacklog
  symptom: Too many items wait for review, or one has waited too long. Past `retention`, they lose their content.
  causes: Nobody reviews the queue, or one rule floods it.
  fix: Decide them at `/review`. Narrow a rule whose items are mostly released.
- name: LoopwatchPolicyEffectivenessLow
  symptom: Too few of the policy changes of the last 30 days raised the evaluation score.
  causes: They answer symptoms, or the evaluation is too noisy or too narrow to show a gain.
  fix: Make one change at a time, each for one finding, and add that finding's cases to the evaluation set.
- name: LoopwatchEvaluationSpreadHigh
  symptom: Repeated runs of one evaluation set on one version disagree too much to show a real change.
  causes: The set is small, the model or the judge samples freely, or cases call live tools.
  fix: Add cases, pin the judge and the tools' replies, or average several runs.
- name: LoopwatchLoopLatencyHigh
  symptom: The median time from a signal to the policy change that answers it is longer than one iteration.
  causes: Findings have no owner, or changes wait for review or for a release.
  fix: Go through the top findings in every iteration. If yours is longer, set `loop_latency` in the thresholds file.
- name: LoopwatchPassRateForecastLow
  symptom: For two hours running, the pass rate has been forecast to be below `pass_rate_floor` in 6 hours.
  causes: It is sliding towards the floor, or the loop's figures look as they did before earlier drops.
  check: Run `loopwatch forecast` for what goes with the drop, and `loopwatch diff` for what changed.
  fix: >-
    Mend that, or roll back. If the rate is usual, lower `pass_rate_floor`. If it mixes unlike evaluations, name one in
    `pass_rate_evaluation`.
- name: LoopwatchCanaryRolledBack
  symptom: A policy's canary did significantly worse than the current version, so the processor ended it.
  causes: The change does harm. Now and then it is chance.
  check: Read the reason in `loopwatch policy history`.
  fix: Nothing is urgent. Add the conversations that went wrong to the gate's cases before you try again.
- name: LoopwatchPolicyUnproven
  symptom: A policy's current version is older than `policy_expiry`, and nothing has shown that it helps.
  causes: It was promoted with `--override`, or its gate showed only that it was no worse.
  fix: Run `loopwatch gate` on it against the version before. If that shows no gain, roll it back.
- name: LoopwatchProcessorDown
  symptom: Prometheus gets metrics from no processor. Until it does, no new alert about agents can fire.
  causes: The processor stopped, or Prometheus has the wrong address for it.
  check: Read its log, and the error on Prometheus's targets page.
  fix: Start it again on the same data folder, where it carries on from its journal. Or correct the scrape job.
- name: LoopwatchReplicaDown
  symptom: One processor does not answer. The figures lack whatever is still sent to it.
  causes: It ran out of memory, its node or its volume is gone, or its address changed.
  fix: Start it again on the same data folder, or remove it from the scrape job.
- name: LoopwatchStoreDown
  symptom: The processor cannot write to its store, so no incident can open and the page lacks new findings.
  causes: The database is down or refuses the password, or the disk is full. The log has the error.
  fix: Restore the database, free some disk, or correct `database_url`.
- name: LoopwatchJournalFilling
  symptom: Unread data takes up most of the journal. When it is full, senders are pushed back or forwards are dropped.
  causes: The trace backend is down or slow, or spans come faster than they are judged.
  check: The query shows whether `forward` or `judge` is behind.
  query: loopwatch_processor_journal_lag_bytes
  fix: Restore the backend, or give the processor more CPU. A larger `journal_size` buys time.
- name: LoopwatchProcessorLagging
  symptom: Judging or forwarding is far behind, so alerts or traces come late.
  causes: For `judge`, too little CPU. For `forward`, a slow backend.
  check: The query is above 0 while the lag still grows.
  query: deriv(loopwatch_processor_journal_lag_bytes[10m])
  fix: Give the processor a full core, add replicas, or mend the backend.
- name: LoopwatchForwardingStalled
  symptom: Nothing gets through to the trace backend. Spans wait in the journal.
  causes: It is down, or `--forward` has the wrong address, protocol or certificate. The log has the error.
  fix: Mend that. What waits is then sent.
- name: LoopwatchProcessorPushingBack
  symptom: The processor keeps telling senders to retry. They drop spans once their own queues are full.
  causes: Spans come faster than they are judged, the journal or its disk is full, or many large requests come at once.
  fix: Free some disk, restore the trace backend, or add replicas. A larger `journal_size` buys time.
- name: LoopwatchUnauthenticatedSenders
  symptom: Senders keep coming with a wrong token or none, and their spans are refused.
  causes: The token was changed on one side only, a new service lacks it, or the port is open to strangers.
  fix: Give the sender the right `LOOPWATCH_TOKEN`, or close the port to it.
- name: LoopwatchRequestsRefused
  symptom: Requests keep coming that are too large or are not OTLP, and their spans are lost.
  causes: Batches with much content, a proxy that changes bodies, or another protocol. The sender's log has our reply.
  fix: Lower the sender's batch size, or correct its protocol and port.
- name: LoopwatchForwardsLost
  symptom: Spans or log records were judged, but will never reach the trace backend.
  causes: It `refused` them, or they were `dropped` because too many waited. The log has its reply.
  fix: >-
    Correct the credentials or its limits. For longer outages, raise `journal_size` and `forward_backlog`, or set
    `forward_when_full: push_back`.
- name: LoopwatchUnreviewedItemsRemoved
  symptom: Quarantined items were removed before anybody reviewed them.
  causes: The store reached `store_size`, and nothing else was left to remove.
  fix: Review sooner, or raise that setting.
- name: LoopwatchLimitReached
  symptom: At a limit, runs were judged early or not tested for incidents, agents got no fleet breakers, or HTTP clients were turned away.
  causes: A burst, very long runs, traces whose root span never comes, or too many agents for one replica.
  check: In the query, many `timeout` closures mean that roots are missing.
  query: sum by (cause) (increase(loopwatch_processor_closed_chains_total[1h]))
  fix: >-
    Add replicas. For `open_traces`, raise `open_memory`, or send the root spans too. For `spans_per_trace`, give each
    run a trace of its own. For `monitors`, keep ids out of the names of agents and tools.
- name: LoopwatchProcessorErrors
  symptom: The processor met a fault of its own or of its disk, and may have left some spans unjudged.
  causes: In the `journal` stage, the disk. In `notify`, the address. In others, most likely a bug.
  fix: Read the error in the log, and mend or report it.
- name: LoopwatchLabelOverflow
  symptom: A label has too many values. New ones are counted as `__overflow__`, so alerts cannot name them.
  causes: Ids in the names of tools, agents or versions.
  check: The query shows which service has the most names of steps.
  query: topk(5, count by (service_name) (group by (service_name, step) (loopwatch_steps_total)))
  fix: Take the ids out of the names, or raise `max_label_values`.
- name: LoopwatchDrillFinding
  symptom: A drill's fault came all the way to an alert. Nothing is wrong.
  causes: Somebody ran `loopwatch drill`.
  fix: If it reached a person, route `environment="drill"` to a receiver that tells nobody.
