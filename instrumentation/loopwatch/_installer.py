"""Hands each imported framework module to its adapter, and takes it all back."""

from importlib import import_module
from types import ModuleType

from loopwatch import _faults, _versions
from loopwatch._runtime import session, swallowed, threads
from loopwatch._runtime.patches import Patches
from loopwatch.frameworks import ADAPTERS

_patches: Patches | None = None


def install(module: ModuleType) -> None:
    global _patches
    if _patches is None:
        _patches = Patches()
        session.enable()
        threads.carry_context(_patches)
        swallowed.watch(_patches)
    for adapter, hooks in ADAPTERS.items():
        if module.__name__ in hooks:
            _apply(adapter, hooks[module.__name__], module, _patches)


def uninstall() -> None:
    global _patches
    if _patches is not None:
        _patches.undo()
        _patches = None
        session.disable()


def _apply(adapter: str, function: str, module: ModuleType, patches: Patches) -> None:
    _versions.warn_if_unsupported(adapter)
    try:
        getattr(import_module(f"loopwatch.frameworks.{adapter}"), function)(module, patches)
        session.patched.add(adapter)
    except Exception as error:
        _faults.report(f"patching {module.__name__}", error)
