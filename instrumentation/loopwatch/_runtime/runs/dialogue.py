"""With content capture, a run's span carries the user's question and the last answer, for `loopwatch evaluate`."""

import json
from typing import Final

from loopwatch._runtime.runs.run import Run
from loopwatch_core.text import masking

_QUESTION: Final = "gen_ai.input.messages"
_ANSWER: Final = "gen_ai.output.messages"


def note_first_prompt(run: Run, question: str) -> None:
    run.has_prompt = True
    if question:
        run.note_on_root(_QUESTION, _messages(question, role="user"))


def note_answer(run: Run, answer: str) -> None:
    """With "", the one before is no longer the last, or a guardrail may have refused it."""
    run.note_on_root(_ANSWER, _messages(answer, role="assistant", finish_reason="stop") if answer else None)


def _messages(text: str, **fields: str) -> str:
    return json.dumps([{**fields, "parts": [{"type": "text", "content": masking.render(text)}]}], ensure_ascii=False)
