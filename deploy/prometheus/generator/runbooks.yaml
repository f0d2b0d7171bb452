# An entry for each alert. The symptom is also the alert's description.
- name: LoopwatchFeedbackReturnLow
  symptom: Too many failures never reach the agent that has to act on them, so it answers as if nothing had gone wrong.
  causes: >-
    A release added a trim, filter or guardrail between tools and the prompt, changed an edge between agents, or
    swallows an error. If signals are `missing`, spans are lost between the agent and the processor.
  check: Open the findings, and take the commonest code. The query shows which step and version lose signals, and how.
  query: sum by (service_name, version, step, delivery) (increase(loopwatch_signals_total{delivery!="delivered"}[1h])) > 0
  fix: >-
    If one version stands out, roll it back. Then follow the finding's own entry. If a guardrail is meant to block these
    results, list it in `expected_guardrails`.
- name: LoopwatchFeedbackReturnDegraded
  symptom: Over many hours, too many failures have not reached the agent that has to act on them.
  causes: The same as for LoopwatchFeedbackReturnLow, at a rate or a volume that takes hours to tell from chance.
  check: Open the findings, and take the commonest code. The query shows which step loses signals, and how.
  query: sum by (service_name, step, delivery) (increase(loopwatch_signals_total{delivery!="delivered"}[12h])) > 0
  fix: Follow the finding's own entry. If a guardrail is meant to block these results, list it in `expected_guardrails`.
- name: LoopwatchToolFailing
  symptom: A tool, retriever or memory read fails too many calls, not counting the caller's own mistakes.
  causes: >-
    Its dependency is down or slow (`timeout`, `unavailable`), a key expired (`auth`), a quota ran out (`rate_limited`),
    or its replies changed (`parse_error`, `null_result`).
  check: Open a finding and read the error. The query shows the reasons, and whether only one version has them.
  query: sum by (service_name, version, step, reason) (increase(loopwatch_steps_total{outcome="failed"}[1h])) > 0
  fix: >-
    Restore the dependency, or roll back. If the results are healthy and misjudged, give the tool a rule in
    loopwatch.yaml, such as `none_is: ok`. If it fails often by nature, give it a floor under `tools` in the thresholds file.
- name: LoopwatchToolDegraded
  symptom: Over many hours, a tool has failed too many calls, not counting the caller's own mistakes.
  causes: A flaky dependency, a timeout that is too tight, or an outage of a tool that is seldom called.
  check: Graph the query to see whether the failures are steady or came in one spell, then read one in the findings.
  query: sum by (service_name, step, reason) (increase(loopwatch_steps_total{outcome="failed"}[1h])) > 0
  fix: >-
    Mend the dependency, or retry inside the tool. If it fails often by nature, give it a floor under `tools` in the
    thresholds file.
- name: LoopwatchMemoryWritesFailing
  symptom: Many memory writes fail, so the agent forgets what users tell it. Such errors are often swallowed.
  causes: The store is full, down or read-only; the embedding service fails; or the vector size no longer fits the index.
  check: Open a finding for the store's error code. The query shows which write fails, and why.
  query: sum by (service_name, step, reason) (increase(loopwatch_steps_total{kind="memory_write", outcome="failed"}[1h])) > 0
  fix: Mend the store. The lost writes do not come back by themselves, so use the findings to see whose they were.
- name: LoopwatchMemoryWritesDegraded
  symptom: A small but real share of memory writes fails.
  causes: Timeouts under load, records that are too large, rate limits on embedding, or batches that are stored in part.
  check: See whether the findings share an error code or an agent. The query shows the reasons.
  query: sum by (service_name, step, reason) (increase(loopwatch_steps_total{kind="memory_write", outcome="failed"}[12h])) > 0
  fix: Retry the write, and let a final failure reach the agent.
- name: LoopwatchSilentFailuresRising
  symptom: More of a tool's calls than usual fail with no exception or error status, so their spans look fine.
  causes: The tool catches an error that has become common, and returns None or the error as an ordinary result.
  check: Open a finding to see what the tool returned. Graph the query for when it began.
  query: sum by (service_name, step) (increase(loopwatch_findings_total{code="FDB-003"}[1h])) > 0
  fix: Mend what fails, and make the tool raise or return an explicit status.
- name: LoopwatchIgnoredFailuresRising
  symptom: More often than usual, an agent sees a tool fail and then answers without a retry or a word about it.
  causes: The prompt or the model changed, or the tool has a new error that reads like data.
  check: Read the final answers of a few findings for made-up facts. The query shows what agents do about failures.
  query: sum by (service_name, agent, response) (increase(loopwatch_signal_responses_total[1h])) > 0
  fix: Tell the agent to retry, fall back or say so, and make the error say what to do next.
- name: LoopwatchMisroutedSignalsRising
  symptom: More of a step's signals than usual go to another agent than the one that has to act.
  causes: An edge or a handoff changed, or an agent was renamed and `routes` still has its old name.
  check: A finding names who had to hear and who did. The query shows whether it came with a version.
  query: sum by (service_name, version, step, feedback_to) (increase(loopwatch_signals_total{delivery="misrouted"}[1h])) > 0
  fix: Add an edge back to the addressee for empty and failed results, or correct `routes`.
- name: LoopwatchStrippedSignalsRising
  symptom: More of a tool's results than usual reach the prompt without the part that shows their failure.
  causes: A new trim or summary of tool results, or results that have grown past an old one.
  check: Compare the tool's result with the next prompt in a finding's chain. The query shows whether it came with a version.
  query: sum by (service_name, version, step) (increase(loopwatch_signals_total{delivery="stripped"}[1h])) > 0
  fix: Keep the status and error fields, or put them first.
- name: LoopwatchDroppedSignalsRising
  symptom: More of a tool's results than usual never reach the agent's prompt.
  causes: A guardrail, filter or history reducer is new or too wide, or the results now hold something that it matches.
  check: A finding names what removed the result, where that is known. The query shows whether it came with a version.
  query: sum by (service_name, version, step) (increase(loopwatch_signals_total{delivery="dropped"}[1h])) > 0
  fix: Narrow the rule. If it is meant to block these results, list it in `expected_guardrails`.
- name: LoopwatchEmptyResultsHigh
  symptom: A tool or retriever finds nothing far more often than usual. That may be an outage disguised as an empty list.
  causes: >-
    The tool returns `[]` when its backend fails; an index was emptied, renamed or is being rebuilt; a filter or
    `min_score` changed; or users ask about something new.
  check: Call the tool with a query that must have results. Graph the query, where a sudden step points to an outage.
  query: >-
    sum by (service_name, step) (increase(loopwatch_steps_total{outcome="empty"}[1h]))
    / sum by (service_name, step) (increase(loopwatch_steps_total{outcome=~"ok|empty"}[1h]) > 0)
  fix: Restore the backend or the index, and make the tool raise when it could not look.
- name: LoopwatchGuardrailBlocksHigh
  symptom: A guardrail blocks far more than usual.
  causes: Its rule was widened, its classifier is down and it blocks everything, the content changed, or there is an attack.
  check: Read a few blocked items at `/review` on the processor's page. The query shows whether it came with a version.
  query: sum by (service_name, version, step) (increase(loopwatch_steps_total{outcome="blocked", reason="guardrail"}[1h])) > 0
  fix: If the blocks are false, narrow the rule or restore its classifier. If they are right, find where the content comes from.
- name: LoopwatchCoverageFalling
  symptom: Far more calls or signals than usual cannot be judged, so the health figures rest on less than they did.
  causes: >-
    Content capture was switched off, a framework upgrade broke a hook, or a sampler before the processor drops parts of
    traces.
  check: Run `loopwatch doctor` in the agent's environment. The query shows which steps and versions are unverified.
  query: sum by (service_name, version, step) (increase(loopwatch_steps_total{outcome="unverified"}[1h])) > 0
  fix: Follow the doctor's advice, and put the processor before any sampler.
- name: LoopwatchFeedbackVolumeLow
  symptom: The service has traffic, but far fewer signals, or evaluations and user ratings, than that traffic usually brings.
  causes: >-
    Errors are now hidden behind plausible results, a route or a hook was removed, or the rating button or the evaluator
    broke. Or a flaky tool was really mended.
  check: Graph the query, and `loopwatch_evaluations_total` likewise, and see what was released when it fell.
  query: sum by (service_name, version, step) (increase(loopwatch_signals_total[1h]))
  fix: Restore the source. If the fall is real, silence the alert for a week, after which the new level is the usual one.
- name: LoopwatchServiceQuiet
  symptom: A service sends next to no steps at a time when it usually does. No other alert can see it meanwhile.
  causes: It is down, its traffic went elsewhere, it lost its instrumentation or its token, it was renamed, or it is a holiday.
  check: See whether it serves users. If it does, run `loopwatch doctor` in its environment. The query shows who does send.
  query: sum by (service_name, environment) (increase(loopwatch_steps_total[15m]))
  fix: Restore the service, or its `LOOPWATCH_ENDPOINT` and token. If it was retired, silence the alert for a week.
- name: LoopwatchStuckLoops
  symptom: Runs repeat the same call or cycle with the same result, which costs tokens and keeps users waiting.
  causes: The result gives the model no next step, two agents hand off to each other, or the tool is meant to be polled.
  check: Read the repeated result in a finding's chain, as the model saw it.
  query: sum by (service_name, agent, step) (increase(loopwatch_findings_total{code="FDB-010"}[1h])) > 0
  fix: >-
    Make the result say what to do instead, or set `polling: true` for the tool. `LOOPWATCH_MODE=enforce` lets the run
    breaker stop such loops.
- name: LoopwatchBreakerOpen
  symptom: A fleet breaker is open, and agents in enforce mode cannot call the tool.
  causes: The tool's dependency timed out or was unavailable in several runs, and the breaker's probes still fail.
  check: See `/breakers` on the processor's page or `loopwatch breakers list`, then read the error in a finding.
  query: max by (service_name, step, mode, state) (loopwatch_breaker_state{state!="closed"}) == 1
  fix: Restore the dependency. The breaker closes by itself once its probes succeed.
- name: LoopwatchBreakerWouldOpen
  symptom: A fleet breaker has tripped in observe mode. Calls still go through, and most of them fail.
  causes: The tool's dependency timed out or was unavailable in several runs.
  check: See `/breakers` on the processor's page or `loopwatch breakers list`, then read the error in a finding.
  query: max by (service_name, step, mode, state) (loopwatch_breaker_state{state!="closed"}) == 1
  fix: Restore the dependency. If stopping the calls would have helped, set `LOOPWATCH_MODE=enforce`.
- name: LoopwatchBreakerLeftForcedOpen
  symptom: A breaker that was forced open by hand has stayed so for long. It never closes by itself.
  causes: It was forgotten after an incident or after maintenance.
  check: See `/breakers` on the processor's page or `loopwatch breakers list`, and check that the tool works.
  query: max by (service_name, step) (loopwatch_breaker_state{state="forced_open"}) == 1
  fix: Reset the breaker there, or take the tool away from the agent for good.
- name: LoopwatchQuarantineBacklog
  symptom: Too many items wait for review, or one has waited too long. Retention will remove them unread.
  causes: Nobody reviews the queue, or one rule floods it.
  check: Open `/review` on the processor's page. The query shows which rule the items come from.
  query: max by (service_name, kind, rule) (loopwatch_quarantine_backlog) > 0
  fix: Release or confirm the items. Narrow a rule whose items are mostly released.
- name: LoopwatchPolicyEffectivenessLow
  symptom: Too few of the policy changes of the last 30 days raised the evaluation score.
  causes: The changes answer symptoms rather than causes, or the evaluation is too noisy or too narrow to show a gain.
  check: The query shows which policy's changes do not help. See whether LoopwatchEvaluationSpreadHigh fires too.
  query: max by (service_name, policy, result) (loopwatch_policy_changes)
  fix: Make one change at a time, each for a specific finding, and add that finding's cases to the evaluation set.
- name: LoopwatchEvaluationSpreadHigh
  symptom: Repeated runs of one evaluation set on one version disagree so much that a real change cannot be told from noise.
  causes: The set is small, the model or the judge samples at a high temperature, or cases call live tools.
  check: The query shows the spread of each set. Compare two runs to find the cases that flip.
  query: max by (service_name, version, evaluation) (loopwatch_evaluation_spread_points)
  fix: Add cases, pin the judge and the tools' replies, or average several runs.
- name: LoopwatchLoopLatencyHigh
  symptom: The median time from a signal to the policy change that answers it is longer than one iteration.
  causes: Findings have no owner, or changes wait for review or for a release.
  check: The query gives the mean in days for each policy. Look at the age of the items at `/review`.
  query: >-
    max by (service_name, policy) (loopwatch_loop_latency_seconds_sum)
    / max by (service_name, policy) (loopwatch_loop_latency_seconds_count > 0) / 86400
  fix: Go through the top findings in every iteration. If yours is longer, set `loop_latency` in the thresholds file.
- name: LoopwatchPassRateForecastLow
  symptom: For two hours running, the pass rate has been forecast to be below `pass_rate_floor` in 6 hours.
  causes: >-
    By the `model`: the loop's figures look as they did before earlier drops. By the `trend`: the pass rate is below the
    floor already, or is sliding towards it.
  check: >-
    Open `/forecast`, or run `loopwatch forecast`. The query shows which features pull the forecast down. They go with
    drops and need not cause them, so run `loopwatch diff` to see what changed.
  query: sort(max by (service_name, feature) (loopwatch_forecast_effect_ratio) < 0)
  fix: >-
    Mend the step that changed, or roll back the last release or policy. If the rate is usual for this service, lower
    `pass_rate_floor`. If it mixes unlike evaluations, name one in `pass_rate_evaluation`.
- name: LoopwatchCanaryRolledBack
  symptom: A policy's canary did significantly worse than the current version, so the processor ended it.
  causes: The change does harm on real traffic. A healthy canary is also rolled back now and then, by chance.
  check: Read the reason in `loopwatch policy history`. The query shows the version that agents have now.
  query: max by (service_name, policy, role) (loopwatch_policy_version)
  fix: >-
    Agents are back on the current version, so nothing is urgent. Add the conversations that went wrong to the gate's
    cases before you try again.
- name: LoopwatchPolicyUnproven
  symptom: A policy's current version is older than `policy_expiry`, and no gate or canary has shown that it helps.
  causes: It was promoted with `--override`, or its gate showed only that it was no worse.
  check: Read who promoted it, and why, in `loopwatch policy history`.
  query: max by (service_name, policy) (loopwatch_policy_flagged) == 1
  fix: Run `loopwatch gate` on it against the version before. If that shows no gain, roll it back.
- name: LoopwatchProcessorDown
  symptom: Prometheus gets metrics from no processor. Until it does, no alert about agents can fire.
  causes: The processor stopped or cannot start, or Prometheus has the wrong address or scheme for it.
  check: Read the error on Prometheus's targets page, request the processor's `/readyz`, and read its log.
  query: up == 0
  fix: Start it again on the same data folder, and it carries on from its journal. Or correct the scrape job.
- name: LoopwatchReplicaDown
  symptom: One processor does not answer. The figures lack whatever is still sent to it.
  causes: It ran out of memory, its node or its volume is gone, or its address changed.
  check: Request its `/readyz`, and read its log.
  query: up == 0 and on (job) last_over_time(loopwatch_processor_build_info[1d])
  fix: Start it again on the same data folder, or remove it from the scrape job.
- name: LoopwatchStoreDown
  symptom: The processor cannot write to its store, so the page lacks new findings. Metrics go on.
  causes: The database is down or refuses the password, or the disk is full.
  check: The processor's log has the database's error. The query shows how many rows wait.
  query: loopwatch_processor_store_waiting_rows
  fix: Restore the database or free some disk, or correct `database_url`.
- name: LoopwatchJournalFilling
  symptom: Unread data takes up most of the journal. When it is full, senders are pushed back or forwards are dropped.
  causes: The trace backend is down or slow, or spans come faster than they are judged.
  check: The query shows whether `forward` or `judge` is behind.
  query: loopwatch_processor_journal_lag_bytes
  fix: Restore the backend, or give the processor more CPU. A larger `journal_size` buys time.
- name: LoopwatchProcessorLagging
  symptom: Judging or forwarding is far behind, so alerts or traces come late.
  causes: For `judge`, too little CPU for the traffic. For `forward`, a slow or throttling backend.
  check: The query is above 0 while the lag still grows.
  query: deriv(loopwatch_processor_journal_lag_bytes[10m])
  fix: Give the processor a full core, or add replicas and route by trace id. For `forward`, mend the backend.
- name: LoopwatchForwardingStalled
  symptom: The processor keeps trying its trace backend, and nothing gets through. Spans wait in the journal.
  causes: The backend is down, or `--forward` has the wrong address, protocol or certificate.
  check: The processor's log has the backend's error. The query shows how much waits.
  query: loopwatch_processor_journal_lag_bytes{consumer="forward"}
  fix: Restore the backend or correct `--forward`. What waits is then sent.
- name: LoopwatchProcessorPushingBack
  symptom: The processor keeps telling senders to retry. They drop spans once their own queues are full.
  causes: Spans come faster than they are judged, the journal or its disk is full, or many large requests come at once.
  check: Read the processor's log. The query shows which reader holds the journal back.
  query: loopwatch_processor_journal_lag_bytes
  fix: Free some disk, restore the trace backend, or add replicas. A larger `journal_size` buys time.
- name: LoopwatchUnauthenticatedSenders
  symptom: Senders keep coming with a wrong token or none, and their spans are refused.
  causes: The token was changed on one side only, a new service lacks it, or the port is open to strangers.
  check: See whether a service has gone quiet, and look for export errors in the agents' logs.
  query: sum by (instance, transport) (increase(loopwatch_processor_requests_total{result="unauthenticated"}[15m]))
  fix: Give the sender the right `LOOPWATCH_TOKEN`, or close the port to it.
- name: LoopwatchRequestsRefused
  symptom: Requests keep coming that are too large or are not OTLP. Senders do not retry them, so their spans are lost.
  causes: Batches with much content, a proxy that changes bodies, or a client that speaks another protocol.
  check: The sender's log has the processor's reply, which names the fault.
  query: sum by (transport, result) (increase(loopwatch_processor_requests_total{result=~"invalid|too_large"}[15m]))
  fix: Lower the sender's batch size, or correct its protocol and port.
- name: LoopwatchForwardsLost
  symptom: Spans or log records were judged, but will never reach the trace backend. Links to those traces lead nowhere.
  causes: The backend `refused` them for good, or they were `dropped` because too many waited for it.
  check: The processor's log has the backend's reply.
  query: sum by (signal, result) (increase(loopwatch_processor_forwarded_total{result!="delivered"}[1h]))
  fix: >-
    Correct the credentials or the backend's limits. To ride out longer outages, raise `journal_size` and
    `forward_backlog`, or set `forward_when_full: push_back`.
- name: LoopwatchUnreviewedItemsRemoved
  symptom: Retention removed quarantined items before anybody reviewed them.
  causes: They were older than `retention`, or the store reached `store_size`.
  check: The query shows how many, and why. Open `/review` for those that are left.
  query: sum by (cause) (increase(loopwatch_processor_store_removed_total{what="unreviewed"}[1d]))
  fix: Review sooner, or raise `retention` or `store_size`.
- name: LoopwatchLimitReached
  symptom: >-
    At `open_traces` or `spans_per_trace`, runs were judged early, so signals may be `unknown`. At `watchers`,
    some agents get no fleet breakers. At `connections`, some HTTP clients were turned away.
  causes: A burst of traffic, very long runs, traces whose root span never comes, or too many agents for one replica.
  check: In the query, many `timeout` closures mean that roots are missing.
  query: sum by (cause) (increase(loopwatch_processor_closed_chains_total[1h]))
  fix: >-
    Add replicas. For `open_traces`, raise `open_memory` and the memory limit, or send the root spans too. For
    `spans_per_trace`, give each run a trace of its own.
- name: LoopwatchProcessorErrors
  symptom: The processor met a fault of its own or of its disk, and may have left some spans unjudged.
  causes: For the `journal` stage, a failing disk or a crash in the middle of a write. For others, most likely a bug.
  check: Each error has a line in the processor's log.
  query: sum by (instance, stage) (increase(loopwatch_processor_errors_total[1h])) > 0
  fix: Check the disk. Otherwise report the log line as a bug.
- name: LoopwatchLabelOverflow
  symptom: A label has too many values. New ones are counted as `__overflow__`, so alerts cannot name them.
  causes: Ids in the names of tools, agents or versions, or more tools than `max_label_values`.
  check: The query shows which service has the most names of steps. Do the same for `agent` and `version`.
  query: topk(5, count by (service_name) (group by (service_name, step) (loopwatch_steps_total)))
  fix: Take the ids out of the names, or raise `max_label_values`.
- name: LoopwatchDrillFinding
  symptom: A drill injected a fault, and its finding came all the way to an alert. Nothing is wrong.
  causes: Somebody ran `loopwatch drill`.
  check: The query shows what drills have caused.
  query: sum by (service_name, step, code) (loopwatch_findings_total{environment="drill"})
  fix: None. If it reached a person, route `environment="drill"` to a receiver that tells nobody.
