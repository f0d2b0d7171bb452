# How runs end badly. A `notice` is the whole of an answer or a result, and an `exception` is "Type: message".
rules:
  - id: endings.limit_notice
    where: notice
    means: step_limit
    patterns:
      - '\ASorry, need more steps to process this request'  # LangGraph
      - '\AModel call limits exceeded: '  # LangChain
      - '\A(?:Tool|''[\w.-]{1,128}'' tool) call limit reached: '
      - '\AAgent stopped due to (?:iteration limit|max iterations)'
      - '\AFunction invocation limit reached before a final answer'  # Agent Framework
      - '\AReached (?:the )?max(?:imum)? (?:number of )?(?:steps|iterations|turns)(?: \(\d{1,6}\))?\.?\Z'
      - '\AMax(?:imum)? (?:number of )?(?:steps|iterations|turns)(?: \(\d{1,6}\))? (?:reached|exceeded)\.?\Z'
    matches:
      - Sorry, need more steps to process this request.
      - 'Model call limits exceeded: run limit (2/2)'
      - "'search' tool call limit reached: run limit exceeded (3/2 calls)."
      - Agent stopped due to iteration limit or time limit.
      - Function invocation limit reached before a final answer could be produced.
      - Reached max steps.
      - Max iterations reached
    rejects:
      - If you see "Agent stopped due to iteration limit", raise max_iterations.
      - 'Maximum iterations reached: the solver returns its best estimate, 0.42.'

  - id: endings.not_run_notice
    where: notice
    means: not_run
    patterns:
      - '\ATool call \S{1,128} with id \S{1,200} (?:was cancell?ed|could not be executed)'  # Deep Agents
      - '\A(?:The )?tool (?:call|execution) was (?:cancell?ed|interrupted|not executed|skipped)(?! by (?:the )?user)'
      - '\A(?:Error: )?Function invocation limit reached before the deferred tool could run'
    matches:
      - Tool call send with id call_1 was cancelled - another message came in before it could be completed.
      - The tool call was interrupted before a result was produced.
      - 'Error: Function invocation limit reached before the deferred tool could run.'
    rejects:
      - Order A1 was cancelled.
      - Tool call was cancelled by the user.

  - id: endings.no_answer_notice
    where: notice
    means: no_answer
    patterns:
      - '\AThe model returned no actionable content'  # Google ADK
    matches:
      - The model returned no actionable content (finish_reason=STOP with thought-only or whitespace-only parts).
    rejects:
      - The search returned no actionable content.

  - id: endings.limit_exception
    where: exception
    means: step_limit
    patterns:
      - '\A(?:MaxTurnsExceeded|GraphRecursionError|AgentMaxStepsError|WorkflowConvergenceException):'
      - '\A(?:Model|Tool|Llm)Calls?LimitExceededError:'
      - '\AUsageLimitExceeded: .{0,60}(?:request|tool_calls)_limit'
      - '\A\w{0,80}: (?:Max iterations of \d{1,6} reached|Max turns (?:\(\d{1,6}\) )?exceeded|Recursion limit of \d)'
    matches:
      - 'MaxTurnsExceeded: '
      - 'LlmCallsLimitExceededError: Max number of llm calls limit of `2` exceeded'
      - 'UsageLimitExceeded: The next request would exceed the request_limit of 2'
      - 'WorkflowRuntimeError: Max iterations of 2 reached!'
    rejects:
      - 'RecursionError: maximum recursion depth exceeded'
      - 'RateLimitError: request limit exceeded'

  - id: endings.call_without_result
    where: exception
    means: not_run
    patterns:
      - 'must be followed by tool messages'  # OpenAI
      - 'No tool output found for '
      - 'ids were found without .?tool_result'  # Anthropic
      - 'number of function response parts'  # Gemini
      - 'Expected toolResult blocks'  # Bedrock
      - 'tool_calls that do not have a corresponding ToolMessage'  # LangGraph
      - 'history contains unprocessed tool calls'  # Pydantic AI
    matches:
      - "BadRequestError: An assistant message with 'tool_calls' must be followed by tool messages"
      - 'BadRequestError: No tool output found for function call call_1.'
      - 'BadRequestError: `tool_use` ids were found without `tool_result` blocks immediately after'
      - 'ClientError: Please ensure that the number of function response parts is equal to the number of calls'
      - 'ValidationException: Expected toolResult blocks at messages.2.content'
      - 'ValueError: Found AIMessages with tool_calls that do not have a corresponding ToolMessage.'
      - 'UserError: Cannot provide a new user prompt when the message history contains unprocessed tool calls.'
    rejects:
      - 'BadRequestError: the tool message is too long'

  # What chat templates put around a call: those of Hermes, Qwen, Llama, Claude, Mistral, DeepSeek, Kimi, gpt-oss, Gemma.
  - id: endings.written_call
    where: answer
    means: written_call
    patterns:
      - '<(?:\w{1,20}:)?(?:tool_calls?|function_calls?|tool_use)>\s{0,20}[\w{<\[]'
      - '<(?:function=|invoke name=")[\w.-]'
      - '\[TOOL_CALLS\]'
      - '<[|｜](?:python_tag|tool.calls?.(?:section.)?begin)[|｜]>'
      - '\bto=functions\.\w'
      - '^```tool_(?:code|call)$'
    matches:
      - '<tool_call> {"name": "get_order", "arguments": {}} </tool_call>'
      - '<function=get_order>{"id": "A1"}</function>'
      - '[TOOL_CALLS]get_order{"id": "A1"}'
      - '<|python_tag|>get_order(id="A1")'
      - 'commentary to=functions.get_order json{"id": "A1"}'
      - "```tool_code\nget_order()\n```"
    rejects:
      - '<function>main</function>'
