"""The templates, and the filters that they use. Everything is escaped unless it is Markup."""

import re
import time
from datetime import datetime, timezone
from functools import cache
from importlib.resources import files
from typing import Final

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from loopwatch_processor.common.codes import finding_type
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.common.wording import counted, percent
from loopwatch_processor.store.corrections import correction
from loopwatch_processor.web.advice import message_of
from loopwatch_processor.web.links import url

_PACKAGE: Final = "loopwatch_processor.web"
# Controls, and the marks that would turn the text around a name backwards.
_UNSEEN: Final = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNITS: Final = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"), (1e-3, "ms"), (1e-6, "µs"))


def render(template: str, **context: object) -> str:
    return _environment().get_template(template).render(context)


@cache
def asset(name: str) -> str:
    return (files(_PACKAGE) / "static" / name).read_text(encoding="utf-8")


@cache
def style_sheet() -> str:
    """Every CSS file in `static`, by name."""
    names = sorted(entry.name for entry in (files(_PACKAGE) / "static").iterdir())
    return "\n".join(asset(name) for name in names if name.endswith(".css"))


def duration(nanoseconds: float) -> str:
    size, unit = next((unit for unit in _UNITS if nanoseconds >= unit[0] * SECOND), _UNITS[-1])
    amount = max(nanoseconds, 0) / SECOND / size
    return f"{round(amount, 1 if amount < 10 else None):g} {unit}" if amount else "0"


def moment(nanoseconds: int) -> datetime:
    return datetime.fromtimestamp(nanoseconds // SECOND, timezone.utc)


def iso(nanoseconds: int) -> str:
    return f"{moment(nanoseconds):%Y-%m-%dT%H:%M:%SZ}"


def _prose(text: str) -> Markup:
    """Our own sentences, with their `code` set as such."""
    parts = text.split("`")
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in enumerate(parts))


def _visible(value: object) -> object:
    if isinstance(value, str) and _UNSEEN.search(value):
        return Markup(_UNSEEN.sub(lambda found: found[0].encode("unicode_escape").decode(), str(escape(value))))
    return value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(_PACKAGE),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(url=url, finding_type=finding_type, correction=correction)
    environment.filters.update(
        percent=percent,
        duration=duration,
        iso=iso,
        counted=counted,
        prose=_prose,
        number="{:,}".format,
        clock=lambda nanoseconds: f"{moment(nanoseconds):%Y-%m-%d %H:%M:%S}",
        message=message_of,
        sentence=lambda text: text[:1].upper() + text[1:],
        from_now=lambda nanoseconds: duration(max(abs(time.time_ns() - nanoseconds) // SECOND, 1) * SECOND),
        nanoseconds=lambda seconds: int(seconds * SECOND),
        words=lambda word: word.replace("_", " "),
    )
    return environment
