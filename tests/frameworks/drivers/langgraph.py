from contextlib import suppress

from tests.frameworks.contract import AGENT, MODEL, SPECIALIST, WITHHELD, Driver
from tests.frameworks.drivers import _providers
from tests.frameworks.model_server import Call


class LangGraph(Driver):
    title = "LangChain and LangGraph"
    module = "langchain_openai"
    handoff = Call("transfer_to_specialist")
    enforces = True
    providers = ("OpenAI", "Anthropic", "Bedrock", "Gemini", "Ollama", "LiteLLM")
    notes = """
        The outermost graph or prebuilt agent is the run, and the thread is the conversation. A `StateGraph`'s nodes
        are agents, except for a `ToolNode`. A store's calls are memory steps, named like `InMemoryStore.put`, and so
        are writes to a vector store and lost checkpoints. A result that a node returns under a key that the state
        does not declare is `dropped`. A chain outside a graph makes no run.

        A breaker asks with an interrupt. It does not rewrite a `Command` or a result with an artifact. Middleware
        sees only the call that the model made, so never name a fallback that middleware has to approve.
    """

    def run(self, case):
        graph = _team(case) if case.feature == "handoff" else _agent(case, AGENT, _tool(case))
        question = {"messages": [("user", case.question)]}
        return _ask_async(graph, question, case) if case.is_async else _ask(graph, question, case)


def _ask(graph, question, case):
    if case.streams:
        return _answer(list(graph.stream(question, stream_mode=["messages", "values"])))
    return graph.invoke(question)["messages"][-1].content


async def _ask_async(graph, question, case):
    if case.streams:
        return _answer([event async for event in graph.astream(question, stream_mode=["messages", "values"])])
    return (await graph.ainvoke(question))["messages"][-1].content


def _answer(events):
    return [state for mode, state in events if mode == "values" and "messages" in state][-1]["messages"][-1].content


def _agent(case, name, tool):
    from langchain.agents import create_agent

    model = _model(case)
    rewrite = {"trim": case.trim, "guardrail": lambda _: WITHHELD}.get(case.feature)
    tools = [tool, *case.fallbacks(case.is_async)]
    return create_agent(model, tools, name=name, middleware=[_rewriting(rewrite)] if rewrite else [])


def _rewriting(rewrite):
    from langchain.agents.middleware import AgentMiddleware

    def rewritten(message):
        return message.model_copy(update={"content": rewrite(message.content)})

    class Rewriting(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            return rewritten(handler(request))

        async def awrap_tool_call(self, request, handler):
            return rewritten(await handler(request))

    return Rewriting()


def _tool(case):
    from langgraph.store.memory import InMemoryStore
    from langgraph.types import interrupt

    class BrokenStore(InMemoryStore):
        def batch(self, ops):
            case.fail_write()

    def get_weather(city: str):
        """The weather in a city right now."""
        if case.feature == "interrupt":
            interrupt("May I?")
        with suppress(ConnectionError):
            BrokenStore().put(("cities",), "last", {"city": city})
        return case.look_up(city)

    return get_weather if case.feature in ("interrupt", "memory") else case.tool


def _team(case):
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import Command

    def transfer_to_specialist():
        """Hands the question to the specialist."""
        return Command(goto=SPECIALIST, graph=Command.PARENT)

    team = StateGraph(MessagesState)
    team.add_node(AGENT, _agent(case, AGENT, transfer_to_specialist), destinations=(SPECIALIST,))
    team.add_node(SPECIALIST, _agent(case, SPECIALIST, case.tool))
    return team.add_edge(START, AGENT).compile(name="team")


def _model(case):
    if case.provider == "Anthropic":
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(model=MODEL, base_url=case.origin, api_key="none", max_tokens=100)
    if case.provider == "Bedrock":
        from langchain_aws import ChatBedrockConverse

        client = _providers.bedrock_client(case.origin)
        options = {"provider": "amazon", "disable_streaming": False}
        return ChatBedrockConverse(model=MODEL, client=client, bedrock_client=client, **options)
    if case.provider == "Gemini":
        from langchain_google_genai import ChatGoogleGenerativeAI

        return ChatGoogleGenerativeAI(model=MODEL, base_url=case.origin, api_key="none", vertexai=False)
    if case.provider == "Ollama":
        from langchain_ollama import ChatOllama

        return ChatOllama(model=MODEL, base_url=case.origin, client_kwargs={"verify": _providers.tls()})
    if case.provider == "LiteLLM":
        from langchain_litellm import ChatLiteLLM

        return ChatLiteLLM(**_providers.litellm_options(case.origin))
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model=MODEL, base_url=case.base_url, api_key="none", max_retries=0)
