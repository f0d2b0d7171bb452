"""What the model says."""

import json
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict = field(default_factory=dict)
    id: str = ""  # by default, made of its place in the script
    cut: bool = False  # its JSON breaks off

    @property
    def json(self):
        return json.dumps(self.arguments)[: -4 if self.cut else None]


@dataclass(frozen=True)
class Turn:
    text: str = ""
    calls: list = field(default_factory=list)
    status: int = 200  # any other is sent as an error, with `text` as its message
    finish: str = ""  # "length", "filter" or "pause", which each API has its own word for; "error" is a body with 200
    cached: int = 0  # tokens of the prompt, beside the 11 that are never cached
    items: list = field(default_factory=list)  # that come first in the reply, in the API's own form


def halves(text):
    """A stream must be put together by its reader."""
    return text[: len(text) // 2], text[len(text) // 2 :]
