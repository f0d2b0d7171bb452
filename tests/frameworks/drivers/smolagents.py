from tests.frameworks.contract import AGENT, MODEL, SPECIALIST, WITHHELD, Differs, Driver
from tests.frameworks.model_server import Call, Turn


class Smolagents(Driver):
    title = "smolagents"
    module = "smolagents"
    enforces = True
    providers = ("OpenAI", "LiteLLM")
    modes = ("sync", "stream")
    handoff = Call(SPECIALIST, {"task": "Find the weather."})
    lacks = {"memory": "Its memory is a list of steps in the process, with no store to write to."}
    differs = {
        "handoff": Differs("A managed agent is called like a tool, and reports back.", others=[("tool", "ok")]),
        "interrupt": Differs("`interrupt()` stops the run after the call that is under way.", tools=[("ok", None)]),
    }
    notes = """
        A `CodeAgent`'s model sees only what its code prints or ends on, so a failure that the code keeps to itself is
        `lost`. Its response is judged only if it gives `final_answer` a literal string. Errors in the code itself,
        and tools in a remote executor, are not seen.

        In a `CodeAgent`'s code, a call that a breaker blocks or rewrites raises, so that the model sees it.
    """

    def script(self, turns, case):
        turns = [turn if turn.calls else _as_final_answer(turn) for turn in turns]
        return [*turns, turns[-1]] if case.feature == "handoff" else turns

    def run(self, case):
        from smolagents import LiteLLMModel, OpenAIModel, tool

        model = OpenAIModel(MODEL, api_base=case.base_url, api_key="none", client_kwargs={"max_retries": 0})
        client = model.client
        if case.provider == "LiteLLM":
            model = LiteLLMModel(f"openai/{MODEL}", case.base_url, "none")
        if case.feature == "handoff":
            specialist = _agent(case, model, SPECIALIST, tools=[_tool(case)])
            agent = _agent(case, model, AGENT, tools=[], managed_agents=[specialist])
        else:
            agent = _agent(case, model, AGENT, tools=[_tool(case), *map(tool, case.fallbacks(False))])
        with client:
            if case.streams:
                return str(list(agent.run(case.question, stream=True))[-1].output)
            return str(agent.run(case.question))


def _as_final_answer(turn):
    return Turn(calls=[Call("final_answer", {"answer": turn.text})])


def _agent(case, model, name, **options):
    from smolagents import ToolCallingAgent

    def after_step(step, agent):
        if case.feature == "interrupt":
            agent.interrupt()
        elif case.feature in ("trim", "guardrail"):
            step.observations = case.trim(step.observations) if case.feature == "trim" else WITHHELD

    return ToolCallingAgent(
        model=model,
        name=name,
        description=f"The {name}.",
        stream_outputs=case.streams,
        step_callbacks=[after_step],
        verbosity_level=-1,
        **options,
    )


def _tool(case):
    from smolagents import Tool

    class Weather(Tool):
        name = "get_weather"
        description = "The weather in a city right now."
        inputs = {"city": {"type": "string", "description": "The city's name."}}
        output_type = "any"

        def forward(self, city):
            return case.look_up(city)

    return Weather()
