"""Reads the agent's settings. A bad one is a warning, and is left out."""

import os
from pathlib import Path

from loopwatch._export.destination import Address, parse_address
from loopwatch._faults import log
from loopwatch_core.settings import CONFIG_VARIABLE, DEFAULT_CONFIG, Settings, resolve


def load_settings() -> Settings:
    return resolve({}, os.environ, _read_config(), _complain)


def endpoint_of(settings: Settings) -> Address | None:
    try:
        return parse_address(settings.endpoint) if settings.endpoint else None
    except ValueError:  # its message could quote a password
        _complain("the endpoint is left out: expected host:port, or an http://, https://, grpc:// or grpcs:// URL")
        return None


def captures_content() -> bool:
    wanted = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
    return wanted.strip().lower() in ("true", "span_only", "span_and_event")


def _read_config() -> tuple[str, bytes] | None:
    named = os.environ.get(CONFIG_VARIABLE, "").strip()
    path = Path(named or DEFAULT_CONFIG)
    try:
        return (str(path), path.read_bytes()) if named or path.exists() else None
    except OSError as error:
        _complain(f"cannot read {path}: {error.strerror}")
        return None


def _complain(message: str) -> None:
    log.warning("loopwatch: %s", message)
