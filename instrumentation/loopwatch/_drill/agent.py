"""The agent of a drill that names no program. It passes on every failure, and its model is a few rules."""

import json
from collections.abc import Callable

import loopwatch
from loopwatch._runtime import PromptRecorder, begin_model

_ORDER = "A-1042"
_notes: list[str] = []


@loopwatch.memory_write
def save_note(note: str) -> dict[str, object]:
    _notes.append(note)
    return {"status": "ok"}


@loopwatch.tool
def get_order(order: str) -> dict[str, object]:
    return {"order": order, "status": "ok", "state": "shipped"}


@loopwatch.tool
def remember(order: str) -> dict[str, object]:
    return save_note(f"The customer asked about {order}.")


@loopwatch.agent("drill_agent")
def answer() -> str:
    results: dict[str, str] = {}
    for tool in (get_order, remember):
        _model_says("", tool.__name__, results)
        results[tool.__name__] = result = _result_of(tool)
        if '"status": "ok"' not in result:
            return _model_says(f"Sorry, I could not finish: {tool.__name__} failed.", "", results)
    return _model_says(f"Order {_ORDER} has shipped.", "", results)


def _result_of(tool: Callable[[str], object]) -> str:
    try:
        result = tool(_ORDER)
    except Exception as error:  # the model is told
        return f"Error: {error}"
    return json.dumps(result) if result else f"Error: {tool.__name__} gave no answer"


def _model_says(text: str, tool: str, results: dict[str, str]) -> str:
    prompt = PromptRecorder()
    prompt.prose(f"Where is order {_ORDER}?", from_user=True)
    for name, result in results.items():
        prompt.assistant("")
        prompt.result(f"call_{name}", name, result, False)
    if (call := begin_model("rules", prompt)) is not None:
        call.replied(text, [(f"call_{tool}", tool, {"order": _ORDER})] if tool else [])
        call.end()
    return text


if __name__ == "__main__":
    answer()
