"""Reads the agent's settings. A bad one is a warning, and is left out."""

import os
from collections.abc import Callable
from pathlib import Path

from loopwatch._control import subscribe_early
from loopwatch._faults import guarded, log
from loopwatch_core.config import CONFIG_VARIABLE, DEFAULT_CONFIG, Settings, resolve, use_lexicons
from loopwatch_core.config.endpoints import Endpoint, as_http, parse_endpoint
from loopwatch_core.shared.drill import FOLDER_VARIABLE, PLAN


def _complain(message: str) -> None:
    log.warning("loopwatch: %s", message)


def _note(message: str) -> None:
    log.debug("loopwatch: %s", message)


def load_settings() -> Settings:
    file = _read_config(_complain)
    settings = resolve({}, os.environ, file, _complain)
    folder = Path(file[0] if file else "").parent
    use_lexicons(settings, lambda name: (folder / Path(name).expanduser()).read_bytes(), _complain)
    return settings


@guarded
def subscribe_to_fleet_early() -> None:
    """So that a new process's first call is protected. Bad settings are warned of once, at the first step."""
    if drill_folder(_note) is not None:
        return
    settings = resolve({}, os.environ, _read_config(_note), _note)
    if (endpoint := control_endpoint_of(settings, _note)) is not None:
        subscribe_early(endpoint, settings)


def endpoint_of(settings: Settings, complain: Callable[[str], None] = _complain) -> Endpoint | None:
    """Where spans go."""
    return _address(settings.endpoint, "the endpoint", complain)


def control_endpoint_of(settings: Settings, complain: Callable[[str], None] = _complain) -> Endpoint | None:
    """Where fleet breakers, policies and lessons come from."""
    if settings.control_endpoint:
        return _address(settings.control_endpoint, "control_endpoint", complain)
    if as_http(settings.endpoint or "") is not None:
        complain("fleet breakers, policies and lessons need gRPC; set LOOPWATCH_CONTROL_ENDPOINT to that port")
        return None
    return endpoint_of(settings, _note)  # the spans' side complains of it


def _address(written: str | None, name: str, complain: Callable[[str], None]) -> Endpoint | None:
    try:
        return parse_endpoint(written) if written else None
    except ValueError:  # its message could quote a password
        complain(f"{name} is left out: expected host:port, or an http://, https://, grpc:// or grpcs:// URL")
        return None


def drill_folder(complain: Callable[[str], None] = _complain) -> str | None:
    """Of the drill that has started this process, if that is still running."""
    folder = os.environ.get(FOLDER_VARIABLE)
    if not folder or os.name != "posix":
        return None
    if is_drill_live(Path(folder)):
        return folder
    complain(f"{FOLDER_VARIABLE} names no drill that is running, so no fault is injected")
    return None


def is_drill_live(folder: Path) -> bool:
    """The system releases the lock however the drill ends, so nothing that is left behind can pass for one."""
    import fcntl  # Windows has none

    try:
        with (folder / PLAN).open("rb") as plan:
            fcntl.flock(plan, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError as error:
        log.debug("loopwatch: no drill is running in %s: %s", folder, error.strerror)
    return False


def captures_content() -> bool:
    wanted = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
    return wanted.strip().lower() in ("true", "span_only", "span_and_event")


def _read_config(complain: Callable[[str], None]) -> tuple[str, bytes] | None:
    named = os.environ.get(CONFIG_VARIABLE, "").strip()
    path = Path(named or DEFAULT_CONFIG)
    try:
        return (str(path), path.read_bytes()) if named or path.exists() else None
    except OSError as error:
        complain(f"cannot read {path}: {error.strerror}")
        return None
