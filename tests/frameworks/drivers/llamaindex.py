from contextlib import suppress

from tests.frameworks.contract import AGENT, MODEL, SPECIALIST, WITHHELD, Driver
from tests.frameworks.model_server import Call


class LlamaIndex(Driver):
    title = "LlamaIndex"
    module = "llama_index.llms.openai_like"
    enforces = True
    modes = ("async", "async_stream")
    handoff = Call("handoff", {"to_agent": SPECIALIST, "reason": "it knows the weather"})
    notes = """
        A run of an agent or a workflow is a run, and the steps of your own workflow count as agents. Outside a
        workflow, each call of a query engine is a trace of its own. A `CodeActAgent` shows its code's result, and not
        the functions that it calls.

        A breaker asks with an `InputRequiredEvent`, and blocks the call if no `HumanResponseEvent` comes in 2,000
        seconds. It does not rewrite the result of a tool with a `callback`, and the event stream shows results as
        they were before a rewrite.
    """

    async def run(self, case):
        from llama_index.core.workflow import InputRequiredEvent

        llm = _llm(case)
        handler = _workflow(case, llm).run(user_msg=case.question)
        try:
            async for event in handler.stream_events():
                if isinstance(event, InputRequiredEvent):
                    await handler.cancel_run()
            return str(await handler)
        finally:
            await llm._get_aclient().close()


def _llm(case):
    from llama_index.llms.openai_like import OpenAILike

    abilities = {"is_chat_model": True, "is_function_calling_model": True}
    return OpenAILike(model=MODEL, api_base=case.base_url, api_key="none", max_retries=0, **abilities)


def _workflow(case, llm):
    from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent

    def agent(name, tools):
        return FunctionAgent(name=name, description=f"The {name}.", tools=tools, llm=llm, streaming=case.streams)

    if case.feature == "handoff":
        return AgentWorkflow([agent(AGENT, []), agent(SPECIALIST, [_tool(case)])], root_agent=AGENT)
    return agent(AGENT, [_tool(case), *case.fallbacks(case.streams)])


def _tool(case):
    from llama_index.core.llms import ChatMessage
    from llama_index.core.memory import ChatMemoryBuffer
    from llama_index.core.storage.chat_store import SimpleChatStore
    from llama_index.core.tools import FunctionTool
    from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent

    class BrokenStore(SimpleChatStore):
        def add_message(self, key, message, idx=None):
            case.fail_write()

    async def get_weather(ctx: Context, city: str):
        """The weather in a city right now."""
        if case.feature == "interrupt":
            await ctx.wait_for_event(HumanResponseEvent, waiter_event=InputRequiredEvent(prefix="May I?"))
        with suppress(ConnectionError):
            await ChatMemoryBuffer.from_defaults(chat_store=BrokenStore()).aput(ChatMessage(city))
        return case.look_up(city)

    # A plain function runs in a thread, and a coroutine function does not.
    plain = case.async_tool if case.streams else case.sync_tool
    callback = {"trim": case.trim, "guardrail": lambda _: WITHHELD}.get(case.feature)
    return FunctionTool.from_defaults(
        get_weather if case.feature in ("interrupt", "memory") else plain, callback=callback
    )
