"""Stands in for a real chat model, so that the incidents need no key and no network."""

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def calls_then_answers(tool: str, arguments: dict, answer: str) -> ScriptedModel:
    call = AIMessage("", tool_calls=[{"id": "call_1", "name": tool, "args": arguments}])
    return ScriptedModel(messages=iter([call, AIMessage(answer)]))
