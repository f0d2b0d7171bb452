"""The reader's own code, which the snippets take for granted."""

from types import SimpleNamespace

import loopwatch  # noqa: F401 (snippets leave the import out)
from loopwatch import _faults

_faults.strict = True

city, key, fact, facts = "Oslo", "city", "lives in Oslo", ["lives in Oslo"]
thread_id, prompt, question = "c-17", "You help customers.", "Where is my parcel?"
result = "card 4111 1111 1111 1111"
call = SimpleNamespace(id="call_1")
store = SimpleNamespace(put=lambda key, value: None, insert=len)


def fetch(city):
    return {"celsius": 21}


def has_card_number(text):
    return "4111" in str(text)
