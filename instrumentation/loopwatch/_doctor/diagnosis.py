"""What `loopwatch doctor` needs to know from inside the program's Python.

    python -m loopwatch._doctor.diagnosis REPORT [--imported MODULE ...]

It tries the agent's addresses, imports the frameworks to prove that they can be patched, and writes JSON to REPORT.
"""

import json
import os
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from msgspec.structs import replace

from loopwatch import _faults, _installer, _lifecycle, _versions
from loopwatch._export.backlog import SendError
from loopwatch._export.channel import ChannelFactory
from loopwatch._export.destination import RUN_VARIABLE, choose
from loopwatch._export.direct import sender_for
from loopwatch._runtime.config import load_settings
from loopwatch._runtime.patching.patches import Patches
from loopwatch.frameworks import ADAPTERS, optional_modules
from loopwatch_core.config import Settings
from loopwatch_core.config.endpoints import parse_endpoint


def check_control(settings: Settings) -> dict[str, Any] | None:
    """None where breakers, policies and lessons come from the spans' own endpoint."""
    if not settings.control_endpoint:
        return None
    return check_destination(replace(settings, endpoint=settings.control_endpoint))


def check_destination(settings: Settings) -> dict[str, Any]:
    try:
        address = parse_endpoint(settings.endpoint) if settings.endpoint else None
    except ValueError:  # its message could quote a password
        return {"description": "the endpoint", "state": "invalid"}
    destination = choose(address, False, {**os.environ, RUN_VARIABLE: ""})
    report = {"description": destination.description, "is_default": address is None}
    if destination.address is None:
        return report | {"state": "nowhere" if destination.route == "nowhere" else "unchecked"}
    sender = sender_for(ChannelFactory.of(destination.address, settings))
    try:
        sender.open()
        sender.send([])
    except SendError as error:
        return report | {"state": "silent" if error.cause == "silent" else "refuses", "detail": str(error)}
    finally:
        sender.close()
    return report | {"state": "answers"}


def diagnose(imported: set[str] | None) -> dict[str, Any]:
    """With `imported`, the modules that a real run imported, the other frameworks are left alone."""
    settings = load_settings()
    return {
        "python": sys.executable,
        "destination": check_destination(settings),
        "control": check_control(settings),
        "frameworks": [
            _check_framework(adapter, installed, imported)
            for adapter in ADAPTERS
            if (installed := _versions.installed(adapter))
        ],
    }


def _check_framework(adapter: str, installed: list[_versions.Installed], imported: set[str] | None) -> dict[str, Any]:
    modules = [name for name in ADAPTERS[adapter] if imported is None or name in imported]
    if _lifecycle.is_disabled(adapter):
        state, detail = "switched off", ""
    else:
        state, detail = _try_patching(adapter, modules) if modules else ("not imported", "")
    packages = [
        {"name": each.distribution, "version": each.version, "supported": each.is_supported, "wanted": each.requirement}
        for each in installed
    ]
    return {"adapter": adapter, "packages": packages, "state": state, "detail": detail}


def _try_patching(adapter: str, names: list[str]) -> tuple[str, str]:
    modules = {}
    for name in names:
        try:
            modules[name] = import_module(name)
        except Exception as error:
            if not _is_optional_part(name, error):
                return "cannot be imported", f"importing {name} raised {type(error).__name__}: {error}"
    if not modules:
        return "cannot be imported", f"there is no module {names[0]}"
    failures = _patch(adapter, modules)
    return ("not patched", f"{', '.join(failures)} failed") if failures else ("patched", "")


def _is_optional_part(name: str, error: Exception) -> bool:
    """Whether another distribution or version would provide it. One that has gone from its package has been moved."""
    if isinstance(error, ImportError) and name in optional_modules():
        return True
    if not isinstance(error, ModuleNotFoundError) or not f"{name}.".startswith(f"{error.name}."):
        return False
    package = sys.modules.get((error.name or "").rpartition(".")[0])
    return getattr(package, "__file__", None) is None


def _patch(adapter: str, modules: dict[str, ModuleType]) -> list[str]:
    """Returns what went wrong."""
    patches = Patches()
    _faults.counts.clear()
    for name, module in modules.items():
        _installer.apply(adapter, name, module, patches)
    patches.undo()
    return list(_faults.counts)


def _main(report: str, *options: str) -> None:
    if sys.path[0] == str(Path.cwd()):  # the user's own `agents.py` must not be run in a framework's place
        del sys.path[0]
    _lifecycle.uninstrument()  # PYTHONPATH may have started it
    Path(report).write_text(json.dumps(diagnose(set(options[1:]) if options else None)), encoding="utf-8")


if __name__ == "__main__":
    _main(*sys.argv[1:])
