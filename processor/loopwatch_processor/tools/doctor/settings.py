"""The settings in force, with their secrets masked."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Final

import msgspec

from loopwatch_core.config import CONFIG_VARIABLE, DEFAULT_CONFIG, PREFIX, Settings, resolve
from loopwatch_processor.tools.doctor.report import Advice

_MASK: Final = "***"
_SECRET_NAME: Final = re.compile(r"key|headers|token|secret|password|auth|notify", re.IGNORECASE)


def read_settings(environ: Mapping[str, str]) -> tuple[Settings, list[Advice]]:
    complaints: list[str] = []
    named = environ.get(CONFIG_VARIABLE, "").strip()
    path, config = Path(named or DEFAULT_CONFIG), None
    try:
        config = (str(path), path.read_bytes()) if named or path.exists() else None
    except OSError as error:
        complaints.append(f"cannot read {path}: {error.strerror}")
    settings = resolve({}, environ, config, complaints.append)
    fix = "correct or remove it; until then an agent runs without it"
    return settings, [Advice(complaint, fix) for complaint in complaints]


def rows_of(settings: Settings, endpoint_flag: str | None) -> list[tuple[str, ...]]:
    """Each setting that is not at its default, and the standard variables: a name, a value and where it is from."""
    rows: list[tuple[str, ...]] = []
    defaults, config = Settings(), os.environ.get(CONFIG_VARIABLE, "").strip() or DEFAULT_CONFIG
    for name in Settings.__struct_fields__:
        value, variable = getattr(settings, name), PREFIX + name.upper()
        if value != getattr(defaults, name):
            origin = variable if os.environ.get(variable, "").strip() else config
            rows.append((name, _shown(name, value), "--endpoint" if name == "endpoint" and endpoint_flag else origin))
    standard = sorted(name for name in os.environ if name.startswith("OTEL_"))
    return rows + [(name, _shown(name, os.environ[name]), "") for name in standard]


def _shown(name: str, value: object) -> str:
    is_secret = _SECRET_NAME.search(name) and name != "max_tokens"
    if is_secret or (name == "database_url" and "://" not in str(value)):
        return _MASK
    if name == "OTEL_RESOURCE_ATTRIBUTES":
        value = dict(pair.partition("=")[::2] for pair in str(value).split(","))
        return ",".join(f"{key}={_shown(key, item)}" for key, item in value.items())
    if isinstance(value, dict):
        return ",".join(f"{key}={item if isinstance(item, str) else _rule(item)}" for key, item in value.items())
    if isinstance(value, tuple):
        return ",".join(value)
    return _without_secrets(str(value))


def _without_secrets(url: str) -> str:
    """Masks the user and password, and the query."""
    credentials, at, rest = url.rpartition("@")
    scheme = "".join(credentials.partition("//")[:2]) if "//" in credentials else ""
    if "?" in credentials:  # either may hold the other's mark
        return scheme.partition("?")[0] + _MASK
    address, mark, query = (scheme + _MASK + at + rest if at else url).partition("?")
    return address + mark + (_MASK if query else "")


def _rule(rule: msgspec.Struct) -> str:
    given = {name: item for name, item in msgspec.structs.asdict(rule).items() if item != getattr(type(rule)(), name)}
    return msgspec.json.encode(given).decode()
