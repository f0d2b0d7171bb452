"""A forgiving parser for JSON and Python reprs, which evaluates nothing.

`ast.literal_eval` takes neither an object's repr, such as `ToolMessage(...)`, nor text that is cut off.
"""

import logging
import re
from typing import Any, Final

import msgspec

log = logging.getLogger(__name__)

NOT_DATA: Final = object()

_CUT = "…"  # stands where the text ended, so that what was cut off is not taken for empty
MAX_JSON = 256 * 1024
_MAX_TEXT = 64 * 1024
_MAX_TOKENS = 1500
_MAX_DEPTH = 24
_CLOSING_LENGTH = 1024

_OPENS_DATA = re.compile(
    r"""\{\s*["'}\d]|\[\s*(?:[\[\]{("'\d<-]|[\w.]{1,60}\(|None|True|False|null|true|false)|\(["'\[{]"""
    r"""|[A-Z][\w.]{0,60}\(\w{1,40}=|\w{1,40}=(?:None\b|True\b|False\b|["'\[{])"""
)
_TOKEN = re.compile(
    r"""[\s,]*(?:b?"(?P<double>[^"\\]*(?:\\.[^"\\]*)*)(?:"|\\?\Z)|b?'(?P<single>[^'\\]*(?:\\.[^'\\]*)*)(?:'|\\?\Z)"""
    r"""|(?P<number>-?\d{1,30}(?:\.\d{0,30})?(?:[eE][-+]?\d{1,3})?)(?:[eE][-+]?\Z)?"""
    r"""|(?P<name>-?[A-Za-z_][\w.]*)(?P<after>[(=]?)"""
    r"""|(?P<open>[\[{(])|(?P<close>[\]})])|(?P<colon>:)|(?P<opaque><[^<>]{0,200}>)"""
    r"""|(?P<end>(?:-|(?:\.\.\.|…).{0,80})?\Z))""",
    re.DOTALL,
)
_CLOSING_KEY = re.compile(r"""(?:,\s*|\s)(?=["']\w{1,40}["']\s*:|\w{1,40}=)""")
_CODE_POINT = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})")
_ESCAPES = tuple(zip((f"\\{name}" for name in "ntrbf\"'/"), "\n\t\r\b\f\"'/", strict=True))
_COLON = re.compile(r"\s*:")
_CONSTANTS = {"None": None, "null": None, "True": True, "true": True, "False": False, "false": False}

_decode_json = msgspec.json.Decoder().decode


class _NotData(Exception):
    pass


def parse(text: str) -> Any:
    """The data that the stripped text spells, as far as the budget goes, or NOT_DATA."""
    if text and text[0] in '{["' and text[-1] in '}]"' and len(text) <= MAX_JSON:
        try:
            return _decode_json(text)
        except (ValueError, RecursionError) as error:
            log.debug("not strict JSON, trying the forgiving parser: %s", error)
    if not _OPENS_DATA.match(text):
        return NOT_DATA
    parser = _Parser(text[:_MAX_TEXT])
    data = parser.document()
    # A text that was read to its end and never closed was cut off, and the last fields in it are not the top level's.
    if isinstance(data, dict) and parser.cut_short and parser.position < len(text) and text[-1] in "})e":
        data.update(_closing_fields(text[-_CLOSING_LENGTH:]))
    return data


def _closing_fields(ending: str) -> dict[str, Any]:
    """The last top-level fields of an object that was too long to read through: a status often stands there."""
    for key in list(_CLOSING_KEY.finditer(ending))[-16:]:
        rest = ending[key.end() :]
        parser = _Parser(rest if ending[-1] == "e" else "{" + rest)
        fields = parser.document()
        if isinstance(fields, dict) and not parser.cut_short:
            return fields
    return {}


def _unescape(text: str) -> str:
    if "\\" not in text:
        return text
    # An escaped backslash starts no escape, so what stands between two of them is read apart.
    return "\\".join([_unescape_piece(piece) if "\\" in piece else piece for piece in text.split("\\\\")])


def _unescape_piece(text: str) -> str:
    for escape, character in _ESCAPES:
        text = text.replace(escape, character)
    text, escapes = _CODE_POINT.subn(lambda point: chr(int(point[1][1:], 16)), text)
    # JSON writes some characters as two surrogates.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace") if escapes else text


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self.position = 0
        self._tokens_left = _MAX_TOKENS
        self.cut_short = False

    def document(self) -> Any:
        try:
            first = self._next()
            if first and first["after"] == "=":  # str() of a Pydantic model: fields with nothing around them
                self.position = 0
                return self._fields(1, bracketed=False)
            data = self._value(first, 0)
            return data if self.cut_short or self._next() is None else NOT_DATA
        except _NotData:
            log.debug("text that opens like data is prose from character %d", self.position)
            return NOT_DATA

    def _next(self) -> re.Match[str] | None:
        """The next token, or None where the text or the budget ends."""
        self._tokens_left -= 1
        if self._tokens_left < 0:
            self.cut_short = True
            return None
        token = _TOKEN.match(self._text, self.position)
        if token is None:
            raise _NotData
        self.position = token.end()
        if token.lastgroup != "end":
            return token
        self.cut_short |= len(self._text) == _MAX_TEXT
        return None

    def _value(self, token: re.Match[str] | None, depth: int) -> Any:
        if token is None or depth > _MAX_DEPTH:
            self._tokens_left = 0
            self.cut_short = True
            return _CUT
        group = token.lastgroup
        if group in ("double", "single"):
            return _unescape(token[group]) or ("" if token.end(group) < token.end() else _CUT)
        if group == "number":
            return int(token[group]) if token[group].lstrip("-").isdigit() else float(token[group])
        if group == "opaque":
            return token[group]
        if token["open"] == "{" or token["after"] == "(":
            return self._fields(depth + 1)
        if group == "open":
            return self._items(depth + 1)
        if token["name"] and not token["after"]:
            return _CONSTANTS.get(token["name"], token["name"])
        raise _NotData

    def _inside(self, bracketed: bool = True) -> re.Match[str] | None:
        """The next token before the closing bracket."""
        token = self._next()
        if token is None:
            self.cut_short |= bracketed
            return None
        if token.lastgroup == "close" and not bracketed:
            raise _NotData
        return None if token.lastgroup == "close" else token

    def _items(self, depth: int) -> list[Any]:
        items = []
        while token := self._inside():
            items.append(self._value(token, depth))
        return items or ([_CUT] if self.cut_short else [])

    def _fields(self, depth: int, bracketed: bool = True) -> dict[str, Any]:
        """A dict's items or a call's arguments; those without a name go by their position."""
        fields: dict[str, Any] = {}
        while token := self._inside(bracketed):
            if token["after"] == "=":
                fields[token["name"]] = self._value(self._next(), depth)
                continue
            if not bracketed:
                raise _NotData
            value = self._value(token, depth)
            if colon := _COLON.match(self._text, self.position):
                self.position = colon.end()
                fields[str(value)] = self._value(self._next(), depth)
            else:
                fields[str(len(fields))] = value
        return fields or ({_CUT: _CUT} if self.cut_short else {})
