"""Whether the installed version of a framework is one that its adapter is made for.

`packaging` would save five lines here, and be one more import in the app.
"""

import re
import sys
from functools import cache
from importlib.machinery import PathFinder
from typing import NamedTuple

from loopwatch._faults import guarded, log
from loopwatch.frameworks import ADAPTERS, optional_modules, supported_versions


class Installed(NamedTuple):
    distribution: str
    version: str
    lowest: str
    below: str

    @property
    def is_supported(self) -> bool:
        return _release(self.lowest) <= _release(self.version) < _release(self.below)

    @property
    def requirement(self) -> str:
        return f"{self.distribution}>={self.lowest},<{self.below}"


_ranges = cache(supported_versions)


def installed(adapter: str) -> list[Installed]:
    from importlib import metadata  # it is slow to import, and the manual API never needs it

    return [
        Installed(distribution, found.version, lowest, below)
        for distribution, lowest, below in _ranges().get(adapter, ())
        if (found := next(iter(metadata.distributions(name=distribution)), None)) is not None
    ]


@cache
@guarded
def warn_if_unsupported(adapter: str) -> None:
    """Once. The adapter is tried all the same."""
    for each in installed(adapter):
        if not each.is_supported:
            log.warning(
                "loopwatch: %s %s is not supported, so steps may be missing; it is made for %s",
                each.distribution,
                each.version,
                each.requirement,
            )


@cache
@guarded
def warn_of_missing_hooks(adapter: str) -> None:
    """Once. Nothing else would tell of a module that has moved, as we only wait for it to be imported."""
    missing = [name for name in ADAPTERS[adapter] if _is_missing(name) and name not in optional_modules()]
    for each in installed(adapter)[:1] if missing else ():
        log.warning(
            "loopwatch: %s %s has no %s, so steps may be missing and breakers may not block; it is made for %s",
            each.distribution,
            each.version,
            " and no ".join(missing),
            each.requirement,
        )


def _is_missing(name: str) -> bool:
    """Whether a package that is there lacks it. That imports nothing, and another distribution's part is optional."""
    folders: list[str] | None = None
    is_package = False
    for depth, part in enumerate(parts := name.split("."), 1):
        module = sys.modules.get(".".join(parts[:depth]))
        spec = getattr(module, "__spec__", None) or PathFinder.find_spec(part, folders)
        if spec is None:
            return is_package
        folders, is_package = list(spec.submodule_search_locations or ()), spec.has_location
    return False


def _release(version: str) -> tuple[int, ...]:
    """A pre-release counts as its release."""
    numbers = re.match(r"\d+(?:\.\d+)*", version)
    return (*map(int, numbers[0].split(".")), 0, 0, 0, 0)[:4] if numbers else ()
