"""Bounded views of text: its ends, and its words."""

import re

GAP = "\n[...]\n"  # ASCII, or every excerpt would take two bytes a character

# Chinese has no spaces, so each pair of characters counts as a word.
_WORD = re.compile(r"[^\W_一-鿿]+|[一-鿿]{1,2}")
_ONLY_WORDS = bytes(ord(chr(code).lower()) if code < 128 and chr(code).isalnum() else 32 for code in range(256))
_ESCAPE = re.compile(r"(?<!\\)\\+(?:u([0-9a-fA-F]{4})|[nrt])")


def clip(text: str, head: int, tail: int) -> str:
    """Both ends of a long text, since that is where a result says how it went."""
    if len(text) <= head + tail:
        return text
    return text[:head] + GAP + text[-tail:]


def encodable(text: str) -> str:
    """With `?` for each lone surrogate, which no encoder or database takes."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def words(text: str) -> list[str]:
    """Lower-case words, the same whether the text was written as JSON, as a repr or as prose."""
    if "\\" in text:
        text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else " ", text)
    if text.isascii():
        return text.encode().translate(_ONLY_WORDS).decode().split()
    return _WORD.findall(text.lower())


def contains_words(text: str, phrase: str) -> bool:
    """Whether the phrase's words stand in the text in order, whatever the quoting and punctuation."""
    wanted = " ".join(words(phrase))
    return bool(wanted) and f" {wanted} " in f" {' '.join(words(text))} "
