from dataclasses import replace
from functools import cache

from tests.frameworks.contract import AGENT, SPECIALIST, Differs, Driver
from tests.frameworks.model_server import Call

_NO_HOOK = "ReAct sends each result as it is."
# Models that DSPy knows to take tools. For any other, it asks for calls in text.
_MODELS = {
    "OpenAI": "openai/gpt-4o-mini",
    "Anthropic": "anthropic/claude-sonnet-4-5",
    "Gemini": "gemini/gemini-2.5-flash",
    "LiteLLM": "openai/gpt-4o-mini",
}


class DSPy(Driver):
    title = "DSPy"
    module = "dspy"
    enforces = True
    providers = tuple(_MODELS)
    modes = ("sync", "async", "async_stream")
    handoff = Call("ask_specialist")
    lacks = {
        "trimmed": _NO_HOOK,
        "guardrail": _NO_HOOK,
        "interrupt": "DSPy has no interrupts.",
        "memory": "DSPy has no memory.",
    }
    differs = {"handoff": Differs("An agent delegates by running another inside a tool.", others=[("tool", "ok")])}
    notes = """
        The outermost module is the run, and a `ReAct` inside it is an agent, named after the attribute that holds it.
        Retrievers are not seen.

        When a breaker ends a run, its message fills each of ReAct's outputs if all are text. Otherwise the model is
        made to submit.
    """

    def script(self, turns, case):
        submit = [replace(turn, text="", calls=[Call("submit", {"answer": turn.text})]) for turn in turns]
        return [turn if turn.calls else answer for turn, answer in zip(turns, submit, strict=True)]

    def run(self, case):
        import dspy

        def ask_specialist():
            return _named(SPECIALIST)("question -> answer", [case.sync_tool])(question=case.question).answer

        async def ask_later():
            return (await _named(SPECIALIST)("question -> answer", case.tools).acall(question=case.question)).answer

        delegating = dspy.Tool(ask_later if case.is_async else ask_specialist, name="ask_specialist")
        agent = _named(AGENT)("question -> answer", [delegating] if case.feature == "handoff" else case.tools)
        if case.is_async:
            return _ask_async(agent, case)
        with dspy.context(lm=model(case.provider, case.origin), disable_history=True):
            return agent(question=case.question).answer


async def _ask_async(agent, case):
    import dspy

    with dspy.context(lm=model(case.provider, case.origin), disable_history=True):
        if not case.streams:
            return (await agent.acall(question=case.question)).answer
        stream = dspy.streamify(agent, is_async_program=True)(question=case.question)
        return [item async for item in stream][-1].answer


@cache
def _named(name):
    import dspy

    return type(dspy.ReAct)(name, (dspy.ReAct,), {})


@cache
def model(provider, origin):
    import dspy

    engine = "litellm" if provider == "LiteLLM" else "lm15"
    return dspy.LM(
        _MODELS[provider], api_base=f"{origin}/v1", api_key="none", cache=False, num_retries=0, engine=engine
    )
