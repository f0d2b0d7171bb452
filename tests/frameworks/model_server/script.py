"""What the model says."""

import json
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict = field(default_factory=dict)
    id: str = ""  # by default, made of its place in the script

    @property
    def json(self):
        return json.dumps(self.arguments)


@dataclass(frozen=True)
class Turn:
    text: str = ""
    calls: list = field(default_factory=list)
    status: int = 200  # any other is sent as an error, with `text` as its message


def halves(text):
    """A stream must be put together by its reader."""
    return text[: len(text) // 2], text[len(text) // 2 :]
