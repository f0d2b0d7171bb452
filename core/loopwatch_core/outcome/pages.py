"""Error and challenge pages, as HTML, as XML, or as a browser's snapshot. A page is judged by its headings."""

import re
from collections.abc import Callable
from html import unescape
from http import HTTPStatus
from typing import Final

from loopwatch_core.outcome.reasons import RESULTS, failure, reason_for_http_status
from loopwatch_core.outcome.summary import OK, ContentVerdict
from loopwatch_core.outcome.wording import has_context, verdict_of

_WINDOW: Final = 1200
_HEAD: Final = 8000  # characters in which the title is looked for
_SMALL: Final = 2000  # a page that may be one sentence

_PAGE: Final = re.compile(r"<(?:!doctype html|html|head|body|title|h1|!--)", re.IGNORECASE)
_TITLE: Final = re.compile(r"<title[^>]{0,80}>([^<]{1,200})", re.IGNORECASE)
_HEADING: Final = re.compile(r"<h1[^>]{0,200}>([^<]{1,200})", re.IGNORECASE)
_CODE: Final = re.compile(r"<(?:script|style)\b[^<]*", re.IGNORECASE)
_TAG: Final = re.compile(r"<[^<>]{0,400}>")
_STATUS_TITLE: Final = re.compile(r"([45]\d\d) ([A-Za-z ]{4,40})")
_SEPARATOR: Final = re.compile(r" [-|·–—:»] |: ")
_SNAPSHOT_TITLE: Final = re.compile(
    r"^\W{0,3}(?:(?:Page )?[Tt]itle: |RootWebArea ['\"])([^'\"\n]{1,200})", re.MULTILINE
)


def read_markup(text: str, read_prose: Callable[[str], ContentVerdict]) -> ContentVerdict | None:
    """None if the text is no page, and says nothing as XML."""
    if not _PAGE.match(text):
        rule = RESULTS.first(("markup",), text[:_WINDOW])
        return verdict_of(rule, _visible(text[:_WINDOW])) if rule else None
    heading = _TITLE.search(text, 0, _HEAD)
    if heading and (said := _read_title(heading[1])):
        return said
    if len(text) > (_SMALL if heading else _HEAD):
        return OK
    if (first := _HEADING.search(text)) and (said := _read_title(first[1])):
        return said
    words = _visible(_CODE.sub(" ", text[heading.end() if heading else 0 :])).lstrip("<")
    said = read_prose(words) if words else OK
    return said if said.state == "failed" and not said.doubt else OK


def read_snapshot(text: str) -> ContentVerdict | None:
    """Browser tools and page readers give the title on one of their first lines."""
    head = text[:400]
    if "URL" not in head and "RootWebArea" not in head:
        return None
    if rule := RESULTS.first(("markup",), head):
        return verdict_of(rule, " ".join(text[:_WINDOW].partition("\n")[2].replace("=", "").split()))
    title = _SNAPSHOT_TITLE.search(head)
    return _read_title(title[1]) if title else None


def _read_title(title: str) -> ContentVerdict | None:
    """A site's name may stand before or after what the page is."""
    title = " ".join(unescape(title).split())
    if (status := _STATUS_TITLE.fullmatch(title)) and _is_phrase_of(status[1], status[2]):
        return failure(title, reason_for_http_status(int(status[1])), status[1], rule="structure.http_status")
    parts = _SEPARATOR.split(title)
    rule = RESULTS.first(("title",), parts[0]) or (RESULTS.first(("title",), parts[-1]) if parts[1:] else None)
    return None if rule is None or has_context("explanation", title) else verdict_of(rule, title)


def _is_phrase_of(status: str, phrase: str) -> bool:
    """Servers word some of them in their own way, so one shared word is enough."""
    standard = next((each.phrase for each in HTTPStatus if each == int(status)), "")
    return not {*standard.lower().split()}.isdisjoint(phrase.lower().split())


def _visible(markup: str) -> str:
    return " ".join(unescape(_TAG.sub(" ", markup)).split())
