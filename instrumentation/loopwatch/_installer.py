"""Hands each imported framework module to its adapter, and takes it all back."""

import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType

from loopwatch import _faults, _versions
from loopwatch._export import exits
from loopwatch._runtime import config, evidence, inbound, session
from loopwatch._runtime.patching.patches import Patches
from loopwatch._runtime.propagation import propagate_to_processes, propagate_to_threads
from loopwatch._watch import named
from loopwatch.frameworks import ADAPTERS
from loopwatch_core.config import Settings

_patches: Patches | None = None


def start(on_settings: Callable[[Settings], None]) -> Patches:
    """`on_settings` is called at the first step, when they have been read."""
    global _patches
    if _patches is None:
        _patches = Patches()
        session.enable(on_settings, _find_observers)
        _patches.replace(os, "_exit", partial(exits.closing_first, session.close_for_hard_exit))
        propagate_to_threads(_patches)
        propagate_to_processes(_patches)
        evidence.install(_patches)
        inbound.install(_patches)
        config.subscribe_to_fleet_early()
    return _patches


def _find_observers(settings: Settings) -> list[session.StepObserver]:
    if (folder := config.drill_folder()) is None:
        return []
    from loopwatch._injection.injector import Injector  # it loads the SDK, which only a drill needs

    return [Injector(folder, settings)]


def watch(module: ModuleType, qualname: str, kind: str, patches: Patches) -> str | None:
    problem = named.watch(module, qualname, kind, patches)
    if problem is None:
        session.patched.add(qualname)
    return problem


def install(name: str, module: ModuleType, patches: Patches) -> None:
    """`name` is the one that it was imported by, since CrewAI overwrites the `__name__` of some of its modules."""
    for adapter, hooks in ADAPTERS.items():
        if name in hooks:
            _versions.warn_if_unsupported(adapter)
            before = patches.count
            apply(adapter, name, module, patches)
            if patches.count > before:  # else it is the program's own module, under a framework's name
                session.patched.add(adapter)
                _versions.warn_of_missing_hooks(adapter)


def apply(adapter: str, name: str, module: ModuleType, patches: Patches) -> None:
    for hook in ADAPTERS[adapter][name]:
        file, _, function = hook.rpartition(".")
        try:
            getattr(import_module(f"loopwatch.frameworks.{adapter}.{file}"), function)(module, patches)
        except Exception as error:
            _faults.report(f"patching {name}", error)


def uninstall() -> None:
    global _patches
    if _patches is not None:
        _patches.undo()
        _patches = None
        session.disable()
