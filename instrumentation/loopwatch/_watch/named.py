"""Makes a step of a function or a method that the watch list names."""

import difflib
import inspect
import sys
from types import ModuleType
from typing import Any

from loopwatch._runtime.patching.declared import Declared, offer_fallback
from loopwatch._runtime.patching.patches import Patches, is_ours
from loopwatch_core.vocabulary import KINDS


def watch(module: ModuleType, qualname: str, kind: str, patches: Patches) -> str | None:
    """Returns why it cannot be watched, or None."""
    owner: Any = None
    function: Any = module
    for name in qualname.split("."):
        owner, function = function, getattr(function, name, None)
        if function is None:
            nearest = difflib.get_close_matches(name, [known for known in dir(owner) if known != name], 1)
            return f"there is no {name}" + (f"; did you mean {nearest[0]}?" if nearest else "")
    if not inspect.isroutine(function):
        return f"it is a {type(function).__name__}, and only a function or a method can be watched"
    stored = inspect.getattr_static(owner, name, None)
    if is_ours(stored):
        return None
    declared = Declared(KINDS[kind], qualname, stored.__func__ if isinstance(stored, classmethod) else function)
    patches.trace(owner, name, declared.begin, declared.finish, each=declared.each, steer=declared.steer)
    if declared.steer is not None:
        offer_fallback(qualname, getattr(owner, name))
    if owner is module and inspect.isfunction(function):
        _rebind(function, vars(module)[name], patches)
    return None


def _rebind(function: object, wrapper: Any, patches: Patches) -> None:
    """Modules that ran `from x import f` before now hold the bare function."""
    for module in list(sys.modules.values()):
        # Not `vars`, which would make a lazily loaded module load.
        namespace = object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
        for name in [name for name, value in list(namespace.items()) if value is function]:
            patches.replace(module, name, lambda _: wrapper)
