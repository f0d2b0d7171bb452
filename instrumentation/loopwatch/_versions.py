"""Whether the installed version of a framework is one that its adapter is made for.

`packaging` would save five lines here, and be one more import in the app.
"""

import re
from functools import cache
from importlib import metadata
from typing import NamedTuple

from loopwatch._faults import guarded, log
from loopwatch.frameworks import supported_versions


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


def _release(version: str) -> tuple[int, ...]:
    """A pre-release counts as its release."""
    numbers = re.match(r"\d+(?:\.\d+)*", version)
    return (*map(int, numbers[0].split(".")), 0, 0, 0, 0)[:4] if numbers else ()
